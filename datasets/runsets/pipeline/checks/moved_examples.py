"""Finding held-out examples that pass into a train run, by comparing their values.

That happens where runs are cut from one file by position, as blocks of rows or a builder's own
splits are, where a built source gets a new version, and where a run that was made in Python comes
back under another name.
"""

import collections
import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from runsets import digests
from runsets.errors import DataError, count
from runsets.pipeline.built_sources.versions import source_of
from runsets.pipeline.checks.moves import Move, whole_and_part
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.transaction import Context
from runsets.store import run_names
from runsets.store.held_out import is_held_out
from runsets.store.manifest import RunEntry

# The kind `tfds` keeps the origins that an example had before.
_ORIGIN = re.compile(r"(source_)*origin/")


def find(context: Context, outcomes: Sequence[Outcome], known: Sequence[Move]) -> list[Move]:
    """Returns the moves among runs that changed, unless some move into train is `known`."""
    old = context.published
    if not old or any(not is_held_out(move.after) for move in known):
        return []
    new = {each.name: each.entry for each in outcomes if each.entry}
    leaving: dict[str | None, list[RunEntry]] = collections.defaultdict(list)
    for run in old.values():
        if is_held_out(run.split) and _has_changed(run, new):
            leaving[source_of(run)].append(run)
    arriving: dict[str | None, list[Outcome]] = collections.defaultdict(list)
    for outcome in outcomes if leaving else ():
        entry = outcome.entry
        if entry and outcome.receipt and source_of(entry) in leaving and _has_changed(entry, old):
            arriving[source_of(entry)].append(outcome)
    moves: list[Move] = []
    for source, arrivals in arriving.items():
        # Damaged shards are mended or reported when the snapshot is written.
        with contextlib.suppress(DataError, FileNotFoundError):
            moves += _moves(context, leaving[source], arrivals)
    return moves


def _has_changed(run: RunEntry, others: Mapping[str, RunEntry]) -> bool:
    """Returns whether a run that can trade examples with others is not among them as it is."""
    other = others.get(run.name)
    if not run.source:
        return other is None
    if other and other.uuid == run.uuid:
        return False
    _, part = whole_and_part(run.name, run.source)
    is_block = part.rpartition("/")[2].isdigit() or run_names.is_bundle(part)
    return is_block or part == run.source_split


def _moves(
    context: Context, leaving: Sequence[RunEntry], arrivals: Sequence[Outcome]
) -> Iterator[Move]:
    # It imports NumPy, which a driver does without.
    from runsets.pipeline.run_records import picks

    assert context.previous
    in_train = [each for each in arrivals if each.entry and not is_held_out(each.entry.split)]
    if not in_train:
        return
    holders = {
        digest: run
        for run in leaving
        for digest in _digests(context.previous.picks(run.name).records())
    }
    # Equal examples may be many: only one that is no longer held out has moved.
    for outcome in arrivals:
        if outcome.entry and is_held_out(outcome.entry.split):
            for digest in _digests(picks(context, outcome).records()):
                holders.pop(digest, None)
    for outcome in in_train if holders else ():
        assert outcome.entry
        found = set(_digests(picks(context, outcome).records())) & holders.keys()
        for run, number in collections.Counter(holders[each] for each in found).items():
            what = f"{count(number, 'example')} of {run.name}, now in {outcome.name}"
            yield Move(what, run.split, outcome.entry.split)


def _digests(records: Iterable[bytes]) -> Iterator[str]:
    """Yields a digest of each example without its origin."""
    from runsets.codecs import tf_example

    for record in records:
        hasher = digests.hasher()
        for key, (start, end) in sorted(tf_example.scan(record).items()):
            if not _ORIGIN.match(key):
                hasher.update(key.encode())
                hasher.update(memoryview(record)[start:end])
        yield hasher.hexdigest()
