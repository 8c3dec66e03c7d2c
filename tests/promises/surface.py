"""Describes what a program may rely on, as JSON, and compares two such descriptions.

A description holds only what is promised. A parameter has a `position` only if it can be passed by
position, for instance, so whatever allows more than before has more keys and never fewer.
"""

import dataclasses
import dis
import enum
import functools
import inspect
import itertools
import typing

import click

import json_output
import runsets
import runsets.testing
from runsets.cli import main
from runsets.readers import registry

# Python, NumPy, PyTorch, Grain and notebooks call these on a user's behalf.
_PROTOCOL_METHODS = frozenset(
    [
        "__array__",
        "__getitem__",
        "__getitems__",
        "__iter__",
        "__len__",
        "_getitems",
        "_repr_html_",
        "_repr_markdown_",
        "_repr_png_",
    ]
)


def describe(scratch):
    """Returns the surface of the imported runsets. Its commands work in the folder `scratch`."""
    return {
        "python": _python(),
        "builders": _builders(),
        "kinds": _kinds(),
        "commands": _commands(),
        "json": json_output.describe(scratch),
    }


def broken_promises(released, current, place=()):
    """Returns a line for each thing that a release offered and the current surface does not."""
    where = " > ".join(place)
    if place[-1:] == ("required",):
        return [f"{where}: {name} is now required" for name in current if name not in released]
    if isinstance(released, list):
        return [f"{where}: {item} is gone" for item in released if item not in current]
    if not isinstance(released, dict):
        return [] if released == current else [f"{where}: was {released}, is now {current}"]
    lines = []
    for key, value in released.items():
        if key in current:
            lines += broken_promises(value, current[key], (*place, key))
        else:
            lines.append(f"{where}: {key} is gone")
    return lines


@functools.cache
def public_values():
    """Returns each public function, class and constant by its full name."""
    exported = [getattr(runsets, name) for name in runsets.__all__]
    modules = [runsets, runsets.testing, *filter(inspect.ismodule, exported)]
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in modules
        for name in _public_names(module)
    }


def own_members(cls):
    """Returns the public members that a class has from runsets, inherited ones included."""
    members = {}
    for base in filter(_is_ours, reversed(cls.__mro__)):
        for name, value in vars(base).items():
            if not name.startswith("_") or name in _PROTOCOL_METHODS:
                is_wrapped = isinstance(value, classmethod | staticmethod)
                members[name] = value.__func__ if is_wrapped else value
    return members


def result_types():
    """Returns our classes that public functions and methods return, and those nested in them."""
    found = set()
    waiting = [hint for value in public_values().values() for hint in _result_hints(value)]
    while waiting:
        hint = waiting.pop()
        waiting += typing.get_args(hint)
        if inspect.isclass(hint) and _is_ours(hint) and hint not in found:
            found.add(hint)
            waiting += _result_hints(hint)
    return found


def _public_names(module):
    if hasattr(module, "__all__"):
        return module.__all__
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and not _is_imported(name, value, module)
    ]


def _is_imported(name, value, module):
    if inspect.isclass(value) or inspect.isfunction(value):
        return value.__module__ != module.__name__
    return inspect.ismodule(value) or value is getattr(typing, name, None)


def _is_ours(cls):
    return cls.__module__.split(".")[0] == "runsets"


def _result_hints(value):
    """Returns the annotations of what a function returns, or of what a class's objects give."""
    if isinstance(value, property):
        return _result_hints(value.fget)
    if inspect.isfunction(value):
        return [_resolved(value.__annotations__.get("return"), value)]
    if not inspect.isclass(value):
        return []
    members = [member for member in own_members(value).values() if not inspect.isclass(member)]
    hints = [hint for member in members for hint in _result_hints(member)]
    for base in filter(_is_ours, value.__mro__):
        for name, annotation in inspect.get_annotations(base).items():
            if not name.startswith("_"):
                hints.append(_resolved(annotation, base))
    return hints


def _resolved(annotation, owner):
    """Returns an annotation with its quoted names looked up, which may be exported ones."""
    exported = {name.rpartition(".")[2]: value for name, value in public_values().items()}
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    return typing.get_type_hints(holder, exported, vars(inspect.getmodule(owner)))["hint"]


def _public_fields(cls):
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return [field for field in fields if not field.name.startswith("_")]


def _python():
    values = public_values()
    classes = [value for value in values.values() if inspect.isclass(value)]
    described = {}
    for name, value in values.items():
        if inspect.isclass(value):
            described[name] = _class(value, classes)
            if not issubclass(value, enum.Enum):  # Python gives those their signature.
                described[name] |= _constructor(value)
        elif inspect.isfunction(value):
            described[name] = signature(value)
        else:
            described[name] = {}
    # A program can read a result whose class is not exported, but cannot construct one.
    for cls in result_types().difference(classes):
        described[f"runsets.{cls.__name__}"] = _class(cls, classes)
    return described


def _class(cls, public_classes):
    ours = [base for base in cls.__mro__ if _is_ours(base)]
    bases = [base for base in ours[1:] if base in public_classes]
    bases += [parent for base in ours for parent in base.__bases__ if not _is_ours(parent)]
    fields = [field.name for field in _public_fields(cls)]
    assigned = [name for base in ours for name in _assigned_attributes(base)]
    annotated = [name for base in ours for name in inspect.get_annotations(base)]
    members = {name: {} for name in fields + assigned + annotated if not name.startswith("_")}
    for name, value in own_members(cls).items():
        has_signature = inspect.isfunction(value) and name not in _PROTOCOL_METHODS
        members[name] = signature(value) if has_signature else {}
    base_names = {base.__name__ for base in bases if base is not object}
    return {
        "bases": sorted(name for name in base_names if not name.startswith("_")),
        "fields": fields,
        "members": members,
    }


def _assigned_attributes(cls):
    """Returns the attributes that a class's own `__init__` sets."""
    if "__init__" not in vars(cls):
        return []
    steps = dis.get_instructions(cls.__init__)
    return [
        step.argval
        for before, step in itertools.pairwise(steps)
        if step.opname == "STORE_ATTR" and "self" in before.argrepr
    ]


def _constructor(cls):
    return signature(cls.__init__) if inspect.isfunction(cls.__init__) else {}


def signature(function):
    described = {}
    required = []
    given = inspect.signature(function).parameters
    parameters = [given[name] for name in given if name != "self"]
    for position, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_POSITIONAL:
            described["*"] = {"position": position}
        elif parameter.kind is parameter.VAR_KEYWORD:
            described["**"] = {}
        else:
            described[parameter.name] = _parameter(parameter, position)
            if parameter.default is parameter.empty:
                required.append(parameter.name)
    return {"parameters": described, "required": required}


def _parameter(parameter, position):
    described = {}
    if parameter.kind is not parameter.KEYWORD_ONLY:
        described["position"] = position
    if parameter.kind is not parameter.POSITIONAL_ONLY:
        described["keyword"] = True
    if parameter.default is not parameter.empty:
        described["default"] = repr(parameter.default)
    return described


def _builder_classes():
    classes = {name: getattr(runsets, name) for name in runsets.__all__}
    return {
        name: cls
        for name, cls in classes.items()
        if inspect.isclass(cls) and hasattr(cls, "download_and_prepare")
    }


def _builders():
    described = {}
    for name, cls in _builder_classes().items():
        described[name] = {"TFDS name": cls.name}
        if hasattr(cls, "KINDS"):
            described[name] |= {"kinds": sorted(cls.KINDS), "default kind": cls.KINDS[0]}
    return described


def _kinds():
    kinds = [kind for cls in _builder_classes().values() for kind in getattr(cls, "KINDS", ())]
    described = {}
    for kind in kinds:
        reader = registry.reader_class(kind)
        options = {field.name: repr(field.default) for field in dataclasses.fields(reader)}
        described[kind] = {"builder": registry.builder_name(reader), "options": options}
    return described


def _commands():
    (group,) = (value for value in vars(main).values() if isinstance(value, click.Group))
    context = click.Context(group, **group.context_settings)
    described = {"runsets": _command(group, context)}
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        described[name] = _command(command, click.Context(command, parent=context))
    return described


def _command(command, context):
    """Describes arguments by their position, since no user types their names."""
    parameters = command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    options = [each for each in parameters if isinstance(each, click.Option)]
    described = {}
    required = []
    for position, argument in enumerate(arguments, 1):
        described[f"argument {position}"] = {"repeatable": argument.nargs == -1}
        if argument.required:
            required.append(f"argument {position}")
    for option in options:
        for flag in option.opts + option.secondary_opts:
            described[flag] = {"repeatable": option.multiple, "takes a value": not option.is_flag}
        if option.required:
            required.append(option.opts[0])
    return {"parameters": described, "required": required}
