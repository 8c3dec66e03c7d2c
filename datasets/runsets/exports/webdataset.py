"""Tar shards that `webdataset` reads with its stock decoders. docs/export.md lists the members."""

import enum
import io
import json
import re
import tarfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, ClassVar, TypeAlias

import imagecodecs
import numpy as np

from runsets import schema
from runsets.codecs import jpeg
from runsets.codecs.arrays import Array
from runsets.codecs.leaves.registry import codec_for
from runsets.exports.columns import Column, Form
from runsets.exports.conversion import CARD, DATA, Rows
from runsets.reports.load_lines import literal

FIELDS = "fields.json"

# Each member's name after the example's key, and its content.
_Members: TypeAlias = Iterator[tuple[str, bytes]]


class _Ending(enum.StrEnum):
    """The end of a field's member's name, by which `webdataset` picks its decoder."""

    PICTURE = "png"
    BYTES = "bin"
    LIST = "list.json"  # It names a member for each picture or string of bytes.
    TEXT = "txt"
    TEXTS = "json"
    LABEL = "cls"
    ARRAY = "npy"
    COMPRESSED_ARRAY = "npy.gz"
    RAGGED = "npz"


class WebDataset:
    """Implements `Format`."""

    title: ClassVar[str] = "WebDataset"
    deep_grey: ClassVar[bool] = False  # Its picture decoders all convert to 8 bits.

    def __init__(self) -> None:
        # By field, the members that its single picture has had: a PNG, a JPEG or both.
        self._picture_members: dict[str, set[str]] = {}

    def write_shard(
        self, file: IO[bytes], columns: Mapping[str, Column], rows: Rows, most_bytes: int
    ) -> None:
        stems = _stems(columns)
        endings = {path: _ending(column) for path, column in columns.items()}
        while True:
            key = f"{rows.split}-{rows.taken:09}"
            for path, value in rows.take().items():
                for name, data in _members(stems[path], endings[path], columns[path], value):
                    _add(file, f"{key}.{name}", data)
                    if endings[path] is _Ending.PICTURE:
                        self._picture_members.setdefault(path, set()).add(name)
            if not rows.left or file.tell() >= most_bytes:
                break
        file.write(bytes(2 * tarfile.BLOCKSIZE))  # The end of an archive.

    def shard_name(self, split: str, number: int, count: int) -> str:
        return f"{split}-{number:06}.tar"

    def load_line(
        self, folder: str, columns: Mapping[str, Column], shards: Mapping[str, list[str]]
    ) -> str:
        split, names = next(iter(shards.items()))
        pattern = names[0]
        if len(names) > 1:
            pattern = f"{split}-{{000000..{len(names) - 1:06}}}.tar"
        urls = literal(f"{folder}/{DATA}/{pattern}")
        return f"webdataset.WebDataset({urls}, shardshuffle=False).decode({_picture_mode(columns)})"

    def beside(
        self, columns: Mapping[str, Column], shards: Mapping[str, list[str]], markdown: str
    ) -> dict[str, bytes]:
        members = self.stored_as(columns)
        fields = {}
        for path, column in columns.items():
            field = column.field
            fields[path] = {
                "member": members[path],
                "dtype": field.leaf.dtype,
                "shape": field.shape,
            }
            names = getattr(field.leaf, "names", ())
            if names:
                fields[path]["classes"] = names
        return {
            CARD: markdown.encode(errors="backslashreplace"),
            FIELDS: json.dumps(fields, indent=2).encode() + b"\n",
        }

    def stored_as(self, columns: Mapping[str, Column]) -> dict[str, str]:
        stems = _stems(columns)
        members = {path: f"{stems[path]}.{_ending(column)}" for path, column in columns.items()}
        for path, names in self._picture_members.items():
            members[path] = ";".join(sorted(names))  # As `to_tuple` takes alternatives.
        return members


def _stems(columns: Mapping[str, Column]) -> dict[str, str]:
    """Returns the start of each field's members' names: its path, with dots for slashes.

    `webdataset` turns names to lower case, and decodes none that starts with two underscores.
    Keys that become alike are told apart by a number.
    """
    stems: dict[tuple[str, ...], str] = {}
    taken: set[str] = set()
    for column in columns.values():
        keys = column.field.keys
        for depth, key in enumerate(keys):
            if keys[: depth + 1] in stems:
                continue
            plain = re.sub(r"^_+", "_", re.sub(r"[^\w-]", "_", key.lower())) or "_"
            wanted = f"{stems[keys[:depth]]}.{plain}" if depth else plain
            stem, number = wanted, 1
            while stem in taken:
                number += 1
                stem = f"{wanted}-{number}"
            taken.add(stem)
            stems[keys[: depth + 1]] = stem
    return {path: stems[column.field.keys] for path, column in columns.items()}


def _ending(column: Column) -> _Ending:
    field = column.field
    if column.form is Form.PICTURES:
        return _Ending.LIST if field.lengths else _Ending.PICTURE
    if column.form is Form.BYTES:
        return _Ending.LIST if field.shape else _Ending.BYTES
    if column.form is Form.TEXT:
        return _Ending.TEXTS if field.shape else _Ending.TEXT
    if isinstance(field.leaf, schema.Label) and not field.lengths:
        return _Ending.LABEL
    if field.lengths and None in field.shape[1:]:
        return _Ending.RAGGED
    return _Ending.COMPRESSED_ARRAY if codec_for(field.leaf).compressed else _Ending.ARRAY


def _members(stem: str, ending: _Ending, column: Column, value: Any) -> _Members:
    name = f"{stem}.{ending}"
    match ending:
        case _Ending.PICTURE | _Ending.BYTES:
            yield _file_name(stem, column.form, value), value
        case _Ending.LIST:
            items: dict[str, bytes] = {}
            yield name, json.dumps(_list_of(stem, column.form, value, items)).encode()
            yield from items.items()
        case _Ending.TEXT | _Ending.LABEL:
            yield name, str(value).encode()
        case _Ending.TEXTS:
            yield name, json.dumps(value).encode()
        case _Ending.ARRAY:
            yield name, _npy(np.asarray(value))
        case _Ending.COMPRESSED_ARRAY:
            yield name, imagecodecs.gzip_encode(_npy(np.asarray(value)), level=1)
        case _Ending.RAGGED:
            yield name, _npz(value, column.field)


def _file_name(stem: str, form: Form, data: bytes) -> str:
    if form is Form.BYTES:
        return f"{stem}.{_Ending.BYTES}"
    return f"{stem}.jpg" if data.startswith(jpeg.SIGNATURE) else f"{stem}.{_Ending.PICTURE}"


def _list_of(stem: str, form: Form, value: Any, items: dict[str, bytes]) -> Any:
    """Returns nested lists with a member's name for each item, and adds those to `items`."""
    if isinstance(value, list):
        return [_list_of(f"{stem}.{n:06}", form, item, items) for n, item in enumerate(value)]
    name = _file_name(stem, form, value)
    items[name] = value
    return name


def _npy(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _npz(value: Any, field: schema.Field) -> bytes:
    """Returns an archive with an array for each item of a ragged sequence, by its index."""
    # Only sequences are taken apart, and only down to the last axis that varies.
    last_unknown = max(axis for axis, size in enumerate(field.shape) if size is None)
    arrays: dict[str, Any] = dict(_indexed(value, min(last_unknown, len(field.lengths))))
    buffer = io.BytesIO()
    save = np.savez_compressed if codec_for(field.leaf).compressed else np.savez
    save(buffer, **arrays)
    return buffer.getvalue()


def _indexed(value: Any, depth: int) -> Iterator[tuple[str, Array]]:
    for number, item in enumerate(value):
        if depth == 1 or len(item) == 0:
            yield str(number), np.asarray(item)
        else:
            for index, array in _indexed(item, depth - 1):
                yield f"{number}/{index}", array


def _add(file: IO[bytes], name: str, data: bytes) -> None:
    """Appends a member. A `TarFile` would keep each one's header in memory."""
    header = tarfile.TarInfo(name)
    header.size = len(data)
    file.write(header.tobuf(encoding="utf-8"))
    file.write(data)
    file.write(bytes(-len(data) % tarfile.BLOCKSIZE))


def _picture_mode(columns: Mapping[str, Column]) -> str:
    """Returns the argument of `decode` that loses no channel of any picture."""
    channels = {c.field.leaf.shape[2] for c in columns.values() if c.form is Form.PICTURES}
    if not channels:
        return ""
    if channels == {1}:
        return '"l8"'
    return '"rgb8"' if channels <= {1, 3} else '"rgba8"'
