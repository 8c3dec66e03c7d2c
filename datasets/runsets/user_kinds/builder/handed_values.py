"""What `_split_generators` hands the generator beside the path, such as a table of labels.

It may be computed from all the runs, so it is a part of each run's identity.
"""

import inspect
import os
import random
import re
from collections.abc import Callable, Iterable, Mapping, MappingView
from typing import Any, NamedTuple

import numpy as np
import tensorflow_datasets as tfds

from runsets import digests
from runsets.edits.code.identity import identify
from runsets.user_kinds.builder import used_names
from runsets.user_kinds.builder.path_lists import is_list

# Of the temporary folder that `_split_generators` may unpack into. It has a new name each time.
SCRATCH_PREFIX = "runsets-splits-"
_SCRATCH = re.compile(rf"{SCRATCH_PREFIX}\w+")
# These hold temporary folders too, and nothing that was made from the runs.
_OF_TFDS = (tfds.core.DatasetBuilder, tfds.core.DatasetInfo, tfds.download.DownloadManager)
_CHANCE = (random.Random, np.random.Generator, np.random.RandomState)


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
    found = {}
    for name, value in sorted(vars(builder).items()):
        if name in used:
            is_read = name in touched and _may_be_filled(value)
            found[name] = Mark(value, text(value) if is_read else _length(value))
    return found


def assigned(builder: Any, before: Mapping[str, Mark]) -> dict[str, object]:
    """Returns the attributes that the generator might read, if they changed since `before`.

    A class's own tables always count, since an earlier builder may have filled them.
    """
    now = marks(builder).items()
    changed = {name: mark.value for name, mark in now if not _is_same(before.get(name), mark)}
    return _class_tables(type(builder)) | changed


def has_tables(builder: Any) -> bool:
    """Returns whether the generator might read a list, dict or the like from the builder."""
    used = used_names.of_generator(type(builder))
    return any(is_list(value) for name, value in vars(builder).items() if name in used)


def class_restorer(cls: type) -> Callable[[], None]:
    """Returns a function that gives a class's own tables the items that they have now."""
    tables = [(table, table.copy()) for table in _class_tables(cls).values()]

    def restore() -> None:
        for table, items in tables:
            table.clear()
            (table.extend if isinstance(table, list) else table.update)(items)

    return restore


def digest(groups: Iterable[Mapping[str, object]]) -> str:
    """Returns one digest for several groups of named values; "" if there is no value."""
    handed = [each for each in groups if each]
    return digests.of_bytes(text(handed).encode()) if handed else ""


def _class_tables(cls: type) -> dict[str, Any]:
    shared = used_names.of_generator(cls) & used_names.of_split_generators(cls)
    found = {name: inspect.getattr_static(cls, name, None) for name in sorted(shared)}
    return {name: each for name, each in found.items() if isinstance(each, list | dict | set)}


def _may_be_filled(value: object) -> bool:
    """Random generators and progress bars change with every use, and hold no table."""
    return not isinstance(value, _CHANCE) and not type(value).__module__.startswith("tqdm")


def _length(value: object) -> int:
    return len(value) if isinstance(value, list | dict | set) else 0


def _is_same(before: Mark | None, now: Mark) -> bool:
    return before is not None and before.value is now.value and before.content == now.content


def text(value: Any) -> str:
    """Returns a value in a form that is the same in every process and build."""
    try:
        return _text(value)
    except RecursionError:  # It holds itself.
        return identify(value).digest


def _text(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return _SCRATCH.sub("", ascii(os.fspath(value)))
    if value is None or isinstance(value, int | float):
        return ascii(value)
    if isinstance(value, np.integer | np.floating | np.bool_):
        return f"{value.dtype.char}{value.item()!r}"
    if isinstance(value, dict):
        value = value.items()
    if isinstance(value, list | tuple | MappingView):
        items: Any = value
        return f"[{','.join(map(_text, items))}]"
    # A function's code counts as the builder's, and a model is too large to read.
    if callable(value) or isinstance(value, _OF_TFDS):
        return type(value).__name__
    return identify(value).digest
