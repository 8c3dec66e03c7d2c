"""Showing the settings in the help of the functions that take them as keywords."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from runsets.pipeline.settings import SETTINGS, TYPES

_Function = TypeVar("_Function", bound=Callable[..., object])


def lists_the_settings(function: _Function) -> _Function:
    """Spells out a function's `**settings` in its signature and its docstring, for `help`."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    keywords = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=setting.default, annotation=TYPES[name]
        )
        for name, setting in SETTINGS.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *keywords, rest])
    lines = [f"{name}: As `{setting.usage}`. {setting.help}" for name, setting in SETTINGS.items()]
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace(
        "**settings", "\n  ".join(lines)
    )
    return function
