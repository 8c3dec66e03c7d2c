"""Choosing, for declared features, the encodings that TFDS gives back unchanged."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from runsets import schema
from runsets.errors import DataError

_F = TypeVar("_F", bound=schema.Feature)


def exact(features: _F, path: str = "", lengths: schema.Shape = ()) -> _F:
    """Returns the features, in encodings that both of TFDS's readers give back unchanged."""
    result: Any = features
    if isinstance(features, Mapping):
        if odd := [key for key in features if not isinstance(key, str) or not key]:
            raise DataError(f"{path or 'features'}: found the key {odd[0]!r}, expected a name.")
        children = {
            key: exact(child, f"{path}/{key}".lstrip("/"), lengths)
            for key, child in features.items()
        }
        if any(children[key] is not features[key] for key in features):
            result = children
    elif isinstance(features, schema.Sequence):
        inner = exact(features.feature, path, (*lengths, features.length))
        if inner is not features.feature:
            result = dataclasses.replace(features, feature=inner)
    elif len(lengths) > 1 and lengths.count(None) < 2:
        raise DataError(
            f"{path}: TFDS cannot read nested sequences of fixed length. Use a Tensor instead."
        )
    elif isinstance(features, schema.Tensor):
        result = _exact_tensor(features, path, in_sequence=bool(lengths))
    elif isinstance(features, schema.Image):
        _check_image(features, path)
    return result  # type: ignore[no-any-return]


def _exact_tensor(tensor: schema.Tensor, path: str, *, in_sequence: bool) -> schema.Tensor:
    shape = tensor.shape
    if 0 in shape and shape.count(None) == 1:
        # No count of values tells the length of the unknown axis, so the shape is stored.
        shape = tuple(size or None for size in shape)
    as_list = shape.count(None) <= (0 if in_sequence else 1)
    encoding = tensor.encoding
    if tensor.dtype in ("string", "uint32"):
        if not as_list:
            wider = "a Sequence of Text" if tensor.dtype == "string" else "int64"
            raise DataError(
                f"{path}: TensorFlow cannot read {tensor.dtype} with several unknown axes. "
                f"Use {wider}."
            )
        encoding = "none"
    elif shape.count(None) > 1:
        encoding = "zlib"  # TFDS's NumPy reader misreads the shape of a raw value of few bytes.
    elif encoding == "none" and (not as_list or tensor.dtype in ("float64", "uint64")):
        encoding = "bytes"
    elif encoding == "none" and 0 in shape:
        encoding = "bytes"  # TensorFlow cannot parse a list into an axis of length zero.
    chosen = schema.Tensor(shape, tensor.dtype, encoding)
    return tensor if chosen == tensor else chosen


def _check_image(image: schema.Image, path: str) -> None:
    channels = {"uint8": (1, 3, 4), "uint16": (1, 3, 4), "float32": (1,)}.get(image.dtype, ())
    if image.format == "jpeg":
        channels = (1, 3) if image.dtype == "uint8" else ()
    known = image.format in ("png", "jpeg", None) and len(image.shape) == 3
    if not known or image.shape[-1] not in channels:
        raise DataError(f"{path}: TFDS cannot read back {image}. Use a Tensor instead.")
