"""Features from one example at a time: guess each, widen the guesses to hold all, then settle.

What Python leaves open (the type of `[]`, whether `0` stands for a float) is noted in the
feature's description, so that a later example or a later run can decide it.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from runsets import schema
from runsets.codecs.decoding import BINARY
from runsets.codecs.encoding import naming_the_example
from runsets.errors import DataError, UsageError
from runsets.features import features_json

_EMPTY = "The lists were all empty, so this type is a guess."
_INTEGERS = "Python integers."
_ENCODINGS = ("none", "bytes", "zlib")


def infer(examples: Iterable[tuple[str | int, Any]]) -> schema.Features:
    """Returns features that hold all of these keyed examples exactly; none for no examples."""
    features: Any = {}
    for key, example in examples:
        with naming_the_example(key):
            if not isinstance(example, Mapping):
                raise DataError(f"found {example!r:.60}, expected a dict of values")
            features = widen(features, guess(example)) if features else guess(example)
    if empty := undecided(features):
        raise DataError(f"{empty[0]}: every list is empty, so declare it in `features`.")
    return dict(settle(features))


def guess(value: Any, path: str = "", *, open_arrays: bool = False) -> schema.Feature:
    """Returns the feature of one value.

    A list's length is left unknown, and with `open_arrays` so is an array's first axis.
    """
    if isinstance(value, Mapping):
        if not value:
            raise DataError(f"{path or 'example'}: found an empty dict, expected a field in it")
        return {
            key: guess(child, child_path(path, key), open_arrays=open_arrays)
            for key, child in value.items()
        }
    feature = _of_list(value, path) if isinstance(value, list | tuple) else _of_array(value, path)
    opened = open_arrays or isinstance(value, list | tuple)
    return _opened(feature) if opened else feature


def widen(a: schema.Feature, b: schema.Feature, path: str = "") -> schema.Feature:
    """Returns a feature that holds the values of both exactly. `b` is the newcomer."""
    if a is b or _note(b) == _EMPTY:
        return a
    if _note(a) == _EMPTY:
        return b
    if isinstance(a, Mapping) or isinstance(b, Mapping):
        return _widen_dicts(a, b, path)
    if isinstance(a, schema.Sequence) or isinstance(b, schema.Sequence):
        return _widen_sequences(a, b, path)
    if a == b and _note(a) == _note(b):
        return a
    return _widen_leaves(a, b, path)


def settle(feature: Any, *, in_sequence: bool = False) -> Any:
    """Returns widened guesses in the forms that are best stored, and that tf.data can read."""
    if isinstance(feature, Mapping):
        children = {key: settle(each, in_sequence=in_sequence) for key, each in feature.items()}
        return feature if all(children[key] is feature[key] for key in feature) else children
    if isinstance(feature, schema.Sequence):
        inner = settle(feature.feature, in_sequence=True)
        if inner is feature.feature:
            return feature
        return schema.Sequence(inner, None, feature.dataset)
    note = _note(feature)
    guessed = isinstance(feature, schema.Tensor) and (note or not feature.stock)
    if not guessed or feature.encoding != "none" or not feature.shape:
        return feature
    if in_sequence and feature.shape[0] is None and None not in feature.shape[1:]:
        return schema.Sequence(_tensor(feature.shape[1:], feature.dtype, note))  # Ragged rows.
    raw = len(feature.shape) > 1 and feature.dtype not in ("string", "uint32")
    return _tensor(feature.shape, feature.dtype, note, "bytes") if raw else feature


def undecided(features: schema.Features) -> list[str]:
    """Returns the paths of the fields that held only empty lists."""
    return [path for path, field in schema.fields(features).items() if _note(field.leaf) == _EMPTY]


def child_path(path: str, key: object) -> str:
    if not isinstance(key, str) or not key:
        raise DataError(f"{path or 'example'}: found the key {key!r}, expected a name")
    return f"{path}/{key}" if path else key


def _of_list(items: list[Any] | tuple[Any, ...], path: str) -> schema.Feature:
    if not items:
        return schema.Sequence(_tensor((), "int64", _EMPTY))
    samples = {type(item): item for item in items}
    plain = samples.keys() <= {bool, int, float, str, bytes}
    guesses = (
        _of_list(item, path) if isinstance(item, list | tuple) else guess(item, path)
        for item in (samples.values() if plain else items)
    )
    item = functools.reduce(lambda a, b: widen(a, b, path), guesses)
    if isinstance(item, schema.Tensor) and item.dtype != "string" and None not in item.shape:
        return _tensor((len(items), *item.shape), item.dtype, _note(item))
    return schema.Sequence(item)


def _of_array(value: Any, path: str) -> schema.Feature:
    if isinstance(value, str):
        return schema.Text()
    if type(value) is int:
        return _tensor((), "int64", _INTEGERS)
    if isinstance(value, np.ma.MaskedArray):
        raise DataError(f"{path}: found a masked array. Store its data and its mask as two fields")
    array = np.asarray(value)
    if array.dtype.kind in "OS":
        kinds = {isinstance(x, bytes) if isinstance(x, str | bytes) else None for x in array.flat}
        if None in kinds or len(kinds) > 1:
            raise DataError(f"{path}: found {value!r:.60}, expected numbers, text or bytes")
        return _tensor(array.shape, "string", BINARY if any(kinds) else "")
    try:
        return _tensor(array.shape, schema.dtype_name(array.dtype), "")
    except UsageError as error:
        raise DataError(f"{path}: {error}") from error


def _opened(feature: schema.Feature) -> schema.Feature:
    if isinstance(feature, schema.Tensor) and feature.shape and feature.shape[0] is not None:
        return _tensor((None, *feature.shape[1:]), feature.dtype, _note(feature), feature.encoding)
    return feature


def _widen_dicts(a: schema.Feature, b: schema.Feature, path: str) -> schema.Feature:
    left, right = _as_dict(a), _as_dict(b)
    if left is None or right is None:
        raise _mismatch(a, b, path)
    if odd := left.keys() ^ right.keys():
        raise DataError(f"{child_path(path, min(odd))}: present in only some examples")
    children = {key: widen(left[key], right[key], child_path(path, key)) for key in left}
    return a if left is a and all(children[key] is left[key] for key in left) else children


def _as_dict(feature: schema.Feature) -> schema.Features | None:
    if isinstance(feature, schema.Sequence) and (inner := _as_dict(feature.feature)):
        return {key: schema.Sequence(child, feature.length) for key, child in inner.items()}
    return feature if isinstance(feature, Mapping) else None


def _widen_sequences(a: Any, b: Any, path: str) -> schema.Feature:
    items = []
    for one, other in ((a, b), (b, a)):
        if isinstance(one, schema.Sequence):
            items.append(one.feature)
        elif not one.shape:
            raise _mismatch(a, b, path)
        elif _note(other.feature) == _EMPTY and isinstance(one, schema.Tensor):
            return _opened(one)
        else:
            items.append(_tensor(one.shape[1:], one.dtype, _note(one)))
    item = widen(items[0], items[1], path)
    length = (
        getattr(a, "length", None) if getattr(a, "length", 0) == getattr(b, "length", -1) else None
    )
    if isinstance(a, schema.Sequence) and item is a.feature and length == a.length:
        return a
    return schema.Sequence(item, length, getattr(a, "dataset", False))


def _widen_leaves(a: schema.Leaf, b: schema.Leaf, path: str) -> schema.Feature:
    notes, dtypes = {_note(a), _note(b)}, {a.dtype, b.dtype}
    as_floats = dtypes == {"int64", "float64"} and _INTEGERS in notes
    if len(a.shape) != len(b.shape) or (len(dtypes) > 1 and not as_floats):
        raise _mismatch(a, b, path)
    shape = tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
    if isinstance(a, schema.Image) and isinstance(b, schema.Image) and shape[-1]:
        return schema.Image(shape, a.dtype, a.format if a.format == b.format else "png")
    if BINARY in notes and len(notes) > 1:
        raise DataError(f"{path}: found both text and bytes, expected one of them")
    if schema.Text() in (a, b):
        return schema.Text()
    encodings = [
        "zlib" if isinstance(x, schema.Image) else getattr(x, "encoding", "none") for x in (a, b)
    ]
    note = notes.pop() if len(notes) == 1 else ""
    dtype = "float64" if as_floats else a.dtype
    return _tensor(shape, dtype, note, max(encodings, key=_ENCODINGS.index))


@functools.lru_cache(4096)
def _tensor(shape: schema.Shape, dtype: str, note: str, encoding: Any = "none") -> schema.Tensor:
    tensor = schema.Tensor(shape, dtype, encoding)
    if note:
        stored = features_json.to_json({"x": tensor})["features"]["featuresDict"]["features"]["x"]
        vars(tensor)["stock"] = {**stored, "description": note}
    return tensor


def _note(feature: schema.Feature) -> str:
    stock = feature.stock if isinstance(feature, schema.Tensor) else None
    note = (stock or {}).get("description", "")
    return note if note in (_EMPTY, _INTEGERS, BINARY) else ""


def _mismatch(a: schema.Feature, b: schema.Feature, path: str) -> DataError:
    found, expected = ("a dict" if _as_dict(x) else schema.fields(x)[""].describe() for x in (b, a))
    return DataError(f"{path}: found {found}, expected {expected} as before")
