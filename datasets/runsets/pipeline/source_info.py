"""Joining what the sources say of themselves, and holding supervised keys to the features."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from runsets.errors import abridged, suggestion
from runsets.features import features_json
from runsets.pipeline.finding.found import Found
from runsets.readers.reader import Reader
from runsets.store.about import About, key_names, map_keys
from runsets.store.manifest import Settings


class Checked(NamedTuple):
    """Settings, and what there is to say about them."""

    settings: Settings
    warnings: list[str]
    errors: list[str]


def gather(settings: Settings, readers: Sequence[Reader], runs: Sequence[Found]) -> Checked:
    """Returns the settings with what the readers tell of their sources. `readers` has each's."""
    found = []
    for number, (source, reader) in enumerate(zip(settings.sources, readers, strict=True)):
        own = (run.unpack() for run in runs if run.source == number and not run.failure)
        follow = functools.partial(_renamed, [*source.rename.items(), *settings.rename.items()])
        for about in reader.about(own):
            keys = map_keys(follow, about.supervised_keys)
            found.append(dataclasses.replace(about, supervised_keys=keys))
    return joined(settings, found)


def joined(settings: Settings, found: Sequence[About]) -> Checked:
    """Returns the settings with each distinct text, and the supervised keys if those agree."""
    keys = {repr(each.supervised_keys): each.supervised_keys for each in found}
    keys.pop(repr(None), None)
    about = About(
        description=_distinct((each.description for each in found), "\n\n"),
        citation=_distinct((each.citation for each in found), "\n\n"),
        homepage=_distinct((url for each in found for url in each.homepage.splitlines()), "\n"),
        license=_distinct((each.license for each in found), "\n\n"),
        supervised_keys=next(iter(keys.values())) if len(keys) == 1 else None,
    )
    warnings = []
    if len(keys) > 1 and not settings.supervised_keys:
        warnings.append(
            f"The sources' supervised keys differ ({abridged(keys)}), so the dataset has none. "
            "Choose them with `--supervised-keys INPUT,TARGET`."
        )
    return Checked(dataclasses.replace(settings, about=about), warnings, [])


def check_keys(settings: Settings, stored_features: Mapping[str, Any]) -> Checked:
    """Refuses the user's supervised keys, and drops the sources', where a feature is absent."""
    inherited = list(key_names(settings.about.supervised_keys))
    if not stored_features or not (inherited or settings.supervised_keys):
        return Checked(settings, [], [])
    names = list(features_json.from_json(stored_features))
    errors = [
        f"--supervised-keys: the dataset has no top-level feature {key}. {suggestion(key, names)}"
        for key in settings.supervised_keys
        if key not in names
    ]
    absent = [key for key in inherited if key not in names]
    warnings = []
    if absent:
        about = dataclasses.replace(settings.about, supervised_keys=None)
        settings = dataclasses.replace(settings, about=about)
    if absent and not settings.supervised_keys:
        warnings.append(
            f"The source's supervised keys are left out, since {abridged(absent)} is no "
            "top-level feature of the dataset. Choose others with `--supervised-keys INPUT,TARGET`."
        )
    return Checked(settings, warnings, errors)


def _renamed(renames: Sequence[tuple[str, str]], key: str) -> str:
    for old, new in renames:
        if key == old:
            key = new
    return key


def _distinct(texts: Iterable[str], separator: str) -> str:
    return separator.join(dict.fromkeys(text.strip() for text in texts if text.strip()))
