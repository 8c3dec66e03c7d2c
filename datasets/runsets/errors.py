"""The errors that runsets raises on purpose."""

from collections.abc import Iterable

from runsets import quoting


class RunsetsError(Exception):
    """Base of every expected error. Its message is written for the user."""


class UsageError(RunsetsError, ValueError):
    """An argument or option is wrong, whatever the data holds."""


class UndeclaredInputError(UsageError):
    """The user's code reads a file that is not declared. It may keep that for other runs."""


class DataError(RunsetsError):
    """A run, an example or a stored file is damaged or does not fit its features."""


class UnfinishedError(DataError):
    """A run is still being written. A reader raises it, and the run is `waiting`, not `failed`.

    Example:
      if not run.read("log.txt").endswith(b"done\\n"):
          raise runsets.UnfinishedError("log.txt does not end with done")
    """


class UserCodeError(DataError):
    """A user's function, reader or builder raised an exception.

    Attributes:
      trace: Its traceback.
      place: The file and line that raised it. One traceback is shown for each place.
    """

    def __init__(self, message: str, trace: str = "", place: str = "") -> None:
        super().__init__(message)
        self.trace = trace
        self.place = place


class NotFoundError(RunsetsError):
    """A source, dataset, snapshot, split or run does not exist."""


class StorageError(RunsetsError):
    """The data directory cannot be written, or a bucket cannot be reached."""


class OutageError(StorageError):
    """A bucket stayed busy or out of reach. The same request may succeed later."""


class NewerFormatError(RunsetsError):
    """A stored file was written by a later release."""

    @classmethod
    def check(cls, path: str, *, found: int, known: int) -> None:
        """Raises if `found` is a later format version than `known`.

        Example:
          runsets.NewerFormatError.check("manifest.json", found=2, known=1)  # Raises.

        Args:
          path: The file, for the message.
          found: The format version that it states.
          known: The latest that this release reads.
        """
        if found > known:
            raise cls(
                f"{path} has format version {found}; this runsets reads up to {known}. "
                "Upgrade runsets to use it."
            )


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence offering the choices closest to a mistyped word, else all of them."""
    import difflib

    known = sorted(choices)
    close = difflib.get_close_matches(word, known)
    if close:
        return f"Did you mean {' or '.join(close)}?"
    return f"Choose from: {abridged(known, 20)}." if known else "There are none."


def abridged(items: Iterable[object], most: int = 5) -> str:
    """Returns the first few items as a list in prose, with a count of the rest."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return quoting.printable(", ".join(words[:most])) + rest


def count(number: int, noun: str) -> str:
    """Returns a phrase such as `1 run` or `1,200 runs`."""
    return f"{number:,} {plural(number, noun)}"


def plural(number: int, noun: str) -> str:
    """Returns the noun as it stands after a number, such as `run` or `runs`."""
    return noun if number == 1 else f"{noun}s"


def byte_size(number: int) -> str:
    """Returns a number of bytes as people read it."""
    power = min(max(number.bit_length() - 1, 0) // 10, 5)
    if power == 0:
        return f"{number} B"
    unit = ("KiB", "MiB", "GiB", "TiB", "PiB")[power - 1]
    return f"{number / 1024**power:.1f} {unit}"
