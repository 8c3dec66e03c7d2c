"""Noticing what a user would regret: lost or moved runs, and copies across splits."""

import collections
from collections.abc import Sequence

from runsets.errors import abridged, count
from runsets.pipeline.checks.moves import Moves
from runsets.store.manifest import RunEntry

_MOST_COPIES = 10
_MOST_MOVES = 20


def concerns(moves: Moves, published: int) -> list[str]:
    """Returns the reasons for which a build needs confirming, given how many runs it had."""
    found = []
    if moves.certain:
        runs = count(len(moves.certain), "published run")
        found.append(f"move {runs} to another split: {abridged(moves.certain, _MOST_MOVES)}")
    if moves.possible:
        found.append(
            f"divide files anew, which may move examples of "
            f"{count(len(moves.possible), 'held-out run')}: {abridged(moves.possible, _MOST_MOVES)}"
        )
    lost = moves.lost
    if len(lost) > 1 and 10 * len(lost) > published:
        found.append(f"drop {len(lost)} of the {published} published runs: {abridged(lost)}")
        if moves.untraced:
            found.append(
                "put new runs in train, which leaks if they are changed copies of the held-out "
                f"{abridged(moves.untraced)}"
            )
    return found


def leaks(runs: Sequence[RunEntry]) -> list[str]:
    """Returns only those warnings of `copies` that span splits."""
    spanning, _ = _copy_warnings(runs)
    return spanning[:_MOST_COPIES]


def copies(runs: Sequence[RunEntry]) -> list[str]:
    """Returns warnings for runs with equal content, first those that span splits."""
    spanning, repeats = _copy_warnings(runs)
    warnings = spanning + repeats
    if len(warnings) > _MOST_COPIES:
        rest = f"{len(warnings) - _MOST_COPIES} more sets of runs have the same content"
        warnings[_MOST_COPIES:] = [f"{rest}; {len(spanning)} of all {len(warnings)} span splits."]
    return warnings


def _copy_warnings(runs: Sequence[RunEntry]) -> tuple[list[str], list[str]]:
    """Returns a warning for each set of equal runs that spans splits, and for each other set."""
    seen = collections.Counter(run.digest for run in runs)
    by_content = collections.defaultdict(list)
    for run in runs:
        if run.examples and seen[run.digest] > 1:
            # Neither options nor edits make a copy another recording.
            by_content[run.digest, "" if run.source else run.recipe].append(run)
    spanning, repeats = [], []
    for same in by_content.values():
        splits = {run.split: run.name for run in reversed(same)}  # The first run in each.
        if len(splits) > 1:
            named = ", ".join(f"{name} ({split})" for split, name in sorted(splits.items()))
            more = f" and {len(same) - len(splits)} more" if len(same) > len(splits) else ""
            spanning.append(
                f"LEAK between splits: the runs {named}{more} have the same content. "
                "Leave the copies out with --exclude, or put them in one split with --assign."
            )
        elif len({run.recipe for run in same}) < len(same):
            names = abridged(run.name for run in same)
            repeats.append(f"The runs {names} have the same content (all in {same[0].split}).")
    return spanning, repeats
