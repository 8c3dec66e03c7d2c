"""Sending a user's function to workers, so that they run what was identified or nothing.

The user's own modules travel as copies, so that editing their files changes no running build.
Where they hold something that cannot be copied, such as a lock, the workers import them, and
check that what the function uses of them has the digest that it had here.
"""

import contextlib
import dataclasses
import functools
import importlib
import inspect
import io
import marshal
import pickle
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from runsets.edits.code import names
from runsets.edits.code.identity import Identity, Member, identify
from runsets.errors import UsageError, abridged


@dataclasses.dataclass(frozen=True)
class Imports:
    """What a function uses of modules that workers can import, and the digest of all that.

    Attributes:
      files: Each of those modules that was named as FILE.py, with that file.
    """

    members: tuple[Member, ...]
    digest: str
    files: tuple[tuple[str, str], ...]


# Each is checked once in a process, since running a function may change its modules' state.
_checked: set[Imports] = set()
_checking = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Shipment:
    """A pickled function. It is unpickled on first use, so that a failure is the run's own.

    Attributes:
      imports: What the pickle leaves to the worker to import; None if it holds copies.
    """

    data: bytes
    imports: Imports | None

    def __call__(self, example: Any) -> Any:
        return self.loaded(example)

    @functools.cached_property
    def loaded(self) -> Any:
        """The function."""
        return self.load()

    def load(self, settle: Callable[[Any], None] | None = None) -> Any:
        """Returns the function or class.

        Args:
          settle: What was done to it before it was identified. An import, unlike a copy, lacks it.
        """
        if self.imports:
            _run_files(self.imports)
            if settle:
                settle(pickle.loads(self.data))
            _check(self.imports)
        return pickle.loads(self.data)


def ship(function: object, modules: Iterable[str], imports: Callable[[], Imports]) -> Shipment:
    """Returns a function as it travels, or raises UsageError if it cannot.

    Args:
      function: The user's function.
      modules: The names of the user's own modules that it draws on.
      imports: Gives what workers are to check. It is called only if the modules cannot be copied.
    """
    # An object may refuse to be pickled with any error.
    try:
        with _copying(modules):
            return Shipment(dumps(function), imports=None)
    except Exception:
        return Shipment(_dumps_or_refuse(function), imports=imports())


def imports_of(identity: Identity) -> Imports:
    """Returns what workers must find if they import the modules of an identified function."""
    members = tuple(sorted(member for member in identity.members if _is_imported(member.module)))
    files = {member.module: names.file_of(member.module) for member in members}
    return Imports(members, _digest(members), tuple((name, at) for name, at in files.items() if at))


def _is_imported(module: str) -> bool:
    """Returns whether workers import a module that we do not ask cloudpickle to copy."""
    import cloudpickle

    if module == "__main__" or module not in sys.modules:
        return False
    copied = cloudpickle.list_registry_pickle_by_value()
    return not any(f"{module}.".startswith(f"{package}.") for package in copied)


def _digest(members: Iterable[Member]) -> str:
    return identify([_look_up(member) for member in members]).digest


def _look_up(member: Member) -> object:
    found: object = importlib.import_module(member.module)
    if member.name:
        for name in member.name.split("."):
            found = inspect.getattr_static(found, name, None)
    return found


def _run_files(imports: Imports) -> None:
    with _checking:
        for module, file in imports.files:
            if module not in sys.modules:
                names.load(file)


def _check(imports: Imports) -> None:
    with _checking:
        if imports not in _checked and _digest(imports.members) != imports.digest:
            files = dict(imports.files)
            modules = abridged(sorted({files.get(name, name) for name, _ in imports.members}))
            raise UsageError(
                f"What this worker imported from {modules} is not what the function was "
                "identified with: a file was edited, or a value in it was changed after import. "
                "It cannot be sent as a copy, since it holds something that cannot be pickled, "
                "such as a lock. Create that inside the function, or pass workers=0."
            )
        _checked.add(imports)


@contextlib.contextmanager
def _copying(modules: Iterable[str]) -> Iterator[None]:
    """Makes cloudpickle copy these modules' functions, classes and values, until exit."""
    import cloudpickle

    with contextlib.ExitStack() as stack:
        for name in set(modules) - cloudpickle.list_registry_pickle_by_value():
            if name in sys.modules:
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        yield


def _dumps_or_refuse(function: object) -> bytes:
    try:
        return dumps(function)
    except Exception as error:
        raise UsageError(
            f"The function cannot be sent to workers ({error}). Create what it needs inside "
            "it, or pass workers=0."
        ) from error


def dumps(function: object) -> bytes:
    """Pickles code so that a copy has the original's identity.

    Loading a class in its own process replaces the original's methods with the copies.
    """
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> object:
            # A cached function pickles as its name, which a script's workers do not have.
            if hasattr(type(value), "cache_info"):
                return _cached, (value.__wrapped__, value.cache_parameters())
            # cloudpickle would leave out the file's name, which a traceback needs.
            if isinstance(value, types.CodeType):
                return marshal.loads, (marshal.dumps(value),)
            return super().reducer_override(value)

    file = io.BytesIO()
    Pickler(file).dump(function)
    return file.getvalue()


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)
