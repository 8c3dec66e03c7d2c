"""What identifies a user's function: its code and all that it refers to, alike in every process.

Names, comments, docstrings and line numbers play no part. Installed packages count by name only;
their versions are reported beside the digest.
"""

import contextlib
import dataclasses
import inspect
import sys
import types
from typing import Any, NamedTuple

from runsets import digests
from runsets.edits.code import bytecode, object_state, places, reloading
from runsets.edits.code.surroundings import Surroundings
from runsets.errors import UsageError

_PLAIN = frozenset([type(None), type(...), bool, int, float, complex, str, bytes, range])
_BOOKKEEPING = frozenset(
    [
        "__annotate_func__",
        "__annotations__",
        "__annotations_cache__",
        "__dataclass_fields__",
        "__dataclass_params__",
        "__doc__",
        "__module__",
        "__firstlineno__",
        "__slotnames__",
        "_abc_impl",
        "pkg_dir_path",  # Where a TFDS builder's file lies.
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
      surroundings: What else it draws on. Their `values` are in the digest.
    """

    digest: str
    opaque: tuple[str, ...]
    modules: frozenset[str]
    members: frozenset[Member]
    surroundings: Surroundings


def identify(function: object) -> Identity:
    """Returns the identity of a function, or of any value that a function might use."""
    walk = _Walk()
    with reloading.importing_afresh():
        digest = walk.digest(function)
        opaque = tuple(walk.opaque)
        walk.surroundings.note_whole()
        # The list grows while it is read.
        around = [walk.digest(value) for value in walk.surroundings.values]
    walk.surroundings.unseen += [f"a {kind}" for kind in walk.opaque[len(opaque) :]]
    return Identity(
        digest=digests.of_json([digest, sorted(set(around))]) if around else digest,
        opaque=opaque,
        surroundings=walk.surroundings,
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
        self.surroundings = Surroundings()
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
            except UsageError:
                raise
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
            return bytecode.parts(value)
        if isinstance(value, type):
            return self._class_parts(value)
        if isinstance(value, types.ModuleType):
            return self._module_parts(value)
        self.surroundings.note_object(value)
        return object_state.parts(value)

    def _function_parts(self, function: types.FunctionType) -> list[object]:
        code = function.__code__
        captured = _captured(function)
        if not places.is_own(code.co_filename):
            self.surroundings.note_place(code.co_filename)
            # What a library's decorator wraps is in its closure.
            closure = list(captured.values()) if "<locals>" in code.co_qualname else None
            return [function.__module__, code.co_qualname, closure]
        namespace = function.__globals__
        self.modules.add(namespace.get("__name__", ""))
        self._note_definition(function)
        scan = bytecode.Scan(code)
        used = [(name, namespace[name]) for name in scan.globals if name in namespace]
        used += captured.items()
        self.surroundings.note_function(scan, dict(used))
        imported = self.surroundings.own_modules(scan.imports(), namespace.get("__package__"))
        used += [(module.__name__, module) for module in imported]
        narrowed = [self._narrowed(name, value, scan, outer=()) for name, value in used]
        return [code, function.__defaults__, function.__kwdefaults__, vars(function), *narrowed]

    def _narrowed(
        self, name: str, value: object, scan: bytecode.Scan, *, outer: tuple[types.ModuleType, ...]
    ) -> object:
        """Returns, in place of one of the user's modules, those of its members that are named."""
        if not isinstance(value, types.ModuleType):
            return value
        if not self._is_own_module(value) or value in outer:
            return value.__name__
        members = vars(value)
        if "getattr" in scan.names or not members.keys() & scan.names:
            return value  # It is handed on or searched, so any member may matter.
        if name in scan.handed_on():
            self.surroundings.values.append(value)
        named = {key: members[key] for key in scan.names if key in members}
        for key, member in named.items():
            if not isinstance(member, types.ModuleType):
                self.members.add(Member(value.__name__, key))
        return {
            key: self._narrowed(key, member, scan, outer=(*outer, value))
            for key, member in named.items()
        }

    def _is_own_module(self, module: types.ModuleType) -> bool:
        """Returns whether a module is the user's, and notes that it is used."""
        place = places.of_module(module)
        self.surroundings.note_place(place)
        # One that was made in memory has neither a file nor a spec.
        is_made = place is None and vars(module).get("__spec__") is None
        if not places.is_own(place) and not (is_made and _is_top_level(module)):
            return False
        self.modules.add(module.__name__)
        if "__getattr__" in vars(module):
            self.surroundings.values.append(vars(module)["__getattr__"])
        return True

    def _module_parts(self, module: types.ModuleType) -> list[object]:
        if not self._is_own_module(module):
            return [module.__name__, None]
        self.members.add(Member(module.__name__, ""))
        members = sorted(vars(module).items())
        return [
            module.__name__,
            {name: value for name, value in members if not name.startswith("__")},
        ]

    def _class_parts(self, cls: type) -> list[object]:
        module = sys.modules.get(cls.__module__)
        place = places.of_module(module)
        self.surroundings.note_place(place)
        if module is not None and cls.__module__ != "__main__" and not places.is_own(place):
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


def _is_top_level(module: types.ModuleType) -> bool:
    """Packages make modules in memory too, but name them as their own parts."""
    return "." not in module.__name__


def _captured(function: types.FunctionType) -> dict[str, object]:
    """Returns the values in a function's closure, by name."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # Not yet assigned.
            values[name] = cell.cell_contents
    return values
