"""Every public function and method shows an example, and explains each of its arguments."""

import inspect
import re

import pytest

import runsets
import runsets.testing
import surface


def public_functions():
    """Returns them by name. A method that several classes inherit is listed once."""
    names = {}
    for name, value in surface.public_values().items():
        if inspect.isfunction(value):
            names.setdefault(value, name)
        elif inspect.isclass(value):
            for attribute, member in surface.own_members(value).items():
                # Python calls the special methods, and pytest the contract's tests.
                if inspect.isfunction(member) and not attribute.startswith(("_", "test_")):
                    names.setdefault(member, f"{name}.{attribute}")
    return {name: function for function, name in names.items()}


def section(docstring, title):
    """Returns the indented lines under a title."""
    match = re.search(rf"^{title}:\n((?: .*\n|\n)*)", f"{docstring}\n", re.MULTILINE)
    return match[1] if match else ""


def omissions(function):
    docstring = inspect.getdoc(function) or ""
    explained = re.findall(r"^ +\**(\w+): \S", section(docstring, "Args"), re.MULTILINE)
    explained += ["self", "cls"]
    if hasattr(function, "__signature__"):  # It lists each of its `**settings` as an argument.
        explained.append("settings")
    missing = [name for name in inspect.signature(function).parameters if name not in explained]
    if not section(docstring, "Example").strip():
        missing.append("an example")
    return missing


def test_every_public_function_has_an_example_and_explains_its_arguments():
    functions = public_functions()
    assert {
        runsets.build,
        runsets.View.select,
        runsets.kubric.depth,
        runsets.l5kit.write_gt_csv,
        runsets.testing.ReaderContract.damage,
    } <= set(functions.values())
    lines = [
        f"{name} lacks {', '.join(omissions(function))}"
        for name, function in functions.items()
        if omissions(function)
    ]
    assert not lines, "\n".join(lines)


@pytest.mark.parametrize(
    ("docstring", "missing"),
    [
        ("Adds.\n\nExample:\n  add(1)\n\nArgs:\n  first: One.\n  *rest: More.", []),
        ("Adds.\n\nExample:\n  add(1)\n\nArgs:\n  first: One.\n\nRaises:\n  rest: No.", ["rest"]),
        ("Adds.\n\nExample:\n\nArgs:\n  first: One.\n  *rest: More.", ["an example"]),
        (None, ["first", "rest", "an example"]),
    ],
)
def test_an_omission_is_noticed(docstring, missing):
    def add(first, *rest):
        pass

    add.__doc__ = docstring
    assert omissions(add) == missing
