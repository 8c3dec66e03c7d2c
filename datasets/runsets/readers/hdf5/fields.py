"""The feature that stores a column, and the column's values in the form that it takes."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from runsets import schema
from runsets.codecs import image_files, png
from runsets.codecs.checked import Checked
from runsets.errors import DataError
from runsets.readers.hdf5.columns import Column
from runsets.readers.hdf5.settings import Settings, matches

_SIGNATURES = (b"\xff\xd8\xff", png.SIGNATURE)


@dataclasses.dataclass(slots=True)
class Field:
    """A column as a feature.

    Attributes:
      whole: The feature of any number of rows.
      row: The feature of one row; None for a scalar.
      rows: Returns the rows from a start to a stop.
      join: Turns rows into a value of `whole`.
    """

    length: int
    whole: schema.Feature
    row: schema.Feature | None
    rows: Callable[[int, int], Any]
    join: Callable[[Any], Any] = lambda rows: rows

    def part(self, start: int, stop: int) -> Any:
        return self.join(self.rows(start, stop))

    def all(self) -> Any:
        return self.part(0, self.length)


def of_dataset(path: str, column: Column, settings: Settings, *, encoded: bool = False) -> Field:
    """Returns a dataset's field. With `encoded`, its rows must be JPEG or PNG files."""
    vary = matches(path, settings.vary)
    if settings.images and (encoded or _holds_encoded_images(column)):
        return _encoded_images(path, column, settings, vary=vary)
    if settings.images and _holds_pixels(column):
        return _pixels(column, vary=vary)
    return of_array(column, vary=vary)


def of_array(column: Column, *, vary: bool = False) -> Field:
    """Returns the field that stores numbers or text as they are. The first axis may vary."""
    if not column.shape:
        return Field(1, _features((), column.dtype)[1], None, column.read)
    if (inner := column.ragged_dtype) is not None:
        return _lists(column, schema.dtype_name(inner))
    rest = (None,) * (len(column.shape) - 1) if vary else column.shape[1:]
    return Field(column.length, *_features(rest, column.dtype), column.read)


def encoded_rows(column: Column, start: int, stop: int) -> Iterator[bytes]:
    """Yields image files without their padding. Neither JPEG nor PNG ends in a zero."""
    for slab in column.slabs(start, stop):
        for row in slab:
            yield bytes(row).rstrip(b"\0")


def nested(by_path: Mapping[str, Any]) -> dict[str, Any]:
    """Returns values that are keyed by path as nested dicts."""
    tree: dict[str, Any] = {}
    for path, value in by_path.items():
        *groups, name = path.split("/")
        node = tree
        for group in groups:
            node = node.setdefault(group, {})
            if not isinstance(node, dict):
                break
        if not isinstance(node, dict) or name in node:
            raise DataError(
                f"{path}: an attribute and a group have one name. Use `--option attributes=json`."
            )
        node[name] = value
    return tree


@functools.lru_cache(1024)
def _features(rest: schema.Shape, stored: np.dtype[Any]) -> tuple[schema.Feature, schema.Feature]:
    """Returns the features of all rows and of one, which has the shape `rest`."""
    dtype = schema.dtype_name(stored)
    if dtype == "string" and not rest:
        return schema.Sequence(schema.Text()), schema.Text()
    row = _tensor([*rest], dtype) if rest else schema.Tensor((), dtype)
    return _tensor([None, *rest], dtype), row


def _tensor(shape: list[int | None], dtype: str) -> schema.Tensor:
    # Here the shape is stored, and TFDS's NumPy reader loses it beside a value of no bytes.
    stored = None in shape and shape.count(None) + shape.count(0) > 1
    return schema.Tensor(shape, dtype, "zlib" if stored else "bytes")


def _lists(column: Column, dtype: str) -> Field:
    # TFDS has no sequence of uneven tensors that both of its readers decode.
    def join(rows: Any) -> dict[str, Any]:
        values = np.concatenate([np.empty(0, dtype), *rows])
        return {"values": values, "lengths": np.array([len(row) for row in rows], np.int64)}

    flat = _tensor([None], dtype)
    whole = {"values": flat, "lengths": schema.Tensor([None], "int64")}
    return Field(column.length, whole, flat, column.read, join)


def _sequence(column: Column, row: schema.Feature, values: Callable[[int, int], Any]) -> Field:
    return Field(column.length, schema.Sequence(row), row, values)


def _image(shape: tuple[int, ...], *, vary: bool) -> schema.Image:
    # No format is declared, so that recordings with and without JPEG fit one dataset.
    return schema.Image((None, None, shape[2]) if vary else shape, format=None)


def _holds_pixels(column: Column) -> bool:
    shape = column.shape[1:]
    return column.dtype == np.uint8 and len(shape) == 3 and shape[2] in (1, 3, 4) and all(shape)


def _pixels(column: Column, *, vary: bool) -> Field:
    def values(start: int, stop: int) -> list[Checked]:
        slabs = column.slabs(start, stop)
        return [Checked(png.encode(frame)) for slab in slabs for frame in slab]

    return _sequence(column, _image(column.shape[1:], vary=vary), values)


def _holds_encoded_images(column: Column) -> bool:
    padded = column.dtype == np.uint8 and len(column.shape) == 2
    listed = column.dtype == object and len(column.shape) == 1
    if not (padded or listed) or not column.length:
        return False
    first = next(encoded_rows(column, 0, 1))
    # The end marker tells a JPEG from numbers that start like one.
    return first.startswith(_SIGNATURES) and first.endswith((b"\xff\xd9", b"IEND\xaeB`\x82"))


def _encoded_images(path: str, column: Column, settings: Settings, *, vary: bool) -> Field:
    if not column.length:
        raise DataError(f"{path}: found no frames, so their size is unknown")
    first = _frame_shape(path, 0, next(encoded_rows(column, 0, 1)))
    # The frames of one example are read as one array, unless each is a step of its own.
    compared = slice(2, None) if vary and (settings.rows or settings.steps) else slice(None)

    def values(start: int, stop: int) -> list[Checked]:
        frames = []
        for index, data in enumerate(encoded_rows(column, start, stop), start):
            shape = _frame_shape(path, index, data)
            if shape[compared] != first[compared]:
                raise DataError(
                    f"{path}, row {index}: found an image of shape {shape}, expected {first}. "
                    f"With `rows` or `steps`, `--option vary={path}` allows any size."
                )
            if settings.swap_red_blue and shape[2] == 3:
                data = png.encode(image_files.decode(data)[..., ::-1])
            frames.append(Checked(data))
        return frames

    return _sequence(column, _image(first, vary=vary), values)


def _frame_shape(path: str, index: int, data: bytes) -> tuple[int, ...]:
    try:
        header = image_files.inspect(data)
    except DataError as error:
        raise DataError(f"{path}, row {index}: {error}") from error
    channels = (1, 3) if header.format == "jpeg" else (1, 3, 4)
    if not header.plain or header.bits != 8 or header.shape[2] not in channels:
        raise DataError(
            f"{path}, row {index}: found an image that is not 8-bit grey or colour. "
            "`--option images=false` keeps the rows as bytes."
        )
    return header.shape
