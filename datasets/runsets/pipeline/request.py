"""What one build was asked for, and merging that with the settings that it inherits."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, Unpack

from runsets.pipeline.finding import sources
from runsets.pipeline.finding.sources import Sources
from runsets.pipeline.settings import SETTINGS, TYPES, Keywords
from runsets.store.manifest import Settings, Source

_Function = TypeVar("_Function", bound=Callable[..., object])


@dataclasses.dataclass(frozen=True)
class Request:
    """The sources and the settings given to one build. Paths are absolute."""

    sources: tuple[Source, ...]
    keywords: Keywords

    @classmethod
    def of(cls, source: Sources | None = None, **keywords: Unpack[Keywords]) -> "Request":
        return cls(tuple(sources.parse(source)), keywords)

    @property
    def resets(self) -> bool:
        return bool(self.keywords.get("reset"))

    def merged_with(self, inherited: Settings) -> Settings:
        """Returns the settings that the build runs with, or raises UsageError for a bad value."""
        old = self._after_reset(inherited) if self.resets else inherited
        changes: dict[str, Any] = {}
        for name, setting in SETTINGS.items():
            given = self.keywords.get(name)
            if setting.merge and given is not None:
                changes[name] = setting.merge(given, getattr(old, name))
        merged = sources.merge(self.sources, old.sources, add=self._adds)
        return dataclasses.replace(old, sources=merged, **changes)

    @property
    def _adds(self) -> bool:
        return bool(self.keywords.get("add"))

    def _after_reset(self, old: Settings) -> Settings:
        # Pins and labels stay, or published runs would move or change their names. Only a source
        # that is given anew loses a label of the user's.
        known = old.sources
        if self.sources and not self._adds:
            known = tuple(s if s.automatic else dataclasses.replace(s, label="") for s in known)
        return Settings(known, pins=old.pins, description=old.description, metadata=old.metadata)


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
