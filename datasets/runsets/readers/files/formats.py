"""The formats that the kind reads, told by a file's ending."""

import enum

from runsets.readers import video


class Format(enum.Enum):
    """The value names the field of a file that has neither a name of its own nor keys."""

    PICTURE = "image"
    VIDEO = "video"
    ARRAYS = "array"
    TABLE = "table"
    DOCUMENT = "value"
    TEXT = "text"


HDF5_ENDINGS = (".h5", ".hdf5", ".hdf")
YAML_ENDINGS = (".yaml", ".yml")
JSON_LINES_ENDINGS = (".jsonl", ".ndjson")
_ENDINGS = {
    Format.PICTURE: (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".exr", ".bmp", ".webp"),
    Format.VIDEO: video.ENDINGS,
    Format.ARRAYS: (".npy", ".npz", ".pkl", ".pickle", *HDF5_ENDINGS),
    Format.TABLE: (".csv", ".tsv", ".parquet", *JSON_LINES_ENDINGS),
    Format.DOCUMENT: (".json", *YAML_ENDINGS),
    Format.TEXT: (".txt",),
}
_BY_ENDING = {ending: each for each, endings in _ENDINGS.items() for ending in endings}
# What systems and editors leave behind, and what is written for people.
_CLUTTER = ("thumbs.db", "desktop.ini", "__pycache__", "__macosx")
_FOR_PEOPLE = ("readme", "license", "licence", "notice", "citation", "changelog")


def ending(name: str) -> str:
    """Returns a file's ending in small letters, with its dot, or nothing."""
    _, dot, last = name.rpartition("/")[2].rpartition(".")
    return (dot + last).lower() if dot else ""


def stem(name: str) -> str:
    """Returns a file's path without its ending."""
    return name[: len(name) - len(ending(name))]


def of(name: str) -> Format | None:
    """Returns a file's format, if the kind reads it."""
    return _BY_ENDING.get(ending(name))


def is_recording(name: str) -> bool:
    """Returns whether a file is of a format for data, and not for settings or notes."""
    return of(name) not in (None, Format.DOCUMENT, Format.TEXT)


def is_clutter(name: str) -> bool:
    """Returns whether a file or folder of this name is passed over without a word."""
    lower = name.lower()
    if lower.startswith((".", "~$")) or lower in _CLUTTER:
        return True
    return stem(lower) in _FOR_PEOPLE and not is_recording(lower)
