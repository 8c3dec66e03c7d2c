"""Features from one example at a time: guess each, widen the guesses to hold all, then settle.

What Python leaves open (the type of `[]`, whether `0` stands for a float) is kept as the
feature's `Note`, so that a later example or a later run can decide it.
"""

import enum
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import overload

import numpy as np

from runsets import schema
from runsets.codecs.arrays import Array
from runsets.codecs.encoding import naming_the_example
from runsets.codecs.leaves.registry import codec_for
from runsets.codecs.notes import Note, note_of
from runsets.errors import DataError, UsageError
from runsets.features import features_json

# From the least compact to the most.
_ENCODINGS = ("none", "bytes", "zlib")
_PLAIN_TYPES = frozenset([bool, int, float, str, bytes])


class _Inside(enum.Enum):
    """What a feature lies in."""

    NOTHING = enum.auto()
    SEQUENCE = enum.auto()
    DATASET = enum.auto()


def infer(examples: Iterable[tuple[str | int, object]]) -> schema.Features:
    """Returns features that hold all of these keyed examples exactly; none for no examples."""
    features: schema.Features = {}
    for key, example in examples:
        with naming_the_example(key):
            if not isinstance(example, Mapping):
                raise DataError(f"found {example!r:.60}, expected a dict of values")
            guessed = _guess_dict(example, "", open_arrays=False)
            features = _widen_dicts(features, guessed, "") if features else guessed
    check_decided(features)
    return dict(settle(features))


def guess(value: object, path: str = "", *, open_arrays: bool = False) -> schema.Feature:
    """Returns the feature of one value.

    A list's length is left unknown, and with `open_arrays` so is an array's first axis.
    """
    if isinstance(value, Mapping):
        return _guess_dict(value, path, open_arrays=open_arrays)
    if isinstance(value, list | tuple):
        return _opened(_guess_list(value, path))
    feature = _guess_array(value, path)
    return _opened(feature) if open_arrays else feature


@overload
def widen(old: schema.Features, new: schema.Features, path: str = "") -> schema.Features: ...
@overload
def widen(old: schema.Feature, new: schema.Feature, path: str = "") -> schema.Feature: ...
def widen(old: schema.Feature, new: schema.Feature, path: str = "") -> schema.Feature:
    """Returns a feature that holds the values of both exactly: `old` itself, if that does."""
    if old is new:
        return old
    old_note, new_note = note_of(old), note_of(new)
    if new_note is Note.ALWAYS_EMPTY:
        return old
    if old_note is Note.ALWAYS_EMPTY:
        return new
    if isinstance(old, Mapping) or isinstance(new, Mapping):
        return _widen_dicts(old, new, path)
    if isinstance(old, schema.Sequence) or isinstance(new, schema.Sequence):
        return _widen_sequences(old, new, path)
    if old == new and old_note is new_note:
        return old
    return _widen_leaves(old, new, path)


@overload
def settle(feature: schema.Features) -> schema.Features: ...
@overload
def settle(feature: schema.Feature) -> schema.Feature: ...
def settle(feature: schema.Feature) -> schema.Feature:
    """Returns widened guesses in the forms that are best stored, and that tf.data can read."""
    return _settle(feature, _Inside.NOTHING)


def item_of(feature: schema.Feature) -> schema.Feature:
    """Returns the feature of one item along a value's first axis."""
    if isinstance(feature, Mapping):
        return {key: item_of(child) for key, child in feature.items()}
    if isinstance(feature, schema.Sequence):
        return feature.feature
    if feature.dtype == "string" and len(feature.shape) == 1 and note_of(feature) is Note.NONE:
        return schema.Text()
    return _tensor(feature.shape[1:], feature.dtype, note_of(feature))


def check_decided(features: schema.Features) -> None:
    """Raises DataError for a field that held only empty lists."""
    for path, field in schema.fields(features).items():
        if note_of(field.leaf) is Note.ALWAYS_EMPTY:
            raise DataError(f"{path}: every list is empty, so declare it in `features`.")


def child_path(path: str, key: object) -> str:
    if not isinstance(key, str) or not key:
        raise DataError(f"{path or 'example'}: found the key {key!r}, expected a name")
    return f"{path}/{key}" if path else key


def _guess_dict(value: Mapping[str, object], path: str, *, open_arrays: bool) -> schema.Features:
    if not value:
        raise DataError(f"{path or 'example'}: found an empty dict, expected a field in it")
    return {
        key: guess(child, child_path(path, key), open_arrays=open_arrays)
        for key, child in value.items()
    }


def _guess_list(items: Sequence[object], path: str) -> schema.Feature:
    if not items:
        return schema.Sequence(_tensor((), "int64", Note.ALWAYS_EMPTY))
    one_of_each_type = {type(item): item for item in items}
    # A plain value's feature follows from its type alone.
    samples = one_of_each_type.values() if one_of_each_type.keys() <= _PLAIN_TYPES else items
    guesses = (
        _guess_list(item, path) if isinstance(item, list | tuple) else guess(item, path)
        for item in samples
    )
    item = functools.reduce(lambda old, new: widen(old, new, path), guesses)
    if isinstance(item, schema.Tensor) and item.dtype != "string" and None not in item.shape:
        return _tensor((len(items), *item.shape), item.dtype, note_of(item))
    return schema.Sequence(item)


def _guess_array(value: object, path: str) -> schema.Feature:
    if isinstance(value, str):
        return schema.Text()
    if type(value) is int:
        return _tensor((), "int64", Note.PYTHON_INTEGERS)
    if isinstance(value, np.ma.MaskedArray):
        raise DataError(f"{path}: found a masked array. Store its data and its mask as two fields")
    array: Array = np.asarray(value)
    if array.dtype.kind in "OS":
        if all(isinstance(item, str) for item in array.flat):
            return _tensor(array.shape, "string", Note.NONE)
        if all(isinstance(item, bytes) for item in array.flat):
            return _tensor(array.shape, "string", Note.BINARY)
        raise DataError(f"{path}: found {value!r:.60}, expected numbers, text or bytes")
    try:
        return _tensor(array.shape, schema.dtype_name(array.dtype), Note.NONE)
    except UsageError as error:
        raise DataError(f"{path}: {error}") from error


def _opened(feature: schema.Feature) -> schema.Feature:
    """Returns a Tensor with its first axis unknown, and any other feature as it is."""
    if not isinstance(feature, schema.Tensor) or not feature.shape or feature.shape[0] is None:
        return feature
    return _tensor((None, *feature.shape[1:]), feature.dtype, note_of(feature), feature.encoding)


def _widen_dicts(old: schema.Feature, new: schema.Feature, path: str) -> schema.Features:
    old_dict, new_dict = _as_dict(old), _as_dict(new)
    if old_dict is None or new_dict is None:
        raise _mismatch(old, new, path)
    unshared = old_dict.keys() ^ new_dict.keys()
    if unshared:
        raise DataError(f"{child_path(path, min(unshared))}: present in only some examples")
    children = {key: widen(old_dict[key], new_dict[key], child_path(path, key)) for key in old_dict}
    if all(children[key] is old_dict[key] for key in old_dict):
        return old_dict
    return children


def _as_dict(feature: schema.Feature) -> schema.Features | None:
    """Returns a dict as it is, a sequence of dicts as a dict of sequences, else None."""
    if isinstance(feature, Mapping):
        return feature
    if not isinstance(feature, schema.Sequence):
        return None
    inner = _as_dict(feature.feature)
    if not inner:
        return None
    return {key: schema.Sequence(child, feature.length) for key, child in inner.items()}


def _widen_sequences(
    old: schema.Leaf | schema.Sequence, new: schema.Leaf | schema.Sequence, path: str
) -> schema.Feature:
    """Widens two sequences, or a sequence and a leaf whose first axis then counts as one."""
    items = []
    for one, other in ((old, new), (new, old)):
        if isinstance(one, schema.Sequence):
            items.append(one.feature)
        elif not one.shape:
            raise _mismatch(old, new, path)
        elif isinstance(one, schema.Tensor) and _is_empty_list(other):
            return _opened(one)
        else:
            items.append(_tensor(one.shape[1:], one.dtype, note_of(one)))
    item = widen(items[0], items[1], path)
    if not isinstance(old, schema.Sequence):
        return schema.Sequence(item)
    same_length = isinstance(new, schema.Sequence) and new.length == old.length
    length = old.length if same_length else None
    if item is old.feature and length == old.length:
        return old
    return schema.Sequence(item, length, old.dataset)


def _is_empty_list(feature: schema.Feature) -> bool:
    return isinstance(feature, schema.Sequence) and note_of(feature.feature) is Note.ALWAYS_EMPTY


def _widen_leaves(old: schema.Leaf, new: schema.Leaf, path: str) -> schema.Feature:
    notes = {note_of(old), note_of(new)}
    as_floats = {old.dtype, new.dtype} == {"int64", "float64"} and Note.PYTHON_INTEGERS in notes
    if len(old.shape) != len(new.shape) or (old.dtype != new.dtype and not as_floats):
        raise _mismatch(old, new, path)
    if Note.BINARY in notes and len(notes) > 1:
        raise DataError(f"{path}: found both text and bytes, expected one of them")
    shape = tuple(a if a == b else None for a, b in zip(old.shape, new.shape, strict=True))
    old_codec, new_codec = codec_for(old), codec_for(new)
    leaf = old_codec.widened(new, shape) or new_codec.widened(old, shape)
    if leaf is not None:
        return leaf
    dtype = "float64" if as_floats else old.dtype
    note = notes.pop() if len(notes) == 1 else Note.NONE
    encoding = max(old_codec.tensor_encoding, new_codec.tensor_encoding, key=_ENCODINGS.index)
    return _tensor(shape, dtype, note, encoding)


def _settle(feature: schema.Feature, inside: _Inside) -> schema.Feature:
    if isinstance(feature, Mapping):
        children = {key: _settle(each, inside) for key, each in feature.items()}
        if all(children[key] is feature[key] for key in feature):
            return feature
        return children
    if isinstance(feature, schema.Sequence):
        in_dataset = feature.dataset or inside is _Inside.DATASET
        inner = _settle(feature.feature, _Inside.DATASET if in_dataset else _Inside.SEQUENCE)
        if inner is feature.feature:
            return feature
        return schema.Sequence(inner, None, feature.dataset)
    if isinstance(feature, schema.Tensor):
        return _settle_tensor(feature, inside)
    return feature


def _settle_tensor(tensor: schema.Tensor, inside: _Inside) -> schema.Feature:
    shape, note = tensor.shape, note_of(tensor)
    guessed = note is not Note.NONE or not tensor.stock
    if not guessed or tensor.encoding != "none" or not shape:
        return tensor
    if inside is not _Inside.NOTHING and shape[0] is None and None not in shape[1:]:
        return schema.Sequence(_tensor(shape[1:], tensor.dtype, note))  # Ragged rows.
    if inside is _Inside.DATASET:
        return tensor  # Trainers read its members as they are stored.
    if len(shape) > 1 and tensor.dtype not in ("string", "uint32"):
        return _tensor(shape, tensor.dtype, note, "bytes")
    return tensor


@functools.lru_cache(4096)
def _tensor(
    shape: schema.Shape, dtype: str, note: Note, encoding: schema.Encoding = "none"
) -> schema.Tensor:
    tensor = schema.Tensor(shape, dtype, encoding)
    if note is Note.NONE:
        return tensor
    return features_json.with_description(tensor, note.value)


def _mismatch(old: schema.Feature, new: schema.Feature, path: str) -> DataError:
    return DataError(f"{path}: found {_describe(new)}, expected {_describe(old)} as before")


def _describe(feature: schema.Feature) -> str:
    if _as_dict(feature):
        return "a dict"
    return schema.fields(feature)[""].describe()
