"""What identifies a user's function: its code and all that it refers to, alike in every process.

Names, comments, docstrings and line numbers play no part. Installed packages count by name only.
"""

import contextlib
import copyreg
import dis
import functools
import importlib.util
import io
import os
import site
import sys
import sysconfig
import threading
import types
from collections.abc import Iterator
from typing import Any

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


class Identity:
    """What a walk from a function through all that it refers to has found.

    Attributes:
      digest: Equal for functions that compute the same from the same values.
      opaque: The types of the objects whose state could not be seen.
      modules: The user's own modules that the function draws on.
    """

    def __init__(self, function: Any) -> None:
        self.opaque: list[str] = []
        self.modules: set[str] = set()
        # Holding each object keeps its id from being used again.
        self._seen: dict[int, tuple[Any, str]] = {}
        self.digest = self._of(function)

    def _of(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, f"cycle to {type(value).__name__}")
            try:
                words = [self._of(part) for part in self._parts(value)]
            except Exception:  # An object may refuse to be pickled with any error.
                self.opaque.append(type(value).__name__)
                words = [type(value).__name__]
            self._seen[id(value)] = (value, digests.of_json(words))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple):
            plain = set(map(type, value)) <= _PLAIN
            return [repr(value)] if plain else [kind.__name__, *value]
        if kind in (dict, types.MappingProxyType):
            return ["dict", list(value), list(value.values())]
        if isinstance(value, set | frozenset):
            return ["set", sorted(map(self._of, value))]  # Their order differs by process.
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.CodeType):
            return _code(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.ModuleType):
            own = _is_own(getattr(value, "__file__", None))
            return [value.__name__, _members(vars(value)) if own else None]
        return _object(value)

    def _function(self, function: types.FunctionType) -> list[Any]:
        code, cells = function.__code__, []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # Not yet assigned.
                cells.append(cell.cell_contents)
        if not _is_own(code.co_filename):
            # What a library's decorator wraps is in its closure.
            made = "<locals>" in code.co_qualname
            return [function.__module__, code.co_qualname, cells if made else None]
        self.modules.add(function.__globals__.get("__name__", ""))
        steps = list(_instructions(code))
        names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        loaded = sorted({s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        used = [function.__globals__[name] for name in loaded if name in function.__globals__]
        used += [*cells, *_imported(steps, function.__globals__.get("__package__"))]
        defaults = [function.__defaults__, function.__kwdefaults__, vars(function)]
        return [code, *defaults, *(self._narrowed(each, names, ()) for each in used)]

    def _narrowed(self, value: Any, names: list[str], outer: tuple[Any, ...]) -> Any:
        """Returns, in place of one of the user's modules, those of its members that are named."""
        if not isinstance(value, types.ModuleType):
            return value
        place = getattr(value, "__file__", None) or next(iter(getattr(value, "__path__", ())), None)
        if not _is_own(place) or value in outer:
            return value.__name__
        self.modules.add(value.__name__)
        members = vars(value)
        if "getattr" in names or not members.keys() & names:
            return value  # It is handed on or searched, so any member may matter.
        return {
            n: self._narrowed(members[n], names, (*outer, value)) for n in names if n in members
        }

    def _class(self, cls: type) -> list[Any]:
        module = sys.modules.get(cls.__module__)
        if (
            cls.__module__ != "__main__"
            and module
            and not _is_own(getattr(module, "__file__", None))
        ):
            return [cls.__module__, cls.__qualname__]
        self.modules.add(cls.__module__)
        members = {k: v for k, v in sorted(vars(cls).items()) if k not in _BOOKKEEPING}
        return [cls.__bases__, members]


def _object(value: Any) -> list[Any]:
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
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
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
    return [*reduced[:3], *(items and list(items) for items in reduced[3:5])]


def _code(code: types.CodeType) -> list[Any]:
    steps = [
        (s.opname, code.co_consts[s.arg or 0] if s.opcode in dis.hasconst else s.argval)
        if s.opcode in dis.hasconst or s.opcode in dis.hasname
        else (s.opname, s.arg)
        for s in dis.get_instructions(code)
    ]
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    starred = code.co_flags & 0b1100
    return [arguments, code.co_argcount, starred, code.co_exceptiontable, steps]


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
            if spec and _is_own(
                spec.origin or next(iter(spec.submodule_search_locations or ()), None)
            ):
                yield __import__(name, fromlist=members.argval)


def _members(namespace: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in sorted(namespace.items()) if not name.startswith("__")}


def _is_own(path: str | None) -> bool:
    """Returns whether code from this file is the user's, and not Python's or a package's."""
    if not path or path in ("built-in", "frozen") or path.startswith("<frozen"):
        return False
    return "-packages" not in path and not path.startswith(_libraries())


@functools.cache
def _libraries() -> tuple[str, ...]:
    ours = os.path.dirname(os.path.dirname(__file__))
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), ours)
    return tuple(folder + os.sep for folder in folders)
