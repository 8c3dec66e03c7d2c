"""Examples to batches. What is padded is always marked by a mask."""

import importlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs import decoding
from runsets.codecs.arrays import as_dtype, numpy_dtype
from runsets.errors import DataError, UsageError
from runsets.views import indexing

MASKS = "_mask"


class _Leaf(NamedTuple):
    """An array in nested lists, and the index in each list that leads to it."""

    place: tuple[int, ...]
    array: NDArray[Any]


def collate(
    examples: Sequence[Any],
    *,
    features: schema.Feature | None = None,
    pad: float = 0,
    numpy: bool = False,
) -> dict[str, Any]:
    """Returns examples as one batch of PyTorch tensors, or with `numpy` of arrays.

    Fields that differ in shape are padded with `pad`. For each, `batch["_mask"][path]` is true
    where a value is real; it has the field's axes up to the last that varies. Text comes as
    lists, unpadded. A column's values come under the key "value".

    Example:
        batch = runsets.collate([{"ids": [1, 2, 3]}, {"ids": [4]}], numpy=True)
        real_ids = batch["ids"][batch["_mask"]["ids"]]

    Args:
      examples: Dicts with the same fields, or the values of a column.
      features: The examples' features. With them, every field that could vary has a mask, also
        in a batch where it does not.
      pad: The value that fills up the fields that differ in shape.
      numpy: Give NumPy arrays instead of PyTorch tensors.
    """
    if not len(examples):
        raise UsageError("A batch needs at least one example.")
    if not isinstance(examples[0], Mapping):
        examples = [{"value": value} for value in examples]
        if features:
            features = {"value": features}
    declared = schema.fields(features or {})
    convert = np.asarray if numpy else _as_tensor
    columns = []
    masks = {}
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
    nested = decoding.nest(columns)
    if masks:
        nested[MASKS] = masks
    return nested


def stack(values: Iterable[Any], feature: schema.Feature) -> NDArray[Any]:
    """Returns a column's values as one array, if they have one shape."""
    if isinstance(feature, Mapping):
        raise TypeError("Only a column makes an array. Name one field, as in view['video'].")
    (field,) = schema.fields(feature).values()
    rows = list(values)
    if not rows:
        return indexing.empty_array(field.shape, field.leaf)
    if len({leaf.array.shape for leaf in _leaves(rows, ())}) > 1:
        raise ValueError("The column's values differ in shape. Use list(column), or collate.")
    return np.array(rows, numpy_dtype(field.leaf))


def _columns(
    values: Sequence[Any], keys: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Yields each field's keys, and its value in every example."""
    if not any(isinstance(value, Mapping) for value in values):
        yield keys, list(values)
        return
    for value in values:
        if not isinstance(value, Mapping) or value.keys() != values[0].keys():
            raise DataError(f"{'/'.join(keys) or 'batch'}: the examples have different fields.")
    for key in values[0]:
        yield from _columns([value[key] for value in values], (*keys, key))


def _leaves(value: Any, place: tuple[int, ...]) -> Iterator[_Leaf]:
    """Yields the arrays in nested lists. A list of scalars is one, unless it is the outermost."""
    is_outermost = not place
    if isinstance(value, list) and value and (is_outermost or not np.isscalar(value[0])):
        for number, item in enumerate(value):
            yield from _leaves(item, (*place, number))
    else:
        yield _Leaf(place, np.asarray(value))


def _padded(
    path: str, leaves: list[_Leaf], field: schema.Field | None, pad: float
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Returns one field's batch, and its mask unless only the batch's own axis can vary."""
    shape, dtype = _shape_and_dtype(path, leaves)
    last_varying = _last_varying_axis(leaves, shape, field)
    if last_varying == 0:
        return np.stack([leaf.array for leaf in leaves]), None
    try:
        batch = np.full(shape, as_dtype(pad, dtype.name), dtype)
    except DataError as error:
        raise UsageError(f"pad for {path}: {error}.") from error
    mask = np.zeros(shape[: last_varying + 1], bool)
    for place, array in leaves:
        region: tuple[int | slice, ...] = (*place, *map(slice, array.shape))
        batch[region] = array
        mask[region[: mask.ndim]] = True
    return batch, mask


def _shape_and_dtype(path: str, leaves: list[_Leaf]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Returns those of the smallest array that has room for all the leaves."""
    extents = [tuple(index + 1 for index in place) + array.shape for place, array in leaves]
    # An empty list says nothing of its dtype.
    dtypes = {array.dtype for _, array in leaves if array.size}
    ranks = {len(extent) for extent in extents}
    if len(dtypes) > 1 or len(ranks) > 1:
        raise DataError(f"{path}: the examples differ in rank or dtype, so they cannot be stacked.")
    shape = tuple(max(sizes) for sizes in zip(*extents, strict=True))
    return shape, dtypes.pop() if dtypes else leaves[0].array.dtype


def _last_varying_axis(
    leaves: list[_Leaf], shape: tuple[int, ...], field: schema.Field | None
) -> int:
    """Returns the batch's last axis that is a list, differs in length, or is declared unknown."""
    varying = set()
    for place, array in leaves:
        varying.add(len(place) - 1)
        for axis, size in enumerate(array.shape, start=len(place)):
            if size != shape[axis]:
                varying.add(axis)
    if field and len(field.shape) == len(shape) - 1:
        varying.update(axis for axis, size in enumerate(field.shape, start=1) if size is None)
    return max(varying)


def _as_lists(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_lists(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def _as_tensor(array: NDArray[Any]) -> Any:
    try:
        torch = importlib.import_module("torch")
    except ImportError as error:
        raise UsageError(
            "Tensors need `pip install torch`. For arrays, pass numpy=True."
        ) from error
    return torch.from_numpy(array)
