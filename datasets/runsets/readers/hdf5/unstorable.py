"""What a group holds that cannot be stored, gathered so that one error names all of it."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from runsets.errors import DataError, abridged
from runsets.readers import advice

# From this many attributes of one name on, one pattern stands for them.
_ALIKE = 3
# MATLAB keeps the contents of every cell here.
_CELLS = "#refs#"


class UnstorableError(DataError):
    """One dataset, attribute or link is sound, but cannot be read or stored."""


class Fault(NamedTuple):
    """`path` is as the option `drop` names it."""

    path: str
    reason: str


def refuse(faults: Sequence[Fault], prefix: str) -> None:
    """Raises DataError if there are faults. Its remedy puts `prefix` before their paths."""
    if not faults:
        return
    by_reason: dict[str, list[str]] = {}
    for fault in faults:
        by_reason.setdefault(fault.reason, []).append(fault.path)
    lines = [f"{abridged(paths, 8)}: {reason}." for reason, paths in by_reason.items()]
    added = [advice.pattern_of(prefix) + pattern for pattern in _patterns(faults)]
    option = advice.adding_patterns("drop", *added)
    if len(faults) == 1:
        raise DataError(f"{lines[0]} `{option}` leaves it out.")
    listed = "".join(f"\n  {line}" for line in lines)
    raise DataError(f"{len(faults):,} items cannot be stored:{listed}\n`{option}` leaves them out.")


def _patterns(faults: Sequence[Fault]) -> list[str]:
    paths = [fault.path for fault in faults]
    alike = collections.Counter(map(_in_any_group, paths))
    patterns = []
    for path in paths:
        if path.startswith((f"{_CELLS}/", f"attributes/{_CELLS}/")):
            patterns.append(_CELLS)
        elif alike[_in_any_group(path)] >= _ALIKE:
            patterns.append(_in_any_group(path))
        else:
            patterns.append(advice.pattern_of(path))
    return list(dict.fromkeys(patterns))


def _in_any_group(path: str) -> str:
    """Returns the pattern of an attribute's namesakes; of anything else, its own."""
    top, *below = path.split("/")
    if top != "attributes" or len(below) < 2:
        return advice.pattern_of(path)
    return f"attributes/*/{advice.pattern_of(below[-1])}"
