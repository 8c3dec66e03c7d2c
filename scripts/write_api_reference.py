"""Writes docs/api.md from the docstrings of the public API.

    python scripts/write_api_reference.py

tests/test_docs.py fails while the page differs from what this would write.
"""

import dataclasses
import enum
import functools
import importlib
import inspect
import pathlib
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import runsets

PAGE = pathlib.Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """\
# API reference

This page lists the public functions and classes of runsets. Anything that is not here is internal.
Most programs need only [`runsets.build`](#runsetsbuild), [`runsets.open`](#runsetsopen) and the
methods of [`runsets.View`](#class-runsetsview). The [glossary](glossary.md) explains the terms.

`python scripts/write_api_reference.py` makes this page from the docstrings, so edit those instead.
"""

# The names in `runsets` itself go under a title by the folder or module that defines them.
TITLES = {
    "pipeline": "Building",
    "views": "Reading",
    "authoring": "Writing and deriving",
    "reports": "Reports",
    "exports": "Exporting",
    "maintenance": "Maintenance",
    "store": "Maintenance",
    "builders": "TFDS builders",
    "readers": "Writing a reader",
    "errors": "Errors",
}
MODULES = ("schema", "kubric", "l5kit", "display", "testing")

SECTION = re.compile(r"^(Args|Attributes|Examples?|Raises|Returns|Yields):\n((?: .*\n|\n)*)", re.M)
PROPERTIES = (property, functools.cached_property)


def page() -> str:
    """Returns the text of docs/api.md."""
    groups: dict[str, dict[str, Any]] = {title: {} for title in TITLES.values()}
    for name in runsets.__all__:
        value = getattr(runsets, name)
        if name not in MODULES:
            groups[TITLES[value.__module__.split(".")[1]]][f"runsets.{name}"] = value
    prefaces = {}
    for name in MODULES:
        module = importlib.import_module(f"runsets.{name}")
        values = {f"{module.__name__}.{key}": getattr(module, key) for key in public_names(module)}
        groups[module.__name__] = values
        prefaces[module.__name__] = markdown(module.__doc__)

    contents = ["| Section | Names |", "|---|---|"]
    body = []
    for title, values in groups.items():
        names = sorted(values, key=lambda name: (not inspect.isfunction(values[name]), name))
        links = ", ".join(link(name, values[name]) for name in names)
        contents.append(f"| [{title}](#{anchor(title)}) | {links} |")
        body += [f"## {title}", prefaces.get(title, "")]
        for name in names:
            body += entry(name, values[name])
    parts = [INTRODUCTION, "\n".join(contents), *body]
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


def public_names(module: Any) -> list[str]:
    """Returns a module's functions and classes. Constants and aliases have no docstring."""
    if hasattr(module, "__all__"):
        values = {name: getattr(module, name) for name in module.__all__}
    else:
        values = {
            name: value
            for name, value in vars(module).items()
            if not name.startswith("_") and inspect.getmodule(value) is module
        }
    return [name for name, v in values.items() if inspect.isfunction(v) or inspect.isclass(v)]


def entry(name: str, value: Any) -> Iterator[str]:
    """Yields the paragraphs about a function, or about a class and its members."""
    yield f"### {heading(name, value)}"
    if inspect.isfunction(value):
        yield from function_entry(name, value)
        return
    if "\nArgs:" in inspect.cleandoc(value.__doc__):
        yield signature(name, value.__init__)
    yield markdown(value.__doc__)
    if "__init__" in vars(value) and value.__init__.__doc__:
        yield from function_entry(name, value.__init__)
    for base in filter(is_public, value.__bases__):
        yield f"It is a subclass of {link(f'runsets.{base.__name__}', base)}."
    if issubclass(value, enum.Enum):
        yield f"**Members:** {quoted(value.__members__)}"
    if dataclasses.is_dataclass(value) and unexplained_fields(value):
        title = "Other attributes" if "Attributes:" in value.__doc__ else "Attributes"
        yield f"**{title}:** {quoted(unexplained_fields(value))}"
    for attribute, member in members(value).items():
        yield f"#### `{value.__name__}.{attribute}`"
        if isinstance(member, PROPERTIES):
            yield markdown(member.__doc__)
        else:
            yield from function_entry(attribute, getattr(value, attribute))


def function_entry(name: str, function: Any) -> Iterator[str]:
    yield signature(name, function)
    yield markdown(function.__doc__)
    result = function.__annotations__.get("return")
    if is_public(result):
        yield f"**Returns:** {link(f'runsets.{result.__name__}', result)}"


def is_public(value: Any) -> bool:
    """Returns whether this is one of the classes in `runsets` itself."""
    return inspect.isclass(value) and getattr(runsets, value.__name__, None) is value


def unexplained_fields(cls: type) -> list[str]:
    """Returns the fields that the docstring passes over, without those inherited from TFDS."""
    # `stock` is the JSON that a feature was read from, which no caller gives.
    hidden = {"stock", *re.findall(r"^ +(\w+): ", cls.__doc__, re.M)}
    for base in cls.__mro__:
        if base.__module__.startswith("tensorflow_datasets."):
            hidden.update(getattr(base, "__dataclass_fields__", ()))
    names = [field.name for field in dataclasses.fields(cls)]
    return [name for name in names if name not in hidden and not name.startswith("_")]


def members(cls: type) -> dict[str, Any]:
    """Returns the documented methods and properties, but none that another entry has."""
    found = {}
    for owner in cls.__mro__:
        if owner is not cls and is_public(owner):
            break
        if not owner.__module__.startswith("runsets."):
            continue
        for name, member in vars(owner).items():
            is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
            is_shown = not name.startswith(("_", "test_")) and bool(member.__doc__)
            if is_shown and (is_method or isinstance(member, PROPERTIES)):
                found.setdefault(name, member)
    return found


def signature(name: str, function: Any) -> str:
    """Returns a call with its defaults. Types are left out: their text varies with Python."""
    hidden = ["self", "stock"]
    if hasattr(function, "__signature__"):  # It lists each of its `**settings` as an argument.
        hidden.append("settings")
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name not in hidden]
    lines = textwrap.wrap(f"{name}{inspect.Signature(plain)}", 100, subsequent_indent="    ")
    return code("\n".join(lines))


def markdown(docstring: str) -> str:
    """Returns a docstring with its sections as lists and code blocks."""
    text = SECTION.sub(section, inspect.cleandoc(docstring) + "\n")
    return re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", text)


def section(match: re.Match[str]) -> str:
    title, text = match[1], textwrap.dedent(match[2]).strip()
    if title.startswith("Example"):
        return f"{code(text)}\n\n"
    if title in ("Returns", "Yields"):
        return f"**{title}:** {text}\n\n"
    items = re.sub(r"^(\S.*?): ", r"- `\1`: ", text, flags=re.M)
    return f"**{'Arguments' if title == 'Args' else title}**\n\n{items}\n\n"


def code(text: str) -> str:
    return f"```python no-run\n{text}\n```"


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def heading(name: str, value: Any) -> str:
    """Returns an entry's heading. The word `class` gives `Report` and `report` two anchors."""
    return f"class `{name}`" if inspect.isclass(value) else f"`{name}`"


def link(name: str, value: Any) -> str:
    return f"[`{value.__name__}`](#{anchor(heading(name, value))})"


def anchor(title: str) -> str:
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
