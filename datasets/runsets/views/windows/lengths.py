"""How many steps each example has."""

from collections.abc import Mapping

import numpy as np

from runsets.errors import DataError
from runsets.views.examples import Examples, Part
from runsets.views.selections import Positions

_EXAMPLES_AT_ONCE = 4096
_REMEDY = (
    "`select` the fields that share a timeline, or give `time_axes={PATH: None}` for one that is "
    "to be kept whole."
)


def of_examples(examples: Examples, axes: list[dict[str, int]]) -> int | Positions:
    """Returns the steps of each example, or one number if the features fix it.

    `axes` gives each part's time axes by stored path. Records are read only if it is not fixed.
    """
    declared = [_declared(part, each) for part, each in zip(examples.parts, axes, strict=True)]
    if all(len(known) == len(each) for known, each in zip(declared, axes, strict=True)):
        fixed = {_shared(known) for known in declared}
        if len(fixed) == 1:
            return fixed.pop()
    lengths = np.empty(len(examples.selection), np.int64)
    for group in examples.groups(np.arange(len(lengths))):
        number = examples.parts.index(group.part)
        distinct, inverse = np.unique(group.positions, return_inverse=True)
        lengths[group.where] = _measured(group.part, axes[number], distinct)[inverse]
    return lengths


def _declared(part: Part, axes: Mapping[str, int]) -> dict[str, int]:
    sizes = {path: part.projector.fields[path].shape[axis] for path, axis in axes.items()}
    return {path: size for path, size in sizes.items() if size is not None}


def _measured(part: Part, axes: Mapping[str, int], positions: Positions) -> Positions:
    declared = _declared(part, axes)
    unknown = {path: axis for path, axis in axes.items() if path not in declared}
    lengths = []
    for start in range(0, len(positions), _EXAMPLES_AT_ONCE):
        lengths += part.root.table.each_record(
            positions[start : start + _EXAMPLES_AT_ONCE],
            lambda record, _: _shared(declared | part.projector.lengths(record, unknown)),
            whole=False,
        )
    return np.array(lengths, np.int64)


def _shared(lengths: Mapping[str, int]) -> int:
    """Returns the steps that all these fields have. Some may have one more, as observations do."""
    if not lengths:
        return 0
    shortest = min(lengths, key=lengths.__getitem__)
    longest = max(lengths, key=lengths.__getitem__)
    if lengths[longest] > lengths[shortest] + 1:
        raise DataError(
            f"found {lengths[longest]} steps in {longest}, but {lengths[shortest]} in {shortest}. "
            + _REMEDY
        )
    return lengths[shortest]
