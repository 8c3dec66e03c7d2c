"""The names, such as of attributes, in the code that may run in one of a builder's methods."""

import functools
import inspect
import types
from collections.abc import Iterator, Mapping
from typing import Any

from runsets.edits.code import bytecode, places
from runsets.user_kinds.builder import parameters


def of_generator(cls: Any) -> set[str]:
    """Returns the names in the generator, and in the methods and helpers that those lead to."""
    return _reached(cls, parameters.generator_function(cls), {})


def of_split_generators(cls: Any) -> set[str]:
    """Returns the same for `_split_generators`, without what only the generator leads to."""
    generators = cls._generate_examples, parameters.generator_function(cls)
    return _reached(cls, cls._split_generators, {id(each): each for each in generators})


def _reached(cls: type, start: object, seen: dict[int, object]) -> set[str]:
    members = {name: value for each in cls.__mro__[::-1] for name, value in vars(each).items()}
    names: set[str] = set()
    waiting: list[object] = [start]
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        waiting += _wrapped(value)
        if isinstance(value, types.FunctionType) and _is_theirs(value, cls):
            found = bytecode.Scan(value.__code__).names
            names.update(found)
            waiting += _named(found, [members, value.__globals__])
        elif isinstance(value, type) and _is_theirs(value, cls) and not issubclass(cls, value):
            waiting += vars(value).values()
    return names


def _wrapped(value: object) -> list[object]:
    """Returns the function inside a property, a static method or a decorator, if it is one."""
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property | functools.partial):
        return [value.func]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    return [inspect.getattr_static(value, "__wrapped__", None)]


def _named(names: list[str], scopes: list[Mapping[str, Any]]) -> Iterator[object]:
    """Yields what the names stand for in these scopes, and in the modules that they name."""
    values = [scope[name] for scope in scopes for name in names if name in scope]
    yield from values
    for module in values:
        if isinstance(module, types.ModuleType):
            yield from (vars(module)[name] for name in names if name in vars(module))


def _is_theirs(definition: types.FunctionType | type, builder: type) -> bool:
    """Returns whether something is of the builder's own package, or of no installed one."""
    module = definition.__module__ or ""
    if module.partition(".")[0] == builder.__module__.partition(".")[0]:
        return True
    return places.is_own(places.of_module(inspect.getmodule(definition)))
