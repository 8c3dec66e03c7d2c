"""Keeping `--exclude` and `--assign` in force when runs change their names."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from runsets import quoting
from runsets.errors import abridged
from runsets.pipeline.finding import sources
from runsets.store import run_names
from runsets.store.manifest import Settings, Source


class Unmatched(NamedTuple):
    """What to say of rules that match no run: always, and before going on."""

    warnings: list[str]
    concerns: list[str]


def following_labels(old: Settings, new: Settings) -> Settings:
    """Returns the settings with inherited globs rewritten for each source that has a new label."""
    before = [_same_source(source, old, new) for source in new.sources]
    labels = [(a.label, b.label) for a, b in zip(before, new.sources, strict=True) if a]
    if all(was == now for was, now in labels):
        return new

    def rewritten(glob: str, inherited: Collection[str]) -> Iterator[str]:
        owners = [(a, b) for a, b in labels if a and glob.startswith((f"{a}/", _prefix(a)))]
        owners = owners or [(a, b) for a, b in labels if not a]
        if glob not in inherited or glob.startswith("*") or not owners:
            yield glob
            return
        for was, now in owners:
            rest = glob.removeprefix(_prefix(was) if glob.startswith(_prefix(was)) else f"{was}/")
            yield _prefix(now) + rest

    exclude = [each for glob in new.exclude for each in rewritten(glob, old.exclude)]
    assign = {
        each: split for glob, split in new.assign.items() for each in rewritten(glob, old.assign)
    }
    return dataclasses.replace(new, exclude=tuple(dict.fromkeys(exclude)), assign=assign)


def unmatched(
    old: Settings, new: Settings, found: Collection[str], published: Collection[str]
) -> Unmatched:
    """Notices globs that are new and match nothing, as a typo would, and those that lose hold.

    `found` has the names of the runs in the sources, also of those that are excluded.
    """
    rules = [(glob, glob in old.exclude, "--exclude", glob) for glob in new.exclude]
    rules += [
        (glob, glob in old.assign, "--assign", f"{split}={glob}")
        for glob, split in new.assign.items()
    ]
    if not rules:
        return Unmatched([], [])
    arrived = [name for name in found if name not in published]
    are_renamed = _naming(old) != _naming(new) and arrived and not set(published) <= set(found)
    gone = set(published).difference(found) if arrived else ()
    emptied = _folders(gone) - _folders(found) if gone else set()
    hint = f"Names look like: {abridged(dict.fromkeys([*found, *published]), 3)}."
    # A block of rows or lines is named by its first, so the name outlives a change of size.
    is_resized = _block_sizes(old) != _block_sizes(new)
    blocks = [name for name in found if is_resized and name.rpartition("/")[2].isdigit()]
    warnings, lapsed, resized = [], [], []
    for glob, inherited, flag, value in rules:
        matches = run_names.matcher([glob])
        hit = [name for name in blocks if inherited and matches(name)]
        if any(not matches(f"{name.rpartition('/')[0]}/") for name in hit):
            resized.append(quoting.command(flag, value))
        may_have_lapsed = are_renamed or _has_left_its_folder(glob, emptied, arrived)
        if (inherited and not may_have_lapsed) or any(map(matches, found)):
            continue
        if inherited and _is_widened(glob, flag, old, new):
            continue
        if inherited:
            lapsed.append(quoting.command(flag, value))
            warnings.append(f"{lapsed[-1]} matches no run under the new names. {hint}")
        elif not any(map(matches, published)):
            warnings.append(f"{flag} {glob} matches no run. {hint}")
    concerns = []
    if lapsed:
        concerns.append(f"give runs new names, none of which matches {abridged(lapsed)}")
    if resized:
        concerns.append(f"change which rows or lines are meant by {abridged(resized)}")
    return Unmatched(warnings, concerns)


def _is_widened(glob: str, flag: str, old: Settings, new: Settings) -> bool:
    """Returns whether this build adds a rule that covers all that an old one did."""
    if flag == "--exclude":
        added = [each for each in new.exclude if each not in old.exclude]
    else:
        alike = [each for each, split in new.assign.items() if split == new.assign[glob]]
        added = [each for each in alike if each not in old.assign]
    return any(map(run_names.matcher(added), run_names.containers(glob)))


def _folders(names: Iterable[str]) -> set[str]:
    """Returns the names of the folders and files that these runs lie in."""
    return {each for name in names for each in run_names.containers(name)[1:]}


def _has_left_its_folder(glob: str, emptied: Collection[str], arrived: Sequence[str]) -> bool:
    """Returns whether a glob's folder has lost its runs, and the rest of it fits a new one."""
    folder = next((each for each in run_names.containers(glob)[1:] if each in emptied), None)
    if folder is None:
        return False
    return any(map(run_names.matcher(["*" + glob.removeprefix(folder)]), arrived))


def _same_source(source: Source, old: Settings, new: Settings) -> Source | None:
    """Returns what a source was in the last build, also if it has moved."""
    same = [each for each in old.sources if each.path == source.path]
    if not same:
        paths = {each.path for each in new.sources}
        same = sources.most_alike(source.path, [s for s in old.sources if s.path not in paths])
    return next((each for each in same if each.label == source.label), same[0] if same else None)


def _prefix(label: str) -> str:
    return f"{quoting.literal(label)}/" if label else ""


def _block_sizes(settings: Settings) -> set[object]:
    options = [settings.options, *(source.options for source in settings.sources)]
    return {each.get("block") for each in options}


def _naming(settings: Settings) -> Sequence[object]:
    """Returns all that shapes the runs' names."""
    own = [(each.path, each.label, each.kind, each.options) for each in settings.sources]
    return settings.kind, settings.options, own
