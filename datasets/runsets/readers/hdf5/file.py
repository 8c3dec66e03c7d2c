"""Opening an HDF5 file and moving about in it, without ever being led to another file.

This uses h5py's low-level identifiers, which cost a fraction of its Group and Dataset.
"""

import contextlib
import errno
import functools
import io
import math
import re
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

import h5py
from h5py import h5d, h5f, h5g, h5l, h5o

from runsets import limits
from runsets.errors import DataError, UnfinishedError
from runsets.fs import files
from runsets.readers.hdf5 import filters, writers
from runsets.readers.hdf5.unstorable import UnstorableError
from runsets.readers.runs import Run

Node: TypeAlias = Any  # A GroupID, a DatasetID or, for a named type, a TypeID.

# h5py picks among these by HDF5's error code, and damage can bring any of them.
LIBRARY_ERRORS = (OSError, KeyError, ValueError, RuntimeError, TypeError, OverflowError)
_MOST_SOFT_LINKS = 16
_COPY_IN = "Copy the data into the file"


@contextlib.contextmanager
def opened(run: Run, name: str | None = None) -> Iterator[Node]:
    """Yields the root group of one of the run's files. Errors inside name that file."""
    name = name or files.base_name(run.path)
    with root_of(run, name) as root, blamed(name):
        yield root


@contextlib.contextmanager
def root_of(run: Run, name: str) -> Iterator[Node]:
    """Yields the root group of one of the run's files."""
    with run.open(name) as stream:
        writers.refuse_if_locked(run, name)
        try:
            file = _open_by_path(stream) or h5py.File(stream, "r")
        except LIBRARY_ERRORS as error:
            raise_if_storage_failed(error)
            if "already open for write" in str(error):
                raise writers.marked(name) from error
            raise DataError(f"{name}: {_why_unreadable(error, run.files[name][0])}") from error
        with file:
            writers.refuse_if_marked(stream, file.userblock_size, name)
            _bound_cache(file.id)
            with blamed(name):
                root = h5g.open(file.id, b"/")
            yield root


class blamed:
    """Puts `where` before the message of any error, and words those of the library.

    A class, since it is entered for every node and `contextmanager` takes longer.
    """

    def __init__(self, where: str) -> None:
        self._where = where

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None or isinstance(error, UnfinishedError):
            return
        if isinstance(error, DataError):
            raise DataError(f"{self._where}: {error}") from error
        if isinstance(error, LIBRARY_ERRORS):
            raise_if_storage_failed(error)
            raise DataError(
                f"{self._where}: cannot be read; it is damaged (HDF5 says: {error})"
            ) from error


def raise_if_storage_failed(error: Exception) -> None:
    """Raises an error again if it came from the disk or the bucket, and not from the content."""
    # EINVAL is a seek to the absurd offset that a damaged file gave.
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        raise error


def is_group(node: Node) -> bool:
    return isinstance(node, h5g.GroupID)


def is_dataset(node: Node) -> bool:
    return isinstance(node, h5d.DatasetID)


def names(group: Node) -> list[str]:
    """Returns the names in a group, sorted with numbers as numbers."""
    found: list[bytes] = []
    group.links.iterate(found.append)
    return sorted((name.decode() for name in found), key=_numeric_order)


def children(group: Node) -> list[tuple[str, int | None]]:
    """Returns a group's sorted names, each with its address if it is a hard link."""
    links: list[tuple[bytes, int, int]] = []
    group.links.iterate(lambda name, link: links.append((name, link.type, link.u)), info=True)
    found = {name.decode(): at if kind == h5l.TYPE_HARD else None for name, kind, at in links}
    return [(name, found[name]) for name in sorted(found, key=_numeric_order)]


def child(group: Node, name: str, address: int | None) -> Node:
    """Returns one of `children`."""
    return h5o.open(group, name.encode()) if address else find(group, name)


def find(group: Node, path: str, *, hops: int = 0) -> Node | None:
    """Returns what lies at a path below a group, or None. Soft links are followed."""
    node = h5g.open(group, b"/") if path.startswith("/") else group
    for part in path.split("/"):
        if part in ("", "."):
            continue
        name = part.encode()
        if not is_group(node) or not node.links.exists(name):
            return None
        node = _follow(node, name, hops)
    return node


def check_local(dataset: Node) -> None:
    """Raises unless a dataset's values lie in its own file, and can be decompressed."""
    # Asking for the offset is cheap, and only a plain dataset has one.
    if dataset.get_offset() is not None:
        return
    properties = dataset.get_create_plist()
    if properties.get_layout() == h5d.VIRTUAL:
        raise UnstorableError(f"found a virtual dataset, whose values lie elsewhere. {_COPY_IN}")
    if properties.get_external_count():
        target = properties.get_external(0)[0].decode(errors="replace")
        raise UnstorableError(f"found external storage in {target}, which is not read. {_COPY_IN}")
    filters.require(dataset, properties)
    # Values that were never written read as zeros, so a tiny file can take days to hash.
    declared = math.prod(dataset.shape or ())
    item_bytes = dataset.get_type().get_size()
    if declared * item_bytes > limits.ARRAY_BYTES:
        written = 0
        if properties.get_layout() == h5d.CHUNKED:
            written = dataset.get_num_chunks() * math.prod(properties.get_chunk())
        unwritten_bytes = (declared - written) * item_bytes
        limits.check("bytes declared but never written", unwritten_bytes, limits.ARRAY_BYTES)


def _follow(group: Node, name: bytes, hops: int) -> Node:
    kind = group.links.get_info(name).type
    if kind == h5l.TYPE_HARD:
        return h5o.open(group, name)
    if kind != h5l.TYPE_SOFT:
        target = group.links.get_val(name)[0].decode(errors="replace")
        raise UnstorableError(
            f"found an external link to {target}, which is not followed. {_COPY_IN}"
        )
    # Followed here, because HDF5 would also pass through external links on the way.
    target = group.links.get_val(name).decode()
    node = find(group, target, hops=hops + 1) if hops < _MOST_SOFT_LINKS else None
    if node is None:
        raise UnstorableError(f"found a link to {target}, where there is nothing")
    return node


def _open_by_path(stream: IO[bytes]) -> h5py.File | None:
    """Opens a local file by its path, which spares a call into Python for every read.

    Returns None if that fails, or if this process has the file open already: HDF5 would then
    answer from what it has cached, however the file has changed since.
    """
    if not (isinstance(stream, io.BufferedReader) and isinstance(stream.raw, io.FileIO)):
        return None
    try:
        # The driver is named, so that no HDF5_DRIVER in the environment applies.
        file = h5py.File(stream.name, "r", driver="sec2", locking=False)
    except LIBRARY_ERRORS:
        return None
    if h5f.get_obj_count(file.id, h5f.OBJ_ALL) == 1:
        return file
    file.id.close()  # `file.close` would also close the caller's groups and datasets.
    return None


def _bound_cache(file: h5f.FileID) -> None:
    # By default the cache grows whenever it misses, as it always does in one pass over many
    # groups. This leaves only its growth for a single large entry: a group's table of names.
    config = file.get_mdc_config()
    config.incr_mode = config.decr_mode = 0
    file.set_mdc_config(config)


def _why_unreadable(error: Exception, size: int) -> str:
    text = str(error)
    truncated = re.search(r"truncated file.*stored_eof = (\d+)", text)
    if truncated:
        return (
            f"the file is truncated: found {size:,} bytes, expected {int(truncated[1]):,}. "
            "Download or copy it again."
        )
    if "signature not found" in text or not size:
        return f"found {size:,} bytes that are not HDF5. Download or copy the file again."
    return (
        "the file is damaged, or its writer ended without closing it. Write it again. "
        f"(HDF5 says: {text})"
    )


@functools.lru_cache(256)
def _numeric_order(name: str) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
