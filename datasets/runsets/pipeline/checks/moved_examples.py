"""Finding held-out examples that pass into a train run, by comparing their values.

That happens where runs are cut from one file by position, as blocks of rows or a builder's own
splits are, where a built source gets a new version, where published runs trade content, and where
a run that was made in Python comes back under another name.
"""

import collections
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from runsets import digests
from runsets.errors import DataError, count
from runsets.executors.jobs import Failure, Job
from runsets.pipeline.built_sources.versions import source_of
from runsets.pipeline.checks.moves import Move, is_block, whole_and_part
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.transaction import Context
from runsets.store import renames
from runsets.store.held_out import is_held_out
from runsets.store.manifest import RunEntry

if TYPE_CHECKING:
    from runsets.shards.scattered_read import Picks

# The kind `tfds` keeps the origins that an example had before.
_ORIGIN = re.compile(r"(source_)*origin/")


def find(context: Context, outcomes: Sequence[Outcome], known: Sequence[Move]) -> list[Move]:
    """Returns the moves among runs that changed, unless some move into train is `known`."""
    old = context.published
    if not old or any(not is_held_out(move.after) for move in known):
        return []
    new = {each.name: each.entry for each in outcomes if each.entry}
    held = [run for run in old.values() if is_held_out(run.split)]
    converted = [(each, each.entry) for each in outcomes if each.entry and each.receipt]
    cut = [run for run in held if _is_cut_anew(run, new)]
    sources = set(map(source_of, cut))
    arrivals = [o for o, run in converted if source_of(run) in sources and _is_cut_anew(run, old)]
    moves = list(_moves(context, cut, arrivals))
    if moves:
        return moves
    changed = {run.name for run in renames.absent_from(new, old)}
    edited = [run for run in held if run.source and run.name in changed]
    return list(_moves(context, edited, [o for o, run in converted if run.name in changed]))


def _is_cut_anew(run: RunEntry, others: Mapping[str, RunEntry]) -> bool:
    """Returns whether a run whose bounds can shift is not among the others as it is."""
    other = others.get(run.name)
    if not run.source:
        return other is None
    if other and other.uuid == run.uuid:
        return False
    _, part = whole_and_part(run.name, run.source)
    return is_block(part) or part == run.source_split


def _moves(
    context: Context, leaving: Sequence[RunEntry], arrivals: Sequence[Outcome]
) -> Iterator[Move]:
    split_of = {each.name: each.entry.split for each in arrivals if each.entry}
    in_train = [each for each in arrivals if not is_held_out(split_of[each.name])]
    if not leaving or not in_train:
        return
    # It imports NumPy, which a driver does without.
    from runsets.pipeline.run_records import picks

    assert context.previous
    before = [context.previous.picks(run.name) for run in leaving]
    after = [picks(context, each) for each in arrivals if is_held_out(split_of[each.name])]
    held = dict(_digests(context, before + after))
    holders = {each: run for number, run in enumerate(leaving) for each in held.pop(number)}
    # Equal examples may be many: only one that is no longer held out has moved.
    for each in set().union(*held.values()):
        holders.pop(each, None)
    if not holders:
        return
    trained = _digests(context, [picks(context, each) for each in in_train])
    shared = {number: found & holders.keys() for number, found in trained}
    for number, outcome in enumerate(in_train):
        owners = collections.Counter(holders[each] for each in sorted(shared[number]))
        for run, examples in owners.items():
            what = f"{count(examples, 'example')} of {run.name}, now in {outcome.name}"
            yield Move(what, run.split, split_of[outcome.name])


def _digests(context: Context, runs: Sequence["Picks"]) -> Iterator[tuple[int, set[str]]]:
    # Damaged shards are mended or reported when the snapshot is written.
    for number, result in context.workers.run("Comparing", map(Digests, runs), len(runs)):
        yield number, set() if isinstance(result, Failure) else result


@dataclasses.dataclass(frozen=True)
class Digests(Job[set[str]]):
    """Gives a digest of each of a run's examples, without its origin."""

    picks: "Picks"

    def __call__(self) -> set[str] | Failure:
        try:
            return set(map(_digest, self.picks.records()))
        except (DataError, FileNotFoundError) as error:
            return Failure(str(error))


def _digest(record: bytes) -> str:
    from runsets.codecs import example_parsing

    hasher = digests.hasher()
    for key, (start, end) in sorted(example_parsing.scan(record).items()):
        if not _ORIGIN.match(key):
            hasher.update(key.encode())
            hasher.update(memoryview(record)[start:end])
    return hasher.hexdigest()
