"""A scene's tables as one example, with features that follow the store's own types."""

from typing import Any

import imagecodecs
import numpy as np

from runsets import schema
from runsets.codecs.checked import Checked
from runsets.errors import DataError
from runsets.readers.l5kit.scenes import Table

# Most of a scene's bytes, and nearly all zeros. The other fields would gain little, and slowly.
_COMPRESSED = ("label_probabilities", "track_id", "mask")


def of_tables(
    tables: dict[str, Table], labels: list[str]
) -> tuple[schema.Features, dict[str, Any]]:
    """Returns the features and the example."""
    features: dict[str, Any] = {"labels": schema.Tensor((None,), "string")}
    example: dict[str, Any] = {"labels": labels}
    for array, table in tables.items():
        values = {field: _values(column, f"{array}: {field}") for field, column in table.items()}
        if array == "scenes":
            example["scene"] = {field: column[0] for field, column in values.items()}
            features["scene"] = {
                field: schema.Tensor(column.shape[1:], column.dtype)
                for field, column in values.items()
            }
        else:
            features[array], example[array] = {}, {}
            for field, column in values.items():
                features[array][field], example[array][field] = _stored(field, column)
    return features, example


def _stored(field: str, column: np.ndarray) -> tuple[schema.Tensor, np.ndarray | Checked]:
    shape, dtype = (None, *column.shape[1:]), schema.dtype_name(column.dtype)
    if dtype in ("string", "uint32"):  # TensorFlow reads these only as lists.
        return schema.Tensor(shape, dtype), column
    if field not in _COMPRESSED:
        return schema.Tensor(shape, dtype, "bytes"), column
    # On long runs of zeros zlib-ng is several times faster than the encoder's own choice.
    packed = imagecodecs.zlibng_encode(column.astype(dtype, copy=False).tobytes(), level=2)
    return schema.Tensor(shape, dtype, "zlib"), Checked(bytes(packed))


def _values(column: np.ndarray, name: str) -> np.ndarray:
    """Returns numbers as they are, and text as UTF-8."""
    if column.dtype.kind != "U":
        return column
    width = column.dtype.itemsize // 4
    points = column.astype(f"=U{width}", copy=False).view(np.uint32)
    if points.max(initial=0) < 0x80:
        return points.astype(np.uint8).view(f"S{width}")
    surrogates = (points >= 0xD800) & (points <= 0xDFFF)
    invalid = points[surrogates | (points > 0x10FFFF)]
    if invalid.size:
        raise DataError(f"{name}: found the code point {invalid[0]:#x}, expected valid text")
    return np.char.encode(column, "utf-8")
