"""Run names: matching them against globs, what they lie in, and their stable order."""

import fnmatch
import hashlib
import re
from collections.abc import Callable, Iterable
from json.encoder import encode_basestring_ascii as _quoted


def matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """Returns a test of whether a name is one of the globs or matches one. `*` crosses `/`."""
    exact = {glob.rstrip("/") for glob in globs}
    patterns = [fnmatch.translate(glob) for glob in sorted(exact) if re.search(r"[*?[]", glob)]
    if not patterns:
        return exact.__contains__
    pattern = re.compile("|".join(patterns))
    return lambda name: name in exact or pattern.match(name) is not None


def containers(name: str) -> list[str]:
    """Returns the name, then that of each folder or file which the run lies in."""
    parts = name.split("/")
    return ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]


def is_bundle(part: str) -> bool:
    """Returns whether a run inside a file is named as bundles are: `demo_0-9`, `demo_0-9.test`."""
    return re.search(r"[0-9]+-[0-9]+(\.[\w-]+)?$", part) is not None


def position(text: str, *, purpose: str = "split") -> float:
    """Returns a stable position in [0, 1) for a name. Each purpose has its own order."""
    # This is their JSON, without the overhead of `json.dumps`.
    digest = hashlib.sha256(f"[{_quoted(purpose)}, {_quoted(text)}]".encode()).digest()
    # Six bytes are exact in a float.
    return int.from_bytes(digest[:6]) / 2**48
