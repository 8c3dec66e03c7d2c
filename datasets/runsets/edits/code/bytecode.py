"""What a function's bytecode says: its steps, the names that it uses, and how it uses them."""

import dis
import inspect
import types
from collections.abc import Iterator
from typing import NamedTuple

_LOADS_OF_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME")
_LOADS_OF_MEMBERS = ("LOAD_ATTR", "LOAD_METHOD")
_PADDING = ("EXTENDED_ARG", "PUSH_NULL", "PRECALL")
_IMPORTERS = frozenset(["import_module", "__import__"])
_SEARCHING_BUILTINS = frozenset(["globals", "eval", "exec"])
_SEARCHING_NAMES = frozenset(
    [
        "__globals__",
        "__subclasses__",
        "exec_module",
        "f_globals",
        "getmodule",
        "load_module",
        "resolve_name",
        "run_module",
        "run_path",
    ]
)


class Import(NamedTuple):
    """An import in a function's body. A relative name starts with dots."""

    name: str
    members: tuple[str, ...] | None


def parts(code: types.CodeType) -> list[object]:
    """Returns what identifies code, without its names of locals and its line numbers."""
    steps = [(step.opname, _operand(step, code)) for step in dis.get_instructions(code)]
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return [arguments, code.co_argcount, starred, code.co_exceptiontable, steps]


class Scan:
    """A function's code, with that of the functions inside it.

    Attributes:
      names: Of globals, attributes and modules, sorted.
      globals: The names that it loads from its module, sorted.
    """

    def __init__(self, code: types.CodeType) -> None:
        steps = [step for step in _instructions(code) if step.opname not in _PADDING]
        self._steps = steps
        self._triples = list(zip(steps, steps[1:], [*steps[2:], steps[-1]], strict=False))
        self.names: list[str] = sorted({s.argval for s in steps if s.opcode in dis.hasname})
        self.globals: list[str] = sorted({s.argval for s in steps if s.opname in _LOADS_OF_GLOBALS})

    def constants(self) -> list[object]:
        return [step.argval for step in self._steps if step.opcode in dis.hasconst]

    def imports(self) -> Iterator[Import]:
        for level, members, step in self._triples:
            if step.opname == "IMPORT_NAME":
                yield Import("." * level.argval + step.argval, members.argval)

    def imports_by_call(self) -> Iterator[str | None]:
        """Yields the module of each `import_module`; None where that is not spelled out."""
        for step, argument, call in self._triples:
            if step.opcode in dis.hasname and step.argval in _IMPORTERS and _is_load(step):
                is_spelled_out = argument.opname == "LOAD_CONST" and call.opname == "CALL"
                yield str(argument.argval) if is_spelled_out else None

    def searches(self) -> Iterator[str]:
        """Yields the means by which it finds code under names that it works out as it runs."""
        yield from _SEARCHING_BUILTINS.intersection(self.globals)
        yield from _SEARCHING_NAMES.intersection(self.names)
        if None in self.imports_by_call():
            yield "import_module"
        if {"sys", "modules"} <= {*self.names, *self._imported_as().values()}:
            yield "sys.modules"

    def handed_on(self) -> set[str]:
        """Returns the names whose values are used whole, and not just for a named member."""
        names: set[str] = set()
        for step, after, _ in self._triples:
            takes_member = after.opname in _LOADS_OF_MEMBERS and not after.argval.startswith("__")
            if _is_load(step) and not takes_member:
                # Later Pythons load two locals in one step.
                names.update(step.argval if isinstance(step.argval, tuple) else [step.argval])
        return names | {name for alias, name in self._imported_as().items() if alias in names}

    def _imported_as(self) -> dict[str, str]:
        return {
            after.argval: step.argval
            for step, after, _ in self._triples
            if step.opname in ("IMPORT_NAME", "IMPORT_FROM") and after.opname.startswith("STORE")
        }


def _is_load(step: dis.Instruction) -> bool:
    return step.opname.startswith("LOAD") and step.opname not in ("LOAD_CONST", "LOAD_CLOSURE")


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
