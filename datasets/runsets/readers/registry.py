"""The known kinds: those built in, those registered in code, and packages' entry points."""

import dataclasses
import importlib
import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

from runsets.errors import UsageError, suggestion
from runsets.readers.reader import Reader

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "runsets.readers"

# In the order of detection. A module is imported only when its kind is needed.
_BUILT_IN = {
    "kubric": "kubric.reader:KubricReader",
    **{f"movi_{x}": f"kubric.movi:Movi{x.upper()}" for x in "abcdef"},
    "klevr": "klevr.reader:KlevrReader",
    "l5kit": "l5kit.reader:L5kitReader",
    "lerobot": "lerobot.reader:LerobotReader",
    "tfds": "tfds.reader:TfdsReader",
    "womd": "womd.reader:WomdReader",
    "hdf5": "hdf5.reader:Hdf5Reader",
    "files": "files.reader:FilesReader",
}
# It finds runs in almost any folder, so it comes after users' readers too.
LAST = "files"
_registered: dict[str, type[Reader]] = {}
_R = TypeVar("_R", bound=type[Reader])


def register_reader(cls: _R) -> _R:
    """Makes a reader's kind known in this process, and returns the class.

    Example:
      runsets.register_reader(SonarReader)  # Or as a decorator of the class.
      runsets.build("dives", kind="sonar")

    Args:
      cls: A subclass of `Reader`. Its `kind` must not be a built-in one.
    """
    check(cls)
    _registered[cls.kind] = cls
    return cls


def reader_class(kind: str) -> type[Reader]:
    """Returns the reader of a kind."""
    if kind in _BUILT_IN:
        module, name = _BUILT_IN[kind].split(":")
        cls: type[Reader] = getattr(importlib.import_module(f"runsets.readers.{module}"), name)
        return cls
    if kind not in _registered:
        installed = _entry_points()
        if kind not in installed:
            known = {*_BUILT_IN, *_registered, *installed}
            raise UsageError(
                f"Unknown kind {kind!r}. {suggestion(kind, known)} "
                "A reader of your own must be registered, or its package installed."
            )
        _load(installed[kind])
    return _registered[kind]


def detectable() -> Iterator[type[Reader]]:
    """Yields the readers to try on a source of unknown kind, importing each when reached."""
    earlier = (kind for kind in kinds() if kind != LAST)
    classes = map(reader_class, itertools.chain(earlier, [LAST]))
    return (cls for cls in classes if cls.detected)


def is_last(cls: type[Reader]) -> bool:
    return cls.kind == LAST and is_built_in(cls)


def builder_name(cls: type[Reader]) -> str:
    """Returns the TFDS name under which a kind's runs are cached."""
    return cls.builder or f"{cls.kind}_run"


def kinds() -> Iterator[str]:
    """Yields the name of every known kind, the built-in ones first."""
    yield from _BUILT_IN
    yield from sorted({*_registered, *_entry_points()} - _BUILT_IN.keys())


def is_built_in(cls: type[Reader]) -> bool:
    return cls.kind in _BUILT_IN


def check(cls: object) -> None:
    """Raises UsageError unless this is a reader that can be a kind."""
    if not (isinstance(cls, type) and issubclass(cls, Reader)):
        raise UsageError(f"Found {cls!r}, expected a subclass of runsets.Reader.")
    kind = getattr(cls, "kind", "")
    for attribute, name in (("kind", kind), ("builder", cls.builder or kind)):
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise UsageError(
                f"{cls.__name__}.{attribute}: found {name!r}, expected a name like my_logs."
            )
    if kind in _BUILT_IN:
        raise UsageError(f"The kind {kind} is built in. Give {cls.__name__} another.")
    for field in dataclasses.fields(cast(Any, cls)):
        if field.default is dataclasses.MISSING:
            raise UsageError(f"{cls.__name__}.{field.name} is an option, so it needs a default.")


def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib import metadata

    return {entry.name: entry for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)}


def _load(entry: "EntryPoint") -> None:
    try:
        cls = entry.load()
        check(cls)
    except Exception as error:  # Importing another's package can raise anything.
        raise UsageError(
            f"The reader {entry.name} = {entry.value} cannot be loaded: {error}"
        ) from error
    if cls.kind != entry.name:
        raise UsageError(
            f"The entry point of {entry.value}: found the name {entry.name}, "
            f"expected the reader's kind, {cls.kind}."
        )
    _registered[cls.kind] = cls
