"""What `_split_generators` hands the generator beside the path, such as a table of labels.

It may be computed from all the runs, so it is a part of each run's identity.
"""

import inspect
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
    """Tells whether an attribute is assigned or filled later.

    Attributes:
      content: Its `text` if `_split_generators` names it, and else only its length.
    """

    value: object
    content: str | int


def marks(builder: Any) -> dict[str, Mark]:
    """Returns a mark for each attribute that the generator might read."""
    used = used_names.of_generator(type(builder))
    touched = used_names.of_split_generators(type(builder))
    return {
        name: Mark(value, text(value) if name in touched else _length(value))
        for name, value in sorted(vars(builder).items())
        if name in used
    }


def assigned(builder: Any, before: Mapping[str, Mark]) -> dict[str, object]:
    """Returns the attributes that the generator might read, if they changed since `before`.

    A class's own tables always count, since an earlier builder may have filled them.
    """
    cls = type(builder)
    shared = used_names.of_generator(cls) & used_names.of_split_generators(cls)
    of_class = {name: inspect.getattr_static(cls, name, None) for name in sorted(shared)}
    tables = {name: each for name, each in of_class.items() if isinstance(each, list | dict | set)}
    now = marks(builder).items()
    return tables | {name: mark.value for name, mark in now if not _is_same(before.get(name), mark)}


def digest(groups: Iterable[Mapping[str, object]]) -> str:
    """Returns one digest for several groups of named values; "" if there is no value."""
    handed = [each for each in groups if each]
    return digests.of_bytes(text(handed).encode()) if handed else ""


def _length(value: object) -> int:
    return len(value) if isinstance(value, list | dict | set) else 0


def _is_same(before: Mark | None, now: Mark) -> bool:
    return before is not None and before.value is now.value and before.content == now.content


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
