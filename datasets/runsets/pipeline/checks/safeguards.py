"""Noticing what a user would regret: lost or moved runs, and copies across splits."""

import collections
from collections.abc import Mapping, Sequence

from runsets.errors import abridged, count
from runsets.store import renames
from runsets.store.manifest import RunEntry

_MOST_COPIES = 10


def concerns(old: Mapping[str, RunEntry], new: Mapping[str, RunEntry]) -> list[str]:
    """Returns the reasons for which going from `old` to `new` runs needs confirming."""
    moves = [
        f"{name} ({run.split} to {new[name].split})"
        for name, run in old.items()
        if name in new and new[name].split != run.split
    ]
    renamed = renames.find(old, new)
    moves += [
        f"{name}, now {run.name} ({old[name].split} to {run.split})"
        for name, run in renamed.items()
        if run.split != old[name].split
    ]
    lost = [name for name in old if name not in new and name not in renamed]
    found = []
    if moves:
        found.append(
            f"move {count(len(moves), 'published run')} to another split: {abridged(moves)}"
        )
    if len(lost) > 1 and 10 * len(lost) > len(old):
        found.append(f"drop {len(lost)} of the {len(old)} published runs: {abridged(lost)}")
    return found


def copies(runs: Sequence[RunEntry]) -> list[str]:
    """Returns warnings for runs with equal content, first those that span splits."""
    seen = collections.Counter(run.digest for run in runs)
    by_content = collections.defaultdict(list)
    for run in runs:
        if run.examples and seen[run.digest] > 1:
            by_content[run.digest, run.recipe].append(run)
    leaks, repeats = [], []
    for same in by_content.values():
        splits = {run.split: run.name for run in reversed(same)}  # The first run in each.
        if len(splits) > 1:
            named = ", ".join(f"{name} ({split})" for split, name in sorted(splits.items()))
            more = f" and {len(same) - len(splits)} more" if len(same) > len(splits) else ""
            leaks.append(
                f"LEAK between splits: the runs {named}{more} have the same content. "
                "Leave the copies out with --exclude, or keep them together with --group-by."
            )
        elif len(same) > 1:
            names = abridged(run.name for run in same)
            repeats.append(f"The runs {names} have the same content (all in {same[0].split}).")
    warnings = leaks + repeats
    if len(warnings) > _MOST_COPIES:
        rest = f"{len(warnings) - _MOST_COPIES} more sets of runs have the same content"
        warnings[_MOST_COPIES:] = [f"{rest}; {len(leaks)} of all {len(warnings)} span splits."]
    return warnings
