"""What code draws on besides the values that it names: packages, binaries, files and lookups."""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import io
import os
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from runsets.edits.code import bytecode, inputs, places
from runsets.errors import UsageError
from runsets.views.view import View

_ENVIRONMENT_NAMES = frozenset(["environ", "getenv"])
_PROBES = frozenset(["exists", "lexists", "is_file", "isfile"])
_READING_NAMES = ("open", "load", "read", "imread", "fromfile", "genfromtxt")
_SEARCHERS = (importlib.import_module, importlib.__import__, __import__, eval, exec, globals)

# A process cannot load a binary again, so each must stay as it was when first seen.
_binaries: dict[str, str] = {}


class Surroundings:
    """Collects them during a walk through the code.

    Attributes:
      values: To be identified along with the code.
      packages: The version of each installed package that is used, by name.
      unseen: The means by which the code reaches what a walk cannot follow.
      snapshots: The folders of the views that it holds.
      caches: Its functions that are wrapped by `functools.cache`.
      may_read_files: Whether it calls anything that is named like a reader of files.
    """

    def __init__(self) -> None:
        self.values: list[object] = []
        self.packages: dict[str, str] = {}
        self.unseen: list[str] = []
        self.snapshots: list[str] = []
        self.caches: list[Any] = []
        self.may_read_files = False
        self._places: set[str] = set()
        self._names: set[str] = set()
        self._texts: set[str] = set()
        self._lacks_a_module = False

    def note_place(self, path: str | None) -> None:
        """Notes a file that code comes from."""
        if not path or path in self._places:
            return
        self._places.add(path)
        package = places.package_of(path)
        if package:
            self.packages[package.name] = package.version
        elif path.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)) and places.is_own(path):
            self.values.append(_binary_digest(path))

    def note_object(self, value: Any) -> None:
        """Notes what an object's pickled state would not tell."""
        if isinstance(value, View):
            self.snapshots += [part.snapshot.path for part in value._examples.parts]
        elif isinstance(value, io.IOBase):
            self._note_file(value)
        elif callable(value):
            self.note_place(places.of_module(sys.modules.get(getattr(value, "__module__", ""))))
            is_cached = hasattr(type(value), "cache_clear")
            if is_cached and places.is_own(places.of_module(sys.modules.get(value.__module__))):
                self.caches.append(value)

    def note_function(self, scan: bytecode.Scan, used: Mapping[str, object]) -> None:
        """Notes what one of the user's functions looks up. `used` has its values by name."""
        self.unseen += [name for name in scan.searches() if name not in used]
        for name, value in used.items():
            is_searcher = any(value is each for each in _SEARCHERS)
            if value is sys.modules or (is_searcher and name != "import_module"):
                self.unseen.append(name)
        for module in filter(None, scan.imports_by_call()):
            if list(self.own_modules([bytecode.Import(module, None)], None)):
                self.values.append(sys.modules[module])
        self._names.update(scan.names)
        self._texts.update(
            each for each in [*scan.constants(), *used.values()] if type(each) is str
        )
        self.may_read_files |= any(name.startswith(_READING_NAMES) for name in scan.names)

    def note_whole(self) -> None:
        """Notes what one function may do on behalf of another, once all have been seen."""
        if self._names & _ENVIRONMENT_NAMES:
            named = sorted(self._texts & os.environ.keys())
            self.values += [(name, os.environ[name]) for name in named]
        if self._lacks_a_module and {"sys", "path"} <= self._names:
            self.unseen.append("sys.path")

    @property
    def probes(self) -> list[str]:
        """The calls by which it may ask whether a file is there, which Python does not report."""
        return [f"{name}()" for name in sorted(self._names & _PROBES) if self.may_read_files]

    def own_modules(
        self, imports: Iterable[bytecode.Import], package: str | None
    ) -> Iterator[types.ModuleType]:
        """Imports and yields those of the modules that are the user's. The others are noted."""
        for each in imports:
            with contextlib.suppress(ImportError, ValueError):
                name = importlib.util.resolve_name(each.name, package)
                spec = importlib.util.find_spec(name.partition(".")[0])
                if not spec:
                    self._lacks_a_module = True
                    continue
                place = spec.origin or next(iter(spec.submodule_search_locations or ()), None)
                self.note_place(place)
                if places.is_own(place):
                    yield __import__(name, fromlist=each.members or ())

    def _note_file(self, file: Any) -> None:
        if file.closed or not file.readable():
            return
        name = getattr(file, "name", None)
        if isinstance(file, io.BytesIO | io.StringIO):
            self.values.append(file.getvalue())
        elif isinstance(name, str) and os.path.isfile(name):
            self.values.append(inputs.content(name))


def _binary_digest(path: str) -> str:
    digest = inputs.content(path)
    if _binaries.setdefault(path, digest) != digest:
        raise UsageError(f"{path} has changed since this process loaded it. Start Python again.")
    return digest
