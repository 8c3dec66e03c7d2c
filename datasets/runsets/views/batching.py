"""Examples to batches."""

import importlib
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs import decoding
from runsets.codecs.arrays import numpy_dtype
from runsets.codecs.block_decoding import Values
from runsets.errors import DataError, UsageError, suggestion
from runsets.views import indexing, padding
from runsets.views.field_values import COLUMN_KEY, FieldValues, LazyExamples
from runsets.views.window_cut import MASKS

PadTo: TypeAlias = int | Mapping[str, int | Sequence[int]] | None

# PyTorch can hold these dtypes, but can neither add nor compare them.
_TORCH_DTYPES = {"uint16": np.int32, "uint32": np.int64, "uint64": np.int64}


class Form(NamedTuple):
    """What is known of the examples in a batch.

    Attributes:
      mask_axes: For each mask that they have as windows, its field's time axis.
    """

    fields: Mapping[str, schema.Field]
    mask_axes: Mapping[str, int]


def collate(
    examples: Sequence[Any],
    *,
    features: schema.Feature | None = None,
    pad: float = 0,
    pad_to: PadTo = None,
    numpy: bool = False,
) -> dict[str, Any]:
    """Returns examples as one batch of PyTorch tensors, or with `numpy` of arrays.

    Fields that differ in shape are padded with `pad`. For each, `batch["_mask"][path]` is true
    where a value is real; it has the field's axes up to the last that varies. Text comes as
    lists, unpadded. A column's values come under the key "value". As tensors, uint16 becomes
    int32, and uint32 and uint64 become int64 if that holds them.

    Example:
        batch = runsets.collate([{"ids": [1, 2, 3]}, {"ids": [4]}], numpy=True)
        real_ids = batch["ids"][batch["_mask"]["ids"]]

    Args:
      examples: Dicts with the same fields, or the values of a column.
      features: The examples' features. With them, every field that could vary has a mask, also
        in a batch where it does not.
      pad: The value that fills up the fields that differ in shape.
      pad_to: Fixed sizes by the path of a field or subtree, such as `{"instances": (10, 24)}`,
        for the axes that can vary, in order. One number alone is for every field.
      numpy: Give NumPy arrays instead of PyTorch tensors.
    """
    form = Form(schema.fields(features or {}), {})
    return from_values(values_of(examples), form, pad=pad, pad_to=pad_to, numpy=numpy)


def values_of(examples: Sequence[Any]) -> FieldValues:
    """Returns examples field by field, after checking that they have the same fields."""
    values = examples.untouched() if isinstance(examples, LazyExamples) else None
    if values is not None:
        return values
    return FieldValues(len(examples), dict(_columns(examples, ())))


def from_values(
    values: FieldValues,
    form: Form,
    *,
    pad: float,
    pad_to: PadTo,
    numpy: bool,
) -> dict[str, Any]:
    """Is `collate` for examples that are held field by field."""
    if not values.count:
        raise UsageError("A batch needs at least one example.")
    by_keys = {keys or (COLUMN_KEY,): each for keys, each in values.by_keys.items()}
    fixed = _fixed_sizes(pad_to, ["/".join(keys) for keys in by_keys])
    convert = np.asarray if numpy else _as_tensor
    columns = []
    masks = {}
    own_masks = {}
    for keys, column in by_keys.items():
        path = "/".join(keys)
        if _is_text(column):
            columns.append((keys, _as_lists(column)))
            continue
        field = form.fields.get(path) or form.fields.get("")
        batch, mask = padding.padded(path, column, field, pad, fixed.get(path, padding.Sizes()))
        if len(keys) == 2 and keys[0] == MASKS:
            own_masks[keys[1]] = batch
        else:
            columns.append((keys, convert(batch)))
        if mask is not None:
            masks[path] = mask
    for path, mask in own_masks.items():
        masks[path] = _both(masks.get(path), mask, form.mask_axes.get(path, 0))
    nested = decoding.nest(columns)
    if masks:
        nested[MASKS] = {path: convert(mask) for path, mask in masks.items()}
    return nested


def stack(values: FieldValues, field: schema.Field) -> NDArray[Any]:
    """Returns a column's values as one array, if they have one shape."""
    if not values.count:
        return indexing.empty_array(field.shape, field.leaf)
    rows = values.by_keys[()]
    if isinstance(rows, np.ndarray):
        return rows
    if field.shape and len({each.array.shape for each in padding.arrays_in(rows)}) > 1:
        raise ValueError("The column's values differ in shape. Use list(column), or collate.")
    return np.array(rows, numpy_dtype(field.leaf))


def _both(unpadded: NDArray[Any] | None, real_steps: NDArray[Any], axis: int) -> NDArray[Any]:
    """Returns a field's one mask, from that of its padding and that of its windows' steps."""
    if unpadded is None:
        return real_steps
    in_time = np.expand_dims(real_steps, tuple(range(1, 1 + axis)))
    rank = max(unpadded.ndim, in_time.ndim)
    first, second = (np.expand_dims(m, tuple(range(m.ndim, rank))) for m in (unpadded, in_time))
    return np.asarray(first & second)


def _columns(
    values: Sequence[Any], keys: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Values]]:
    """Yields each field's keys, and its value in every example."""
    if not any(issubclass(kind, Mapping) for kind in set(map(type, values))):
        yield keys, list(values)
        return
    for value in values:
        if not isinstance(value, Mapping) or value.keys() != values[0].keys():
            raise DataError(f"{'/'.join(keys) or 'batch'}: the examples have different fields.")
    for key in values[0]:
        yield from _columns([value[key] for value in values], (*keys, key))


def _fixed_sizes(pad_to: PadTo, paths: Sequence[str]) -> dict[str, padding.Sizes]:
    """Returns what `pad_to` asks of each field. The longest path that leads to one counts."""
    if pad_to is None:
        return {}
    if not isinstance(pad_to, Mapping):
        return dict.fromkeys(paths, padding.Sizes(_sizes(pad_to)))
    fixed = {}
    for name in sorted(pad_to, key=str):
        inside = [path for path in paths if path == name or path.startswith(f"{name}/")]
        if not inside:
            raise UsageError(f"pad_to: no field {name}. {suggestion(str(name), paths)}")
        for path in inside:
            fixed[path] = padding.Sizes(_sizes(pad_to[name]), named=path == name)
    return fixed


def _sizes(given: int | Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(given) if isinstance(given, Sequence) else (given,)
    if not all(isinstance(size, numbers.Integral) and size >= 0 for size in sizes):
        raise UsageError(f"pad_to: found {given!r:.60}, expected whole numbers of 0 or more.")
    return sizes


def _is_text(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_text, value))
    return isinstance(value, str | bytes) or np.asarray(value).dtype.kind in "OSU"


def _as_lists(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if not isinstance(value, list):
        return value
    is_flat = set(map(type, value)) <= {str, bytes}
    return list(value) if is_flat else [_as_lists(item) for item in value]


def _as_tensor(array: NDArray[Any]) -> Any:
    try:
        torch = importlib.import_module("torch")
    except ImportError as error:
        raise UsageError(
            "Tensors need `pip install torch`. For arrays, pass numpy=True."
        ) from error
    if array.dtype.kind == "u" and array.itemsize > 1:
        fits = array.itemsize < 8 or int(array.max(initial=0)) < 2**63
        if fits:
            array = array.astype(_TORCH_DTYPES[array.dtype.name])
    return torch.from_numpy(array)
