"""The `klevr` kind: Kubric's first layout, a folder of pickled frames."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from runsets import schema
from runsets.errors import DataError, abridged
from runsets.readers.reader import Contents, Reader
from runsets.readers.runs import Folder, Run

if TYPE_CHECKING:
    import numpy as np

_FRAME = re.compile(r"frame_([0-9]{4,6})\.pkl")
_METADATA = "metadata.pkl"
_SPELLINGS = {"RGBA": "rgba", "UV": "uv"}
_RESERVED = ("frame", "metadata", "origin")
_REMEDY = "Restore the file, or render the run again."


class KlevrReader(Reader):
    """One example for each `frame_0001.pkl`, with the arrays' own shapes and dtypes."""

    kind = "klevr"

    def time_axes(self, fields: Mapping[str, schema.Field]) -> dict[str, int] | None:
        is_one_frame = "frame" in fields and "rgba" in fields and len(fields["rgba"].shape) == 3
        return {} if is_one_frame else None

    def find(self, folder: Folder) -> Iterator[Run]:
        names = [name for name in folder.files if _FRAME.fullmatch(name)]
        if not names:
            return
        if _METADATA in folder.files:
            names.append(_METADATA)
        yield folder.run(files=names)

    def read(self, run: Run) -> Contents:
        frames = _frame_files(run)
        start = min(frames)
        layers = {name: _feature(array) for name, array in _frame(run, frames[start]).items()}
        features: dict[str, schema.Feature] = {**layers, "frame": schema.Tensor((), "int32")}
        shared = {}
        if _METADATA in run.files:
            features["metadata"] = schema.Text()
            shared["metadata"] = _metadata(run)

        def examples() -> Iterator[tuple[str, Mapping[str, object]]]:
            for number, name in frames.items():
                arrays = _frame(run, name)
                found = {key: _feature(array) for key, array in arrays.items()}
                differences = schema.differences(found, layers)
                if differences:
                    raise DataError(
                        f"{name} differs from {frames[start]}: {'; '.join(differences)}. {_REMEDY}"
                    )
                yield name.removesuffix(".pkl"), {**arrays, **shared, "frame": number}

        warnings = []
        if start > 1:
            warnings.append(f"The first frame is {frames[start]}; earlier ones may be missing.")
        return Contents(examples(), features, warnings)


def _frame_files(run: Run) -> dict[int, str]:
    frames: dict[int, str] = {}
    for name in run.files:
        match = _FRAME.fullmatch(name)
        if match is None:
            continue
        number = int(match[1])
        if number in frames:
            raise DataError(f"{name} and {frames[number]} are the same frame. Remove one of them.")
        frames[number] = name
    span = range(min(frames), max(frames) + 1)
    missing = [f"frame_{number:04}.pkl" for number in span if number not in frames]
    if missing:
        raise DataError(
            f"{abridged(missing, 3)}: missing. Found {len(frames)} frames, expected {len(span)}. "
            f"{_REMEDY}"
        )
    return {number: frames[number] for number in span}


def _load(run: Run, name: str) -> object:
    from runsets.readers import unpickling

    try:
        return unpickling.load(run.read(name), name)
    except DataError as error:
        raise DataError(f"{str(error).rstrip('.')}. {_REMEDY}") from error


def _frame(run: Run, name: str) -> dict[str, "np.ndarray"]:
    content = _load(run, name)
    if not isinstance(content, dict) or not content:
        raise DataError(f"{name}: found {content!r:.60}, expected a dict of arrays. {_REMEDY}")
    arrays: dict[str, np.ndarray] = {}
    for key, array in content.items():
        layer = _SPELLINGS.get(key, key)
        if not isinstance(layer, str) or "/" in layer or layer in (*_RESERVED, *arrays, ""):
            raise DataError(f"{name}: found the key {key!r:.60}, which cannot name a layer.")
        if not hasattr(array, "dtype") or array.dtype.name not in schema.DTYPES:
            raise DataError(
                f"{name}: {key}: found {array!r:.60}, expected an array of numbers. {_REMEDY}"
            )
        arrays[layer] = array.astype(array.dtype.name, copy=False)
    return arrays


def _feature(array: "np.ndarray") -> schema.Leaf:
    if array.dtype == "uint8" and array.size and array.shape[2:] in ((1,), (3,), (4,)):
        return schema.Image(array.shape, "uint8")
    return schema.Tensor(array.shape, array.dtype, "zlib" if array.ndim > 1 else "none")


def _metadata(run: Run) -> str:
    from runsets.readers.kubric.conversion import own_keys

    return own_keys.dumps(_as_json(_load(run, _METADATA)))


def _as_json(value: Any) -> object:
    """Returns a value as JSON holds it: arrays, tuples and sets as lists, keys as text."""
    if hasattr(value, "tolist"):
        if value.dtype.name in ("float128", "complex256"):
            raise DataError(f"{_METADATA}: found {value.dtype} numbers, which JSON would round.")
        value = value.tolist()
    if isinstance(value, dict):
        keys = [key if isinstance(key, str) else json.dumps(_as_json(key)) for key in value]
        if len(set(keys)) < len(keys):
            raise DataError(f"{_METADATA}: found keys that are equal as text: {abridged(keys)}.")
        return dict(zip(keys, map(_as_json, value.values()), strict=True))
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, set):
        return sorted(map(_as_json, value), key=json.dumps)
    if isinstance(value, complex):
        return [value.real, value.imag]
    return value.decode("latin1") if isinstance(value, bytes) else value
