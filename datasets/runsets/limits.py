"""Sizes beyond which input is refused before memory is spent on it."""

from runsets.errors import DataError

IMAGE_PIXELS = 2**28
ARRAY_BYTES = 2**32
JSON_BYTES = 2**30
JSON_DEPTH = 200
SETTINGS_BYTES = 2**24
SQL_CHARACTERS = 2**20
TABLE_BYTES = 2**28
YAML_BYTES = 2**24
ARRAY_ITEMS = 2**40
AXES = 32
ZIP_MEMBERS = 100_000
# An npz may unpack to so many bytes, or to so many times its own size if that is more.
ZIPPED_BYTES = 2**32
ZIPPED_PICKLE_BYTES = 2**26
ZIP_RATIO = 200
VIDEO_PIXELS = 2**26
VIDEO_FRAMES = 2**22
WINDOW_STEPS = 2**20
# Protocol buffers stop at 2 GiB, and a larger example cannot be parsed back.
RECORD_BYTES = 2**31 - 2**20


def check(what: str, found: int, limit: int, *, remedy: str = "") -> None:
    """Raises DataError if `found` is above `limit`. `what` names the quantity and its unit."""
    if found > limit:
        raise DataError(f"{what}: found {found:,}, the limit is {limit:,}. {remedy}".rstrip())
