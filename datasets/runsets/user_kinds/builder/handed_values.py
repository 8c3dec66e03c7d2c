"""What `_split_generators` hands the generator beside the path, such as a table of labels.

It may be computed from all the runs, so it is a part of each run's identity.
"""

import os
import re
from collections.abc import Iterable, Mapping, MappingView
from typing import Any, NamedTuple

import tensorflow_datasets as tfds

from runsets import digests
from runsets.edits.code.identity import identify
from runsets.user_kinds.builder import used_names

# Of the temporary folder that `_split_generators` may unpack into. It has a new name each time.
SCRATCH_PREFIX = "runsets-splits-"
_SCRATCH = re.compile(rf"{SCRATCH_PREFIX}\w+")
# These hold temporary folders too, and nothing that was made from the runs.
_OF_TFDS = (tfds.core.DatasetBuilder, tfds.core.DatasetInfo, tfds.download.DownloadManager)


class Mark(NamedTuple):
    """Tells whether an attribute is assigned or filled later, without reading its content."""

    value: object
    length: int


def marks(builder: Any) -> dict[str, Mark]:
    return {name: Mark(value, _length(value)) for name, value in vars(builder).items()}


def assigned(builder: Any, before: Mapping[str, Mark]) -> dict[str, object]:
    """Returns the attributes that were set since `before`, and that the generator might read."""
    used = used_names.of_generator(type(builder))
    return {
        name: now.value
        for name, now in sorted(marks(builder).items())
        if name in used and not _is_same(before.get(name), now)
    }


def digest(groups: Iterable[Mapping[str, object]]) -> str:
    """Returns one digest for several groups of named values; "" if there is no value."""
    handed = [each for each in groups if each]
    return digests.of_bytes(text(handed).encode()) if handed else ""


def _length(value: object) -> int:
    return len(value) if isinstance(value, list | dict | set) else 0


def _is_same(before: Mark | None, now: Mark) -> bool:
    return before is not None and before.value is now.value and before.length == now.length


def text(value: Any) -> str:
    """Returns a value in a form that is the same in every process and build."""
    if isinstance(value, str | os.PathLike):
        return _SCRATCH.sub("", ascii(os.fspath(value)))
    if value is None or isinstance(value, int | float):
        return ascii(value)
    if isinstance(value, dict):
        value = value.items()
    if isinstance(value, list | tuple | MappingView):
        items: Any = value
        return f"[{','.join(map(text, items))}]"
    # A function's code counts as the builder's, and a model is too large to read.
    if callable(value) or isinstance(value, _OF_TFDS):
        return type(value).__name__
    return identify(value).digest
