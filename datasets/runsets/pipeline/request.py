"""What one build was asked for, and merging that with the settings that it inherits."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, Unpack

from runsets.arguments import listed
from runsets.edits.code import names
from runsets.edits.code.names import Code
from runsets.edits.vla import rules as vla_rules
from runsets.errors import UsageError, abridged
from runsets.fs import files
from runsets.pipeline import settings_file
from runsets.pipeline.finding import rules, sources
from runsets.pipeline.finding.sources import Sources
from runsets.pipeline.settings import SETTINGS, Keywords
from runsets.pipeline.settings_file import SettingsFile
from runsets.store import layout
from runsets.store.dataset import Dataset, State
from runsets.store.manifest import Settings, Source
from runsets.user_kinds import loading


@dataclasses.dataclass(frozen=True)
class Request:
    """The sources and the settings given to one build. Paths are absolute.

    Attributes:
      keywords: With a name in the place of each function.
      code: Has those functions by their names.
      file: What the settings file says. The keywords apply on top of it.
    """

    sources: tuple[Source, ...]
    keywords: Keywords
    code: Code
    file: SettingsFile | None = None

    @classmethod
    def of(cls, source: Sources | None = None, **keywords: Unpack[Keywords]) -> "Request":
        keywords = with_absolute_paths(keywords)
        given: dict[str, object] = {}
        function_names = []
        for number, function in enumerate(listed(keywords.get("map") or [])):
            if isinstance(function, str):
                function_names.append(function)
            else:
                function_names.append(names.name_of(function, number=number))
                given[function_names[-1]] = function
        keywords["map"] = function_names
        kind = keywords.get("kind")
        if kind is not None and not isinstance(kind, str):
            keywords["kind"] = names.name_of(loading.check_class(kind))
            given[str(keywords["kind"])] = kind
        path = keywords.get("file")
        file = settings_file.read(path) if path else None
        return cls(tuple(sources.parse(source)), keywords, Code(given, may_load=True), file)

    @property
    def resets(self) -> bool:
        return bool(self.keywords.get("reset"))

    @property
    def resets_features(self) -> bool:
        return self.resets or bool(self.keywords.get("reset_features"))

    @property
    def rehashes(self) -> bool:
        return bool(self.keywords.get("rehash"))

    @property
    def reshuffles(self) -> bool:
        return bool(self.keywords.get("reshuffle"))

    def argument(self, name: str, given: Any, default: object = None) -> Any:
        """Returns a keyword of `build` that is no setting: as given, or else as in the file."""
        is_default = given is default or (isinstance(given, tuple) and not given)
        return self.file.arguments.get(name, given) if self.file and is_default else given

    def dataset(self, name: str | None, data_dir: files.PathLike | None) -> Dataset:
        """Returns the dataset to build. Its name is by default the first source's."""
        name = self.argument("name", name)
        if name is None:
            settings = self.merged_with(Settings())
            name = sources.default_name(settings.sources)
            if settings.preset:
                name = vla_rules.valid_name(name)
        return Dataset(layout.data_dir(self.argument("data_dir", data_dir)), name)

    @property
    def named_code(self) -> tuple[str, ...]:
        """The code that this request names by itself."""
        return tuple(self.merged_with(Settings()).code_names())

    def settings_after(self, state: State) -> Settings:
        """Returns the merged settings, or raises if they name code that no user here has named."""
        settings = self.merged_with(state.settings)
        if self.reshuffles and settings.layout != "pack":
            raise UsageError("--reshuffle needs `--layout pack`: a linked dataset is not shuffled.")
        named = {*state.named_code, *self.named_code}
        foreign = [name for name in settings.code_names() if name not in named]
        if foreign and settings.sources:
            raise UsageError(
                f"The dataset's settings name the code {abridged(foreign)}, but they came from "
                "elsewhere, as with `runsets copy`, so it is not run. If you trust it, name it "
                "again with --kind, --map or --file."
            )
        return settings

    def merged_with(self, inherited: Settings) -> Settings:
        """Returns the settings that the build runs with, or raises UsageError for a bad value."""
        old = inherited
        if self.file:
            old = _in_place_of(inherited, self.file.settings)
        elif self.resets:
            old = self._after_reset(inherited)
        changes: dict[str, Any] = {}
        for name, setting in SETTINGS.items():
            given = self.keywords.get(name)
            if setting.merge and given is not None:
                changes[name] = setting.merge(given, getattr(old, name))
        merged = sources.merge(self.sources, old.sources, add=self._adds)
        return rules.following_labels(old, dataclasses.replace(old, sources=merged, **changes))

    @property
    def _adds(self) -> bool:
        return bool(self.keywords.get("add"))

    def _after_reset(self, old: Settings) -> Settings:
        # Only a source that is given anew loses a label of the user's.
        known = tuple(source.bare() for source in old.sources)
        if self.sources and not self._adds:
            known = _with_automatic_labels(known)
        return _keeping_history(Settings(known), old)


def with_absolute_paths(keywords: Keywords) -> Keywords:
    """Returns settings that mean the same in another working directory."""
    result = keywords.copy()
    file = keywords.get("file")
    if file:
        result["file"] = files.normalize(file)
    kind = keywords.get("kind")
    if isinstance(kind, str | os.PathLike):
        result["kind"] = names.absolute(os.fspath(kind))
    if keywords.get("table") is not None:
        result["table"] = _absolute_paths(keywords["table"])
    if keywords.get("depends") is not None:
        result["depends"] = _absolute_paths(keywords["depends"])
    if keywords.get("map") is not None:
        result["map"] = [
            names.absolute(each) if isinstance(each, str) else each
            for each in listed(keywords["map"])
        ]
    return result


def _absolute_paths(given: object) -> list[str]:
    """An empty path stays as it is, since it forgets the inherited ones."""
    return [files.normalize(path) if path else path for path in listed(given)]


def _in_place_of(old: Settings, new: Settings) -> Settings:
    """Returns a file's settings, with the labels that runsets has given its sources."""
    known = _with_automatic_labels([source.bare() for source in old.sources])
    labelled = []
    for source in new.sources:
        others = [each.path for each in new.sources if each.path != source.path]
        candidates = [each for each in known if each.path not in others]
        [same] = sources.merge([source.bare()], candidates, add=False)
        labelled.append(
            dataclasses.replace(
                source, label=same.label, automatic=same.automatic, run_labels=same.run_labels
            )
        )
    return _keeping_history(dataclasses.replace(new, sources=tuple(labelled)), old)


def _with_automatic_labels(known: Sequence[Source]) -> tuple[Source, ...]:
    return tuple(each if each.automatic else dataclasses.replace(each, label="") for each in known)


def _keeping_history(new: Settings, old: Settings) -> Settings:
    """Pins stay, as labels do, or published runs would move or change their names."""
    return dataclasses.replace(
        new,
        pins=old.pins,
        held=old.held,
        ruled_out=old.ruled_out,
        description=old.description,
        metadata=old.metadata,
        about=old.about,
        derivation=old.derivation,
        encodings=old.encodings,
    )
