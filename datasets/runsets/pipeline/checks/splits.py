"""Choosing each run's split, so that no other run's coming or going can change it."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from runsets.edits.vla import rules as vla_rules
from runsets.errors import abridged
from runsets.store import run_names
from runsets.store.manifest import RunEntry, Settings
from runsets.store.run_names import position

DEFAULT_RATIOS = {"train": 0.9, "test": 0.1}


@dataclasses.dataclass(frozen=True)
class Assignment:
    """The split of each run by name, and of each pinned group."""

    splits: dict[str, str]
    pins: dict[str, str]
    warnings: list[str]


def group_of(name: str, pattern: str | None) -> str:
    """Returns what the pattern captures in a name, else what it matches, else the name."""
    match = re.search(pattern, name) if pattern else None
    if not match:
        return name
    return "/".join(text for text in match.groups() if text is not None) or match[0] or name


def assign(
    runs: Sequence[RunEntry],
    settings: Settings,
    published: Mapping[str, RunEntry],
    ruled: Mapping[str, str],
) -> Assignment:
    """Returns each run's split: assigned, else its source's own, else by its group's hash.

    `ruled` has the split of each group that `--assign-where` or `--hold` places.
    """
    ratios = settings.split or (vla_rules.RATIOS if settings.preset else DEFAULT_RATIOS)
    spans = _spans(ratios)
    groups = {run.name: group_of(run.name, settings.group_by) for run in runs}
    placed = {run.name: ruled.get(groups[run.name]) or own_split(run, settings) for run in runs}
    fixed = {name: split for name, split in placed.items() if split}
    fixed |= assigned_by_name(runs, settings)
    pins = {group: split for group, split in settings.pins.items() if split in spans}
    hashed = {
        group: pins.get(group) or _by_hash(group, spans)
        for name, group in groups.items()
        if name not in fixed
    }
    if settings.hold and not settings.split:
        hashed |= _turned_away(hashed, pins, settings, published, spans)
    warnings = _group_warnings(groups, fixed, hashed, settings.group_by)
    # A written run's split says nothing about whether the sources bring their own.
    sourced = [run for run in runs if run.source is not None] or runs
    if settings.split or not any(run.source_split for run in sourced):
        movable = hashed.keys() - pins.keys() - {group_of(n, settings.group_by) for n in published}
        new_pins = _pins_for_empty_splits(hashed, set(fixed.values()), movable, spans)
        pins |= new_pins
        hashed |= new_pins
        filled = {*hashed.values(), *fixed.values()}
        empty = [split for split in spans if split not in filled]
        if runs and empty:
            warnings.append(
                f"No run falls in {abridged(empty)}, so the dataset lacks that split. "
                f"Add runs, or place some with `--assign {empty[0]}=GLOB`."
            )
    splits = {name: fixed.get(name) or hashed[group] for name, group in groups.items()}
    warnings += _label_warnings(groups, splits, settings)
    return Assignment(splits, pins, warnings)


def own_split(run: RunEntry, settings: Settings) -> str | None:
    """Returns the split that a run came with, unless ratios take its place."""
    # A run that the snapshots own was given its split by the user, so ratios do not override it.
    return run.source_split if settings.split is None or run.source is None else None


def assigned_by_name(runs: Sequence[RunEntry], settings: Settings) -> dict[str, str]:
    """Returns the split of each run that `--assign` names."""
    found: dict[str, str] = {}
    for split, rules in itertools.groupby(settings.assign.items(), key=lambda rule: rule[1]):
        matches = run_names.matcher(glob for glob, _ in rules)
        found.update((run.name, split) for run in runs if matches(run.name))
    return found


def in_order(names: Iterable[str], settings: Settings) -> list[str]:
    """Returns split names in the order in which they were asked for, then any others."""
    asked = list(settings.split or ())

    def rank(name: str) -> tuple[int, list[bool], str]:
        # By stem, since sources also say training, validate and testing.
        usual = [not name.startswith(stem) for stem in ("train", "val", "test")]
        return asked.index(name) if name in asked else len(asked), usual, name

    return sorted(names, key=rank)


def _spans(ratios: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    total = sum(ratios.values())
    edges = itertools.pairwise([0, *itertools.accumulate(r / total for r in ratios.values())])
    return {split: span for split, span in zip(ratios, edges, strict=True) if ratios[split]}


def _by_hash(group: str, spans: Mapping[str, tuple[float, float]]) -> str:
    place = position(group)
    for split, (_, end) in spans.items():
        if place < end:
            return split
    return list(spans)[-1]  # The last end may have been rounded down.


def _turned_away(
    hashed: Mapping[str, str],
    pins: Mapping[str, str],
    settings: Settings,
    published: Mapping[str, RunEntry],
    spans: Mapping[str, tuple[float, float]],
) -> dict[str, str]:
    """Returns another split for each group whose hash would add it to a split that is held."""
    others = [split for split in spans if split not in settings.hold]
    staying = {(group_of(name, settings.group_by), run.split) for name, run in published.items()}
    staying -= set(settings.held.items())
    staying |= set(pins.items())
    return {
        group: others[0]
        for group, split in hashed.items()
        if others and split in settings.hold and (group, split) not in staying
    }


def _pins_for_empty_splits(
    hashed: Mapping[str, str],
    fixed: Collection[str],
    movable: set[str],
    spans: Mapping[str, tuple[float, float]],
) -> dict[str, str]:
    """Returns pins that move the nearest spare group into each empty split."""
    pins: dict[str, str] = {}
    for number, (split, (start, end)) in enumerate(spans.items()):
        placed = {**hashed, **pins}
        sizes = collections.Counter([*placed.values(), *fixed])
        if sizes[split]:
            continue
        unpinned = movable - pins.keys()
        candidates = {group for group in unpinned if sizes[placed[group]] > 1}
        if not candidates and number == 0:
            # The first split is the one to train on, so it may take another's only group.
            candidates = unpinned
        if candidates:
            distances = {g: max(start - position(g), position(g) - end) for g in candidates}
            pins[min(sorted(distances), key=distances.__getitem__)] = split
    return pins


def _group_warnings(
    groups: Mapping[str, str],
    fixed: Mapping[str, str],
    hashed: Mapping[str, str],
    pattern: str | None,
) -> list[str]:
    if not pattern:
        return []
    warnings = []
    unmatched = [name for name in groups if not re.search(pattern, name)]
    if unmatched:
        warnings.append(f"--group-by does not match {abridged(unmatched)}; each is its own group.")
    splits = collections.defaultdict(set)
    for name, group in groups.items():
        splits[group].add(fixed.get(name) or hashed[group])
    torn = [group for group, found in splits.items() if len(found) > 1]
    if torn:
        warnings.append(
            f"--assign or the source's own splits divide these groups: {abridged(torn)}."
        )
    return warnings


def _label_warnings(
    groups: Mapping[str, str], splits: Mapping[str, str], settings: Settings
) -> list[str]:
    """Notices groups that are divided only because the pattern captures an automatic label."""
    labels = {source.label for source in settings.sources if source.automatic}
    labels.update(label for source in settings.sources for label in source.run_labels.values())
    if not settings.group_by or not labels:
        return []
    prefix = re.compile(f"^({'|'.join(map(re.escape, sorted(labels, reverse=True)))})/")
    members = collections.defaultdict(list)
    for name in groups:
        members[group_of(prefix.sub("", name), settings.group_by)].append(name)
    torn = [
        group
        for group, names in members.items()
        if len({groups[name] for name in names}) > 1 and len({splits[name] for name in names}) > 1
    ]
    if not torn:
        return []
    return [
        f"--group-by captures the labels given to colliding names ({abridged(sorted(labels))}), "
        f"which divides these groups between splits: {abridged(torn)}. Use a pattern that does "
        "not depend on how a name starts or, if that is meant, label the sources as LABEL=PATH."
    ]
