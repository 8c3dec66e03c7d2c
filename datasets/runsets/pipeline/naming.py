"""Making run names unique across sources."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

from runsets.errors import UsageError
from runsets.fs import files
from runsets.pipeline import sources
from runsets.pipeline.discovery import Found
from runsets.store import run_names
from runsets.store.manifest import RunEntry, Source


def name_runs(
    given: Sequence[Source],
    found: Sequence[list[Found]],
    published: Iterable[RunEntry],
    excluded: Callable[[str], bool],
) -> tuple[tuple[Source, ...], list[Found]]:
    """Gives each source's runs their names. Returns the sources, with any new labels, and the runs.

    Where names collide, a source with nothing published takes its folder's name as a label.
    In a source with published runs only the newcomer does, so that none is renamed. Nor does
    a run whose name is excluded, since under a label it would come back.
    """
    given, found = list(given), _without_repeats(given, found)
    if len(given) > 1:
        owners = _owners(given, found, published)
        for whole_sources in (True, False):
            _add_labels(given, found, owners, excluded, whole_sources=whole_sources)
    runs: dict[str, Found] = {}
    for source, items in zip(given, found, strict=True):
        for item in items:
            item.name = _name(source, item)
            if (other := runs.setdefault(item.name, item)) is not item and not excluded(item.name):
                raise UsageError(
                    f"Two runs are named {item.name}: {other.path} and {item.path}. "
                    "Give each source a label of its own, as LABEL=PATH."
                )
    return tuple(given), list(runs.values())


def _name(source: Source, item: Found) -> str:
    label = source.run_labels.get(item.name, source.label)
    return f"{label}/{item.name}" if label else item.name


def _without_repeats(given: Sequence[Source], found: Sequence[list[Found]]) -> list[list[Found]]:
    """Drops a run that overlapping sources reach twice, unless the user labelled them apart."""
    seen: set[tuple[str, str]] = set()
    kept = []
    for source, items in zip(given, found, strict=True):
        label = "" if source.automatic else source.label
        kept.append([item for item in items if (label, item.path) not in seen])
        seen.update((label, item.path) for item in items)
    return kept


def _owners(
    given: Sequence[Source], found: Sequence[list[Found]], published: Iterable[RunEntry]
) -> dict[str, int]:
    """Returns, for each published name, the number of the source that it came from."""
    paths = {name: run.source or "" for run in published for name in run_names.containers(run.name)}
    best: dict[str, tuple[int, int]] = {}
    for number, (source, items) in enumerate(zip(given, found, strict=True)):
        for item in items:
            if (name := _name(source, item)) in paths:
                # The paths differ at their start if the sources have been moved.
                claim = (sources.shared_suffix(item.path, paths[name]), -number)
                best[name] = max(best.get(name, claim), claim)
    return {name: -claim[1] for name, claim in best.items()}


def _add_labels(
    given: list[Source],
    found: Sequence[list[Found]],
    owners: Mapping[str, int],
    excluded: Callable[[str], bool],
    *,
    whole_sources: bool,
) -> None:
    names = [[_name(s, item) for item in items] for s, items in zip(given, found, strict=True)]
    counts = collections.Counter(name for each in names for name in each)
    established = set(owners.values())
    losers = {
        number: [
            item
            for item, name in zip(found[number], names[number], strict=True)
            if counts[name] > 1
            and owners.get(name) != number
            and (whole_sources or not excluded(name))
        ]
        for number, source in enumerate(given)
        if not source.label and (number not in established) == whole_sources
    }
    folders = {n: _folder(items[0]) for n, items in losers.items() if items}
    taken = {label for s in given for label in (s.label, *s.run_labels.values())}
    for number, folder in folders.items():
        source = given[number]
        others = [other for n, other in folders.items() if n != number]
        label = next(iter(source.run_labels.values()), "") or _label(folder, others, taken)
        if whole_sources:
            given[number] = dataclasses.replace(source, label=label, automatic=True)
        else:
            labels = {**source.run_labels, **{item.name: label for item in losers[number]}}
            given[number] = dataclasses.replace(source, run_labels=labels)


def _folder(item: Found) -> str:
    return item.path.removesuffix(item.name).rstrip("/")


def _label(folder: str, others: Sequence[str], taken: set[str]) -> str:
    """Returns the folder's name, with as many of its parents as tell it from the others."""
    parts = [part for part in folder.split("/") if part]
    least = 1 + max((sources.shared_suffix(folder, other) for other in others), default=0)
    labels = ("/".join(parts[-count:]) for count in range(least, len(parts) + 1))
    return next((label for label in labels if label not in taken), files.base_name(folder))
