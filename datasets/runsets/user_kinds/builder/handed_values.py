"""What `_split_generators` hands the generator beside the path, such as a table of labels.

It may be computed from all the runs, so it is a part of each run's identity.
"""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from runsets import digests
from runsets.user_kinds.builder import parameters

# Of the temporary folder that `_split_generators` may unpack into. It has a new name each time.
SCRATCH_PREFIX = "runsets-splits-"
_SCRATCH = re.compile(rf"{SCRATCH_PREFIX}\w+")


def attributes(builder: Any) -> dict[str, str]:
    """Returns the digest of each attribute of a builder that its generator might read."""
    names = parameters.names_after_splitting(type(builder))
    return {name: _digest(value) for name, value in vars(builder).items() if name in names}


def digest(arguments: Iterable[Mapping[str, Any]], assigned: Mapping[str, str]) -> str:
    """Returns one digest for the calls' other arguments and for `attributes`; "" without any."""
    handed = [each for each in [*arguments, assigned] if each]
    return _digest(handed) if handed else ""


def _digest(value: object) -> str:
    return digests.of_bytes(_text(value).encode())


def _text(value: Any) -> str:
    """Returns plain data in a form that is the same in every process, and else only its type."""
    if isinstance(value, str | os.PathLike):
        return _SCRATCH.sub("", ascii(os.fspath(value)))
    if value is None or isinstance(value, bytes | int | float | range):
        return ascii(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _text([getattr(value, each.name, None) for each in dataclasses.fields(value)])
    if isinstance(value, Mapping):
        value = value.items()
    if isinstance(value, Set):
        return f"{{{','.join(sorted(map(_text, value)))}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_text, value))}]"
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        content = array.tolist() if array.dtype.hasobject else digests.of_bytes(array.tobytes())
        return _text([array.dtype.str, array.shape, content])
    return type(value).__name__
