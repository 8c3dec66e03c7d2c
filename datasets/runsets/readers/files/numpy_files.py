"""NumPy's files and pickles. Nothing that a pickle names is run, and long arrays are streamed."""

import contextlib
import functools
import io
import math
import tokenize
import warnings
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, TypeAlias

import numpy as np

from runsets import limits
from runsets.errors import DataError
from runsets.readers import unpickling
from runsets.readers.episodes.columns import SLAB_BYTES, Column
from runsets.readers.files import target, values
from runsets.readers.files.target import Columns, Target

_Opener: TypeAlias = Callable[[], AbstractContextManager[IO[bytes]]]

_ZIP_START = b"PK"
_HEAD_BYTES = 2**14
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
_HEADER_ERRORS = (ValueError, TypeError, SyntaxError, LookupError, tokenize.TokenError)


def read_npy(file: Target) -> Columns:
    return _array(file, file.path, file.opened, file.size)


def read_npz(file: Target) -> Columns:
    with _archive(file) as archive:
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    _check_members(file, members)
    found: Columns = {}
    for member in members:
        key = member.filename.removesuffix(".npy")
        # What `np.savez(file, value)` calls its one value.
        path = file.path if key == "arr_0" and len(members) == 1 else file.below(file.path, key)
        if file.wants(path):
            opener = functools.partial(_member, file, member)
            target.add(found, _array(file, path, opener, member.file_size), file.name)
    return found


def read_pickle(file: Target) -> Columns:
    data = file.read()
    if data.startswith(_ZIP_START):
        raise DataError(
            "found a ZIP archive, expected a pickle. `torch.save` writes such files: "
            "save the arrays with NumPy instead"
        )
    return _of_pickle(file, file.path, data)


def _of_pickle(file: Target, path: str, data: bytes) -> Columns:
    try:
        dumped = list(unpickling.load_all(data, file.name))
    except DataError as error:
        if not path:
            raise
        raise DataError(f"{str(error).rstrip('.')}. {values.leaving_out(path)}") from error
    return values.of_value(file, path, dumped[0] if len(dumped) == 1 else dumped)


def _array(file: Target, path: str, opener: _Opener, size: int) -> Columns:
    """Returns the columns of an npy file, or of such a member of an npz."""
    with opener() as stream:
        # NumPy would make room for a header of whatever length the file declares.
        head = io.BytesIO(stream.read(_HEAD_BYTES))
        shape, is_fortran, dtype = _header(head, size)
        start = head.tell()
        if dtype.hasobject:
            most = max(limits.ZIPPED_PICKLE_BYTES, file.size * limits.ZIP_RATIO)
            limits.check("bytes in a pickle", size, min(most, limits.ARRAY_BYTES))
            stream.seek(start)
            return _of_pickle(file, path, stream.read())
        expected = start + math.prod(shape) * dtype.itemsize
        if size != expected:
            fault = "is cut off" if size < expected else "has more after it"
            raise DataError(f"the array {fault}: found {size:,} bytes, expected {expected:,}")
        limits.check("items in an array", math.prod(filter(None, shape)), limits.ARRAY_ITEMS)
        if size <= SLAB_BYTES or is_fortran or not shape:
            limits.check("bytes in one array", size, limits.RECORD_BYTES)
            stream.seek(0)
            column = Column.of(_loaded(stream.read()))
        else:
            column = Column(shape, dtype, _Rows(file, opener, start, shape, dtype).fetch)
    return dict(values.storable(file.field(path), column))


def _header(stream: IO[bytes], size: int) -> tuple[tuple[int, ...], bool, np.dtype]:
    if not size:
        raise DataError("found an empty file, expected NumPy's")
    try:
        with warnings.catch_warnings(action="ignore"):  # Of a header that Python 2 wrote.
            if np.lib.format.read_magic(stream) == (1, 0):
                shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
            else:
                shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(stream)
    except _HEADER_ERRORS as error:
        raise DataError(f"it is cut off, or is not NumPy's ({error!s:.100})") from error
    if min(shape, default=0) < 0 or not dtype.itemsize or len(shape) > limits.AXES:
        raise DataError(f"found an array of {dtype} with the impossible shape {shape}")
    return shape, is_fortran, dtype


def _loaded(data: bytes) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"):
            array: np.ndarray = np.load(io.BytesIO(data), allow_pickle=False)
    except _HEADER_ERRORS as error:
        raise DataError(f"the array is corrupt ({error!s:.100})") from error
    return array


class _Rows:
    """Reads a long array in parts. The file stays open, since a zipped one cannot skip ahead."""

    def __init__(
        self, file: Target, opener: _Opener, start: int, shape: tuple[int, ...], dtype: np.dtype
    ) -> None:
        self._file = file
        self._opener = opener
        self._start = start
        self._shape = shape
        self._dtype = dtype
        self._stream: IO[bytes] | None = None
        self._stack = contextlib.ExitStack()
        weakref.finalize(self, self._stack.close)

    def fetch(self, start: int, stop: int) -> np.ndarray:
        row_bytes = math.prod(self._shape[1:]) * self._dtype.itemsize
        with self._file.blamed(), _zip_errors():
            self._stream = self._stream or self._stack.enter_context(self._opener())
            self._stream.seek(self._start + start * row_bytes)
            data = self._stream.read((stop - start) * row_bytes)
            if len(data) != (stop - start) * row_bytes:
                raise DataError(f"the array is cut off in row {start + len(data) // row_bytes:,}")
        if stop == self._shape[0]:
            self._stack.close()
            self._stream = None
        return np.frombuffer(data, self._dtype).reshape(stop - start, *self._shape[1:])


@contextlib.contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except (*_ZIP_ERRORS, ValueError, OverflowError) as error:
        raise DataError(f"it is cut off, or is not NumPy's npz ({error!s:.100})") from error


@contextlib.contextmanager
def _archive(file: Target) -> Iterator[zipfile.ZipFile]:
    with file.opened() as stream:
        with _zip_errors():
            archive = zipfile.ZipFile(stream)
        with archive:
            yield archive


@contextlib.contextmanager
def _member(file: Target, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with _archive(file) as archive, _zip_errors(), archive.open(member) as stream:
        yield stream


def _check_members(file: Target, members: list[zipfile.ZipInfo]) -> None:
    limits.check("arrays in an npz", len(members), limits.ZIP_MEMBERS)
    unpacked = sum(member.file_size for member in members)
    most = max(limits.ZIPPED_BYTES, file.size * limits.ZIP_RATIO)
    limits.check("bytes that the npz unpacks to", unpacked, most)
    for member in members:
        if not member.filename.endswith(".npy"):
            raise DataError(f"found {member.filename!r:.80} inside, expected only NumPy's arrays")
        is_packed_by_numpy = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        is_inside = 0 <= member.header_offset < file.size - member.compress_size
        if not is_packed_by_numpy or not is_inside:
            raise DataError(f"{member.filename!r:.80} is corrupt, or is not packed as NumPy does")
