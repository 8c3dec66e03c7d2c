"""Users' functions and classes by name, as `FILE.py:NAME` or `package.module:NAME`.

Settings store such names. Loading one runs the user's code, so only a build does it.
"""

import dataclasses
import importlib
import os
import sys
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

from runsets import digests
from runsets.edits.code.tracebacks import trace_of
from runsets.errors import UsageError, suggestion

# In the place of a file or module, for an object that only its own process has.
_UNREACHABLE = "<python>"
_FILE_PREFIX = "_runsets_"


class Name(NamedTuple):
    """A name in its two parts. `member` is empty for a whole file."""

    place: str
    member: str

    @classmethod
    def parse(cls, text: str) -> "Name":
        if text.endswith(".py") or ":" not in text:
            return cls(text, "")
        place, _, member = text.rpartition(":")
        return cls(place, member)

    def __str__(self) -> str:
        return f"{self.place}:{self.member}" if self.member else self.place

    @property
    def is_file(self) -> bool:
        return self.place.endswith(".py")


@dataclasses.dataclass(frozen=True)
class Code:
    """The code that one command may run.

    Attributes:
      given: The objects that the caller passed, by their stored names.
      may_load: Whether any other name is looked up.
      kinds: The classes that have been loaded as kinds, so that each is loaded once.
      data_dir, dry_run: Of the build, once it has begun.
    """

    given: Mapping[str, object] = dataclasses.field(default_factory=dict)
    may_load: bool = False
    kinds: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False)
    data_dir: str | None = None
    dry_run: bool = False

    def get(self, name: str) -> object:
        if name in self.given:
            return self.given[name]
        if not self.may_load:
            raise UsageError(f"It takes the code {name}, which only `runsets build` runs.")
        return load(name)


def absolute(text: str, folder: str = "") -> str:
    """Returns a name that means the same in any working directory."""
    name = Name.parse(text)
    if not name.is_file:
        return text
    path = os.path.abspath(os.path.join(folder, os.path.expanduser(name.place)))
    return str(Name(path, name.member))


def name_of(definition: object, *, number: int = 0) -> str:
    """Returns the name to store for an object. `number` tells apart those that have none."""
    member = getattr(definition, "__qualname__", type(definition).__name__)
    module = sys.modules.get(getattr(definition, "__module__", ""))
    file = getattr(module, "__file__", None)
    # Loading a script again would run its build too.
    is_reachable = module and file and module.__name__ != "__main__"
    if not module or not is_reachable or vars(module).get(member) is not definition:
        return str(Name(_UNREACHABLE, f"{member}#{number}" if number else member))
    return str(Name(module.__name__ if module.__package__ else str(file), member))


def load(text: str) -> object:
    """Returns what a name stands for: a member, or else the whole module."""
    name = Name.parse(text)
    if name.place == _UNREACHABLE:
        raise UsageError(
            f"The last build was given {name.member} as a Python object, which cannot be found "
            "again by name. Pass it again, or move it into a file and name it as FILE.py:NAME."
        )
    if name.is_file and not os.path.isfile(name.place):
        raise UsageError(f"The file {name.place} does not exist. If it has moved, name it again.")
    try:
        module = _run_file(name.place) if name.is_file else _import(name.place)
    except (Exception, SystemExit) as error:  # Importing another's code can raise anything.
        raise UsageError(f"{name.place} cannot be imported:\n{trace_of(error)}") from error
    if not name.member:
        return module
    if not hasattr(module, name.member):
        public = [key for key, value in vars(module).items() if callable(value)]
        raise UsageError(f"{name.place} has no {name.member}. {suggestion(name.member, public)}")
    return getattr(module, name.member)


def file_of(module: str) -> str | None:
    """Returns the file that `load` made a module from. No import would find such a module."""
    return sys.modules[module].__file__ if module.startswith(_FILE_PREFIX) else None


def _import(name: str) -> types.ModuleType:
    """Returns a module as it is on disk now, if it is the user's own."""
    from runsets.edits.code import places, reloading  # They are slow to import.

    top = name.partition(".")[0]
    place = places.of_module(sys.modules.get(top))
    folder = os.path.dirname(place) if place else None
    if folder and str(place).endswith("__init__.py"):
        folder = os.path.dirname(folder)
    reloading.forget_outdated(folder)
    with reloading.importing_afresh():
        return importlib.import_module(name)


def _run_file(path: str) -> types.ModuleType:
    """Returns a file as a module, as it is now. It can import its neighbours and its package."""
    from runsets.edits.code import reloading  # It is slow to import.

    folder, file_name = os.path.split(path)
    stem = file_name.removesuffix(".py")
    # A name of its own, so that it takes the place of no module that is or will be imported.
    module = types.ModuleType(f"{_FILE_PREFIX}{digests.of_json(path)[:8]}_{stem}")
    module.__file__ = path
    with open(path, "rb") as file:
        # Not through bytecode, which is trusted for a second after an edit of the same size.
        code = compile(file.read(), path, "exec")
    reloading.add_folder(folder)
    reloading.forget_outdated(folder)
    root, package = _package_of(folder)
    if package:
        module.__package__ = package
        reloading.add_folder(root)
        reloading.forget_outdated(root)
    sys.modules[module.__name__] = module
    with reloading.importing_afresh():
        exec(code, vars(module))
    return module


def _package_of(folder: str) -> tuple[str, str]:
    """Returns the folder above the package that a folder is, and the package's name, if any."""
    parts: list[str] = []
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, name = os.path.split(folder)
        parts.insert(0, name)
    return folder, ".".join(parts)
