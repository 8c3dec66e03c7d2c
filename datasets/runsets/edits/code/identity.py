"""What identifies a user's function: its code and all that it refers to, alike in every process.

Names, comments, docstrings and line numbers play no part. Installed packages count by name only.
"""

import contextlib
import copyreg
import dataclasses
import dis
import functools
import importlib.util
import inspect
import io
import os
import site
import sys
import sysconfig
import threading
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from runsets import digests
from runsets.views.view import View

_PLAIN = frozenset([type(None), type(...), bool, int, float, complex, str, bytes, range])
# These cannot be described, and hold nothing that shapes a result.
_STATELESS = (
    io.IOBase,
    type(threading.Lock()),
    type(threading.RLock()),
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)
_LOADS_OF_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME")
_BOOKKEEPING = frozenset(
    [
        "__annotations__",
        "__dataclass_fields__",
        "__dataclass_params__",
        "__doc__",
        "__module__",
        "__firstlineno__",
        "__slotnames__",
        "_abc_impl",
    ]
)


class Member(NamedTuple):
    """Something in one of the user's modules, by its dotted name there; "" for all of it."""

    module: str
    name: str


@dataclasses.dataclass(frozen=True)
class Identity:
    """What a walk from a function through all that it refers to has found.

    Attributes:
      digest: Equal for functions that compute the same from the same values.
      opaque: The types of the objects whose state could not be seen.
      modules: The user's own modules that the function draws on.
      members: What it uses of those modules, as far as that can be found again by name.
    """

    digest: str
    opaque: tuple[str, ...]
    modules: frozenset[str]
    members: frozenset[Member]


def identify(function: object) -> Identity:
    """Returns the identity of a function, or of any value that a function might use."""
    walk = _Walk()
    digest = walk.digest(function)
    return Identity(
        digest=digest,
        opaque=tuple(walk.opaque),
        modules=frozenset(walk.modules),
        members=frozenset(walk.members),
    )


class _Walk:
    """Digests values by their parts, and notes on the way what `Identity` reports.

    The order and the nesting of the parts are in derived runs' UUIDs.
    """

    def __init__(self) -> None:
        self.opaque: list[str] = []
        self.modules: set[str] = set()
        self.members: set[Member] = set()
        # Holding each object keeps its id from being used again.
        self._seen: dict[int, tuple[object, str]] = {}

    def digest(self, value: object) -> str:
        kind = type(value)
        if kind in _PLAIN:
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, f"cycle to {kind.__name__}")
            try:
                words = [self.digest(part) for part in self._parts(value)]
            except Exception:  # An object may refuse to be pickled with any error.
                self.opaque.append(kind.__name__)
                words = [kind.__name__]
            self._seen[id(value)] = (value, digests.of_json(words))
        _, digest = self._seen[id(value)]
        return digest

    def _parts(self, value: Any) -> list[object]:
        kind = type(value)
        if kind in (list, tuple):
            is_plain = set(map(type, value)) <= _PLAIN
            return [repr(value)] if is_plain else [kind.__name__, *value]
        if kind in (dict, types.MappingProxyType):
            return ["dict", list(value), list(value.values())]
        if isinstance(value, set | frozenset):
            return ["set", sorted(map(self.digest, value))]  # Their order differs by process.
        if isinstance(value, types.FunctionType):
            return self._function_parts(value)
        if isinstance(value, types.CodeType):
            return _code_parts(value)
        if isinstance(value, type):
            return self._class_parts(value)
        if isinstance(value, types.ModuleType):
            return self._module_parts(value)
        return _object_parts(value)

    def _function_parts(self, function: types.FunctionType) -> list[object]:
        code = function.__code__
        captured = _captured(function)
        if not _is_own(code.co_filename):
            # What a library's decorator wraps is in its closure.
            is_nested = "<locals>" in code.co_qualname
            return [function.__module__, code.co_qualname, captured if is_nested else None]
        namespace = function.__globals__
        self.modules.add(namespace.get("__name__", ""))
        self._note_definition(function)
        steps = list(_instructions(code))
        names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        loaded = sorted({step.argval for step in steps if step.opname in _LOADS_OF_GLOBALS})
        used = [namespace[name] for name in loaded if name in namespace]
        used += captured
        used += _imported(steps, namespace.get("__package__"))
        narrowed = [self._narrowed(value, names, outer=()) for value in used]
        return [code, function.__defaults__, function.__kwdefaults__, vars(function), *narrowed]

    def _narrowed(
        self, value: object, names: list[str], *, outer: tuple[types.ModuleType, ...]
    ) -> object:
        """Returns, in place of one of the user's modules, those of its members that are named."""
        if not isinstance(value, types.ModuleType):
            return value
        place = _place(getattr(value, "__file__", None), getattr(value, "__path__", None))
        if not _is_own(place) or value in outer:
            return value.__name__
        self.modules.add(value.__name__)
        members = vars(value)
        if "getattr" in names or not members.keys() & names:
            return value  # It is handed on or searched, so any member may matter.
        named = {name: members[name] for name in names if name in members}
        for name, member in named.items():
            if not isinstance(member, types.ModuleType):
                self.members.add(Member(value.__name__, name))
        return {
            name: self._narrowed(member, names, outer=(*outer, value))
            for name, member in named.items()
        }

    def _module_parts(self, module: types.ModuleType) -> list[object]:
        if not _is_own(getattr(module, "__file__", None)):
            return [module.__name__, None]
        self.members.add(Member(module.__name__, ""))
        members = sorted(vars(module).items())
        return [
            module.__name__,
            {name: value for name, value in members if not name.startswith("__")},
        ]

    def _class_parts(self, cls: type) -> list[object]:
        module = sys.modules.get(cls.__module__)
        is_imported = module is not None and cls.__module__ != "__main__"
        if is_imported and not _is_own(getattr(module, "__file__", None)):
            return [cls.__module__, cls.__qualname__]
        self.modules.add(cls.__module__)
        self._note_definition(cls)
        members = sorted(vars(cls).items())
        return [cls.__bases__, {name: value for name, value in members if name not in _BOOKKEEPING}]

    def _note_definition(self, definition: types.FunctionType | type) -> None:
        """Notes a function or class as a member of its module, if its name leads to it."""
        found: object = sys.modules.get(definition.__module__)
        for name in definition.__qualname__.split("."):
            found = inspect.getattr_static(found, name, None)
        if found is definition:
            self.members.add(Member(definition.__module__, definition.__qualname__))


def _captured(function: types.FunctionType) -> list[object]:
    """Returns the values in a function's closure."""
    values = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # Not yet assigned.
            values.append(cell.cell_contents)
    return values


def _object_parts(value: Any) -> list[object]:
    kind = type(value)
    if isinstance(value, _STATELESS):
        return ["stateless"]
    if isinstance(value, View):
        return [repr(value)]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod) or hasattr(kind, "cache_info"):
        return [value.__wrapped__]
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        # Its pickle holds an address in memory.
        flat = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
        return [str(value.dtype), tuple(value.shape), flat.numpy()]
    if kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
        content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return [str(value.dtype), value.shape, digests.of_bytes(content)]
    reducer = copyreg.dispatch_table.get(kind)
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [kind, reduced, getattr(value, "__wrapped__", None)]
    # How to make it, its arguments and its state; then iterators over its items, or None.
    items = [list(iterator) if iterator else iterator for iterator in reduced[3:5]]
    return [*reduced[:3], *items]


def _code_parts(code: types.CodeType) -> list[object]:
    steps = [(step.opname, _operand(step, code)) for step in dis.get_instructions(code)]
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return [arguments, code.co_argcount, starred, code.co_exceptiontable, steps]


def _operand(step: dis.Instruction, code: types.CodeType) -> object:
    """Returns a constant or a global's name as itself, but a local variable as its number."""
    if step.opcode in dis.hasconst:
        return code.co_consts[step.arg or 0]
    if step.opcode in dis.hasname:
        return step.argval
    return step.arg


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _imported(steps: list[dis.Instruction], package: str | None) -> Iterator[types.ModuleType]:
    """Yields the user's own modules that a function imports in its body."""
    steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname != "IMPORT_NAME":
            continue
        with contextlib.suppress(ImportError, ValueError):
            name = importlib.util.resolve_name("." * level.argval + step.argval, package)
            spec = importlib.util.find_spec(name.partition(".")[0])
            if spec and _is_own(_place(spec.origin, spec.submodule_search_locations)):
                yield __import__(name, fromlist=members.argval)


def _place(file: str | None, folders: Iterable[str] | None) -> str | None:
    """Returns a module's file, or the first folder of a package that has none."""
    if file:
        return file
    return next(iter(folders or ()), None)


def _is_own(path: str | None) -> bool:
    """Returns whether code from this file is the user's, and not Python's or a package's."""
    if not path or path in ("built-in", "frozen") or path.startswith("<frozen"):
        return False
    return "-packages" not in path and not path.startswith(_libraries())


@functools.cache
def _libraries() -> tuple[str, ...]:
    ours = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), ours)
    return tuple(folder + os.sep for folder in folders)
