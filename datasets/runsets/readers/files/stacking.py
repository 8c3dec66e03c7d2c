"""A file for each frame, stacked. Large arrays are read again when they are needed."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from runsets.errors import DataError
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.files import target, values
from runsets.readers.files.target import Columns, Target

Load: TypeAlias = Callable[[Target], Columns]

# Arrays are held up to this total, the smallest first.
_HELD_BYTES = 2**26


def stacked(first: Target, names: Sequence[str], load: Load) -> Columns:
    """Returns each of the first file's arrays with the others' along a new first axis."""
    # What is static in one file has a row for each here.
    first = dataclasses.replace(first, static=set())
    sample = _columns(first, load)
    held = _held(first, sample, len(names))
    rows = {path: [sample[path].read_all()] for path in held}
    for name in names[1:] if held else ():
        file = dataclasses.replace(first, name=name)
        columns = _columns(file, load)
        _check_keys(file, columns, first, sample)
        for path in held:
            rows[path].append(columns[path].read_all())
    found: Columns = {}
    for path in sample:
        if path in held:
            more = values.of_arrays(first, path, rows.pop(path), names.__getitem__)
        else:
            # Where nothing is held, the files' keys have not been compared yet.
            only = path if held else None
            more = {path: _lazy(dataclasses.replace(first, only=only), names, load, sample, path)}
        target.add(found, more, first.name)
    return found


def _columns(file: Target, load: Load) -> dict[str, Column]:
    with file.blamed():
        found = load(file)
    for path, column in found.items():
        if not isinstance(column, Column) or column.ragged_dtype is not None:
            raise DataError(
                f"{file.name}: {path} has rows of varying length, in a file for a frame"
            )
    return {path: column for path, column in found.items() if isinstance(column, Column)}


def _held(first: Target, sample: dict[str, Column], count: int) -> list[str]:
    sizes = {path: math.prod(each.shape) * each.dtype.itemsize for path, each in sample.items()}
    held, total = [], 0
    for path in sorted(sizes, key=sizes.__getitem__):
        total += sizes[path] * count
        may_be_uneven = matches(path, first.options.vary) and len(sample[path].shape) < 3
        if total <= _HELD_BYTES or may_be_uneven:
            held.append(path)
    return held


def _check_keys(
    file: Target, found: dict[str, Column], first: Target, expected: dict[str, Column]
) -> None:
    odd = sorted(found.keys() ^ expected.keys())
    if odd:
        having, lacking = (file, first) if odd[0] in found else (first, file)
        raise DataError(
            f"{lacking.name}: found no {odd[0]}, expected it as in {having.name}. "
            f"{values.leaving_out(odd[0])}"
        )


def _lazy(
    first: Target, names: Sequence[str], load: Load, sample: dict[str, Column], path: str
) -> Column:
    shape, dtype = sample[path].shape, sample[path].dtype

    def fetch(start: int, stop: int) -> np.ndarray:
        rows = np.empty((stop - start, *shape), dtype)
        for row, name in enumerate(names[start:stop]):
            file = dataclasses.replace(first, name=name)
            columns = _columns(file, load)
            _check_keys(file, columns, first, {path: sample[path]} if first.only else sample)
            column = columns[path]
            if column.shape != shape:
                raise DataError(values.shape_fault(path, name, column.shape, shape))
            if column.dtype != dtype:
                raise DataError(f"{path}: found {column.dtype} in {name}, expected {dtype}")
            rows[row] = column.read_all()
        return rows

    return Column((len(names), *shape), dtype, fetch)
