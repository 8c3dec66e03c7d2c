"""Examples to batches. What is padded is always marked by a mask."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs import decoding
from runsets.codecs.arrays import as_dtype, numpy_dtype
from runsets.errors import DataError, UsageError

MASKS = "_mask"


def collate(
    examples: Sequence[Any], *, features: Any = None, pad: float = 0, numpy: bool = False
) -> dict[str, Any]:
    """Returns examples as one batch of PyTorch tensors, or with `numpy` of arrays.

    Fields that differ in shape are padded with `pad`. For each, `batch["_mask"][path]` is true
    where a value is real; it has the field's axes up to the last that varies. With `features`,
    every field that could vary has a mask, also in a batch where it does not. Text comes as
    lists, unpadded. A column's values come under the key "value".
    """
    if not len(examples):
        raise UsageError("A batch needs at least one example.")
    if not isinstance(examples[0], Mapping):
        examples, features = [{"value": x} for x in examples], features and {"value": features}
    declared = schema.fields(features or {})
    convert = np.asarray if numpy else _as_tensor
    columns, masks = [], {}
    for keys, values in _columns(examples, ()):
        path = "/".join(keys)
        leaves = list(_leaves(values, ()))
        if any(array.dtype.kind in "OSU" for _, array in leaves):
            columns.append((keys, _as_lists(values)))
            continue
        batch, mask = _padded(path, leaves, declared.get(path), pad)
        columns.append((keys, convert(batch)))
        if mask is not None:
            masks[path] = convert(mask)
    return decoding.nest(columns) | ({MASKS: masks} if masks else {})


def stack(values: Iterable[Any], feature: Any) -> NDArray[Any]:
    """Returns a column's values as one array, if they have one shape."""
    if isinstance(feature, Mapping):
        raise TypeError("Only a column makes an array. Name one field, as in view['video'].")
    (field,) = schema.fields(feature).values()
    dtype, rows = numpy_dtype(field.leaf), list(values)
    if not rows:
        return np.empty([0, *(size or 0 for size in field.shape)], dtype)
    if len({np.shape(a) for _, a in _leaves(rows, ())}) > 1:
        raise ValueError("The column's values differ in shape. Use list(column), or collate.")
    return np.array(rows, dtype)


def _columns(values: Sequence[Any], keys: tuple[str, ...]) -> Iterator[tuple[Any, list[Any]]]:
    if not any(isinstance(value, Mapping) for value in values):
        yield keys, list(values)
        return
    if not all(isinstance(v, Mapping) and v.keys() == values[0].keys() for v in values):
        raise DataError(f"{'/'.join(keys) or 'batch'}: the examples have different fields.")
    for key in values[0]:
        yield from _columns([value[key] for value in values], (*keys, key))


def _leaves(value: Any, place: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], NDArray[Any]]]:
    """Yields the arrays in nested lists, each with its place in them."""
    if isinstance(value, list) and value and (not place or not np.isscalar(value[0])):
        for number, item in enumerate(value):
            yield from _leaves(item, (*place, number))
    else:
        yield place, np.asarray(value)


def _padded(
    path: str,
    leaves: list[tuple[tuple[int, ...], NDArray[Any]]],
    field: schema.Field | None,
    pad: float,
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    ends = [(*(i + 1 for i in place), *array.shape) for place, array in leaves]
    dtypes = {array.dtype for _, array in leaves if array.size} or {leaves[0][1].dtype}
    if len(dtypes) > 1 or len({len(end) for end in ends}) > 1:
        raise DataError(f"{path}: the examples differ in rank or dtype, so they cannot be stacked.")
    shape, dtype = tuple(map(max, zip(*ends, strict=True))), dtypes.pop()
    varying = [len(place) - 1 for place, _ in leaves]
    varying += [
        axis
        for place, array in leaves
        for axis, size in enumerate(array.shape, len(place))
        if size != shape[axis]
    ]
    if field and len(field.shape) == len(shape) - 1:
        varying += [axis for axis, size in enumerate(field.shape, 1) if size is None]
    if not max(varying):
        return np.stack([array for _, array in leaves]), None
    try:
        batch = np.full(shape, as_dtype(pad, dtype.name), dtype)
    except DataError as error:
        raise UsageError(f"pad for {path}: {error}.") from error
    mask = np.zeros(shape[: max(varying) + 1], bool)
    for place, array in leaves:
        region: Any = (*place, *map(slice, array.shape))
        batch[region] = array
        mask[region[: mask.ndim]] = True
    return batch, mask


def _as_lists(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_lists(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def _as_tensor(array: NDArray[Any]) -> Any:
    import importlib

    try:
        torch = importlib.import_module("torch")
    except ImportError as error:
        raise UsageError(
            "Tensors need `pip install torch`. For arrays, pass numpy=True."
        ) from error
    return torch.from_numpy(array)
