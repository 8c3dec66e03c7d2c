"""Which examples a report draws: those asked for or a sample of each split, and the suspects."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

from runsets import digests
from runsets.reports import outline
from runsets.reports.flags import SOURCE_FAILS, UNREADABLE, Flag
from runsets.store.manifest import RunEntry
from runsets.store.snapshot import Snapshot

_MOST_SUSPECTS = 12
_MOST_OF_ONE_RUN = 3


@dataclasses.dataclass(frozen=True)
class Sample:
    """An example to draw, by its number within its run.

    Attributes:
      flags: All of its run's.
    """

    run: RunEntry
    number: int
    flags: tuple[Flag, ...] = ()

    @property
    def own_flags(self) -> list[Flag]:
        """The flags that name this example, or the run as a whole."""
        return [f for f in self.flags if f.example == self.number or f.kind == SOURCE_FAILS]


def choose(
    snapshot: Snapshot, flags: Sequence[Flag], most: int, named: Sequence[str] = ()
) -> list[Sample]:
    """Returns `most` examples, at least one of each `named` run, and then those of suspects."""
    damaged = {flag.run for flag in flags if flag.kind == UNREADABLE}
    by_run: dict[str, list[Flag]] = {}
    for flag in flags:
        if flag.run not in damaged and snapshot.runs[flag.run].examples:
            by_run.setdefault(flag.run, []).append(flag)
    if named:
        runs = [snapshot.runs[name] for name in named if name not in damaged]
        turns = _in_turn(_faulty_first(run, by_run.get(run.name, ())) for run in runs)
        chosen = list(itertools.islice(turns, max(most, len(runs))))
    else:
        chosen = list(itertools.islice(_splits_in_turn(snapshot, damaged), most))
    if most:
        chosen += _suspects(by_run, first=[name for name, _ in chosen])
    return [
        Sample(snapshot.runs[name], number, tuple(by_run.get(name, ())))
        for name, number in dict.fromkeys(chosen)
    ]


def _in_turn(groups: Iterable[Iterable[tuple[str, int]]]) -> Iterator[tuple[str, int]]:
    for turn in itertools.zip_longest(*groups):
        yield from (each for each in turn if each is not None)


def _splits_in_turn(snapshot: Snapshot, damaged: set[str]) -> Iterator[tuple[str, int]]:
    by_split: dict[str, list[RunEntry]] = {s.name: [] for s in outline.splits(snapshot.manifest)}
    for run in snapshot.manifest.runs:
        if run.examples and run.name not in damaged:
            by_split[run.split].append(run)
    return _in_turn(map(_shuffled, by_split.values()))


def _shuffled(runs: list[RunEntry]) -> Iterator[tuple[str, int]]:
    """Yields every example once, one of each run first. New runs leave the old in their order."""
    order = sorted((int(digests.of_json(run.name), 16), i) for i, run in enumerate(runs))
    for turn in range(max((run.examples for run in runs), default=0)):
        for start, place in order:
            if turn < runs[place].examples:
                yield runs[place].name, (start + turn) % runs[place].examples


def _faulty_first(run: RunEntry, flags: Sequence[Flag]) -> Iterator[tuple[str, int]]:
    faulty = dict.fromkeys(flag.example for flag in flags)
    others = (number for number in range(run.examples) if number not in faulty)
    return ((run.name, number) for number in itertools.chain(faulty, others))


def _suspects(by_run: dict[str, list[Flag]], first: list[str]) -> list[tuple[str, int]]:
    """Returns a faulty example of each suspect among `first`, and some of each kind of fault."""
    by_kind: dict[str, list[tuple[str, int]]] = {}
    for name, flags in by_run.items():
        examples = list(dict.fromkeys(flag.example for flag in flags))[:_MOST_OF_ONE_RUN]
        for flag in flags:
            if flag.example in examples:
                by_kind.setdefault(flag.kind, []).append((name, flag.example))
    drawn_anyway = [(name, by_run[name][0].example) for name in first if name in by_run]
    others = [
        each for each in dict.fromkeys(_in_turn(by_kind.values())) if each not in drawn_anyway
    ]
    return drawn_anyway + others[:_MOST_SUSPECTS]
