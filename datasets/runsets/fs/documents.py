"""Our own stored JSON, wherever it lies. `document_format` has the format."""

from typing import TypeVar

from runsets.fs import document_format, files
from runsets.fs.document_format import pieces, since, to_blocks, to_bytes, version_needed

__all__ = ["pieces", "read", "since", "to_blocks", "to_bytes", "version_needed"]

_T = TypeVar("_T")


def read(cls: type[_T], path: str, *, version: int) -> _T:
    """Returns the dataclass stored at `path`, which may have any format up to `version`."""
    with files.system(path).open(path) as file:
        return document_format.load(cls, file, path=path, version=version)
