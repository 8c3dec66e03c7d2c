"""Making run names unique across sources."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

from runsets.errors import UsageError
from runsets.fs import files
from runsets.pipeline.finding import sources
from runsets.pipeline.finding.found import Found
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
    found = _without_repeats(given, found)
    if len(given) > 1:
        owners = _owners(given, found, published)
        given = _with_source_labels(given, found, owners)
        given = _with_run_labels(given, found, owners, excluded)
    runs: dict[str, Found] = {}
    for source, items in zip(given, found, strict=True):
        for item in items:
            name = _name(source, item)
            if name not in runs:
                runs[name] = item if name == item.name else item._replace(name=name)
            elif not excluded(name):
                raise UsageError(
                    f"Two runs are named {name}: {runs[name].path} and {item.path}. "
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
    owners: dict[str, int] = {}
    best_likeness: dict[str, int] = {}
    for number, (source, items) in enumerate(zip(given, found, strict=True)):
        for item in items:
            name = _name(source, item)
            if name not in paths:
                continue
            # The paths differ at their start if the sources have been moved.
            likeness = sources.shared_suffix(item.path, paths[name])
            if likeness > best_likeness.get(name, -1):
                owners[name], best_likeness[name] = number, likeness
    return owners


def _with_source_labels(
    given: Sequence[Source], found: Sequence[list[Found]], owners: Mapping[str, int]
) -> list[Source]:
    """Labels each source that has a colliding name and nothing published."""
    established = set(owners.values())
    colliding = _colliding(given, found, owners)
    losers = {number: runs for number, runs in colliding.items() if number not in established}
    labelled = list(given)
    for number, label in _labels(given, losers).items():
        labelled[number] = dataclasses.replace(given[number], label=label, automatic=True)
    return labelled


def _with_run_labels(
    given: Sequence[Source],
    found: Sequence[list[Found]],
    owners: Mapping[str, int],
    excluded: Callable[[str], bool],
) -> list[Source]:
    """Labels each new run that has a colliding name, in the sources that have published runs."""
    established = set(owners.values())
    losers = {}
    for number, runs in _colliding(given, found, owners).items():
        included = [run for run in runs if not excluded(_name(given[number], run))]
        if included and number in established:
            losers[number] = included
    labelled = list(given)
    for number, label in _labels(given, losers).items():
        run_labels = given[number].run_labels | {run.name: label for run in losers[number]}
        labelled[number] = dataclasses.replace(given[number], run_labels=run_labels)
    return labelled


def _colliding(
    given: Sequence[Source], found: Sequence[list[Found]], owners: Mapping[str, int]
) -> dict[int, list[Found]]:
    """Returns, for each unlabelled source by number, its runs that must give up their names."""
    counts = collections.Counter(
        _name(source, item) for source, items in zip(given, found, strict=True) for item in items
    )
    colliding: dict[int, list[Found]] = {}
    for number, source in enumerate(given):
        if source.label:
            continue
        for item in found[number]:
            name = _name(source, item)
            if counts[name] > 1 and owners.get(name) != number:
                colliding.setdefault(number, []).append(item)
    return colliding


def _labels(given: Sequence[Source], losers: Mapping[int, list[Found]]) -> dict[int, str]:
    """Returns a label for each of these sources: the one its runs have already, or a new one."""
    folders = {number: _folder(runs[0]) for number, runs in losers.items()}
    taken = {label for source in given for label in (source.label, *source.run_labels.values())}
    labels = {}
    for number, folder in folders.items():
        others = [other for n, other in folders.items() if n != number]
        earlier = next(iter(given[number].run_labels.values()), None)
        labels[number] = earlier or _label(folder, others, taken)
    return labels


def _folder(item: Found) -> str:
    return item.path.removesuffix(item.name).rstrip("/")


def _label(folder: str, others: Sequence[str], taken: set[str]) -> str:
    """Returns the folder's name, with as many of its parents as tell it from the others."""
    parts = [part for part in folder.split("/") if part]
    least = 1 + max((sources.shared_suffix(folder, other) for other in others), default=0)
    labels = ("/".join(parts[-count:]) for count in range(least, len(parts) + 1))
    return next((label for label in labels if label not in taken), files.base_name(folder))
