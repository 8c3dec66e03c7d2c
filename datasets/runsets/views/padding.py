"""One field's values as one array. What is padded is always marked by a mask."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs.arrays import as_dtype
from runsets.codecs.block_decoding import Values
from runsets.errors import DataError, UsageError


class Placed(NamedTuple):
    """An array in nested lists, and the index in each list that leads to it."""

    place: tuple[int, ...]
    array: NDArray[Any]


class Sizes(NamedTuple):
    """The fixed sizes that `pad_to` asks for.

    Attributes:
      sizes: For the field's axes that can vary, in order.
      named: Whether they were given for this very field. If none of its axes is known to vary,
        they are then for its first axes.
    """

    sizes: tuple[int, ...] = ()
    named: bool = False


class Padded(NamedTuple):
    """A field's batch, and its mask unless only the batch's own axis can vary."""

    batch: NDArray[Any]
    mask: NDArray[np.bool_] | None


def arrays_in(value: Any, place: tuple[int, ...] = ()) -> Iterator[Placed]:
    """Yields the arrays in nested lists. A list of scalars is one, unless it is the outermost."""
    is_outermost = not place
    if isinstance(value, list) and value and (is_outermost or not np.isscalar(value[0])):
        for number, item in enumerate(value):
            yield from arrays_in(item, (*place, number))
    else:
        yield Placed(place, np.asarray(value))


def stacked(values: Values) -> NDArray[Any] | None:
    """Returns values as one array if they are NumPy's, and have one shape and dtype."""
    if isinstance(values, np.ndarray):
        return values
    if not all(isinstance(value, np.ndarray | np.number | np.bool_) for value in values):
        return None
    forms = {(value.shape, value.dtype) for value in values}
    return np.array(values) if len(forms) == 1 else None


def padded(
    path: str, values: Values, field: schema.Field | None, pad: float, fixed: Sizes
) -> Padded:
    """Returns a field's numbers as a batch. `field` says which axes could vary, if it is known."""
    if not fixed.named and (field is None or None not in field.shape):
        whole = stacked(values)
        if whole is not None:
            return Padded(whole, None)
    arrays = list(arrays_in(list(values)))
    shape, dtype = _shape_and_dtype(path, arrays)
    varying = _varying_axes(arrays, shape, field)
    if fixed.named and (field is None or not varying):
        varying = sorted({*varying, *range(1, min(len(shape), 1 + len(fixed.sizes)))})
    if not varying:
        return Padded(np.stack([each.array for each in arrays]), None)
    shape = _grown(path, shape, varying, fixed.sizes)
    try:
        batch = np.full(shape, as_dtype(pad, dtype.name), dtype)
    except DataError as error:
        raise UsageError(f"pad for {path}: {error}.") from error
    mask = np.zeros(shape[: varying[-1] + 1], bool)
    for place, array in arrays:
        region: tuple[int | slice, ...] = (*place, *map(slice, array.shape))
        batch[region] = array
        mask[region[: mask.ndim]] = True
    return Padded(batch, mask)


def _grown(
    path: str, shape: tuple[int, ...], axes: Sequence[int], sizes: Sequence[int]
) -> tuple[int, ...]:
    grown = list(shape)
    for axis, size in zip(axes, sizes, strict=False):
        if shape[axis] > size:
            raise UsageError(
                f"pad_to for {path}: found an example of length {shape[axis]} along axis "
                f"{axis - 1}, expected at most {size}. Raise the size, or leave such examples out."
            )
        grown[axis] = size
    return tuple(grown)


def _shape_and_dtype(path: str, arrays: list[Placed]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Returns those of the smallest array that has room for all the arrays."""
    extents = [tuple(index + 1 for index in place) + array.shape for place, array in arrays]
    # An empty list says nothing of its dtype.
    dtypes = {array.dtype for _, array in arrays if array.size}
    ranks = {len(extent) for extent in extents}
    if len(dtypes) > 1 or len(ranks) > 1:
        raise DataError(f"{path}: the examples differ in rank or dtype, so they cannot be stacked.")
    shape = tuple(max(sizes) for sizes in zip(*extents, strict=True))
    return shape, dtypes.pop() if dtypes else arrays[0].array.dtype


def _varying_axes(
    arrays: list[Placed], shape: tuple[int, ...], field: schema.Field | None
) -> list[int]:
    """Returns the batch's later axes that are lists, differ in length, or are declared unknown."""
    varying: set[int] = set()
    for place, array in arrays:
        varying.update(range(1, len(place)))
        for axis, size in enumerate(array.shape, start=len(place)):
            if size != shape[axis]:
                varying.add(axis)
    if field and len(field.shape) == len(shape) - 1:
        varying.update(axis for axis, size in enumerate(field.shape, start=1) if size is None)
    return sorted(varying)
