"""Users' text in the commands that we advise, and on a terminal, where it must stay text."""

import glob
import os
import re
import shlex

# What a terminal acts on, what turns the order of text around, and bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def command(*words: object) -> str:
    """Returns a line that a shell splits into just these words."""
    return " ".join(_word(str(word)) for word in words)


def literal(name: str) -> str:
    """Returns the glob that matches only this name of a run or path of a field."""
    return glob.escape(name)


def printable(text: str, *, keep: str = "") -> str:
    """Returns text with escapes in the place of control characters, but for those in `keep`."""

    def escaped(match: re.Match[str]) -> str:
        return match[0] if match[0] in keep else match[0].encode("unicode_escape").decode()

    return _UNPRINTABLE.sub(escaped, text)


def _word(text: str) -> str:
    if not _UNPRINTABLE.search(text):
        return shlex.quote(text)

    def as_bytes(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in os.fsencode(match[0]))

    # In this form, which bash and zsh know, the line itself holds no control character.
    plain = text.replace("\\", "\\\\").replace("'", "\\'")
    return f"$'{_UNPRINTABLE.sub(as_bytes, plain)}'"
