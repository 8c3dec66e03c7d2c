"""Listing the runs inside a file or store, such as the episodes of an HDF5 file."""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from runsets import digests
from runsets.errors import DataError
from runsets.executors.jobs import Failure, Job
from runsets.executors.workers import Workers
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.relisting import change_since_listing, failure_of
from runsets.pipeline.finding.stamps import Stamps, pieces_key
from runsets.readers import advice
from runsets.readers.blame import blaming_the_run
from runsets.readers.reader import Reader
from runsets.readers.runs import Run
from runsets.store import run_names

_Rule: TypeAlias = Callable[[str], bool]


@dataclasses.dataclass(frozen=True)
class Divide(Job[list[str]]):
    """Returns a line of JSON for each run inside a file or store.

    JSON is small, and gives a reader the same values now as later from the stamps.
    """

    reader: Reader
    whole: Found

    def __call__(self) -> list[str] | Failure:
        whole = self.whole.unpack()
        try:
            with blaming_the_run(), advice.reading_with(self.reader):
                pieces = [_as_line(piece, whole) for piece in self.reader.divide(whole)]
        except DataError as error:
            return failure_of(error, self.reader, whole, patient=self.whole.patient)
        return change_since_listing(self.reader, whole, patient=self.whole.patient) or pieces


def divides(reader: Reader) -> bool:
    """Returns whether what a reader finds may hold several runs."""
    return type(reader).divide is not Reader.divide


def divide(
    workers: Workers,
    readers: Sequence[Reader],
    wholes: Sequence[Found],
    known: Stamps,
    rules: Sequence[str] = (),
) -> tuple[list[Found], Stamps]:
    """Returns the runs inside the wholes, and stamps that remember them.

    `readers` has each source's. What a reader does not divide is returned as it is. `rules` are
    the globs of `--exclude` and `--assign`.
    """
    dividing = [divides(reader) for reader in readers]
    undivided = [whole for whole in wholes if not dividing[whole.source]]
    wholes = [whole for whole in wholes if dividing[whole.source]]
    pieces: dict[str, list[str] | Failure] = {}
    jobs = []
    for whole in wholes:
        remembered = whole.failure or known.pieces(whole)
        if remembered is None:
            jobs.append(Divide(readers[whole.source], whole))
        else:
            pieces[whole.name] = remembered
    for number, result in workers.run("Listing", jobs, len(jobs), "sources"):
        pieces[jobs[number].whole.name] = result
    listed = {
        pieces_key(whole): [whole.stamp, pieces[whole.name]]
        for whole in wholes
        if whole.stamp and not isinstance(pieces[whole.name], Failure)
    }
    tests = [run_names.matcher([glob]) for glob in rules]
    runs = [
        run
        for whole in wholes
        for run in runs_inside(readers[whole.source], whole, pieces[whole.name], tests)
    ]
    return undivided + runs, known.confirming(listed)


def runs_inside(
    reader: Reader, whole: Found, pieces: list[str] | Failure, rules: Sequence[_Rule] = ()
) -> list[Found]:
    """Returns the runs inside `whole`, given the result of its `Divide` job."""
    if isinstance(pieces, Failure):
        return [whole._replace(failure=pieces)]
    if not pieces:
        return [whole._replace(failure=Failure("it holds no runs"))]
    run = whole.unpack()
    found = []
    for part, names, split, detail in map(json.loads, pieces):
        piece = run.piece(part, files=names, split=split, detail=detail)
        members = reader.members(piece)
        if members:
            found += _bundle(reader, whole, piece, members, rules)
        else:
            found.append(_inside(whole, piece))
    if len({each.name for each in found}) != len(found):
        raise DataError(f"{whole.path}: the reader gave two runs inside it the same name.")
    return found


def _bundle(
    reader: Reader, whole: Found, run: Run, members: Mapping[str, Run], rules: Sequence[_Rule]
) -> list[Found]:
    """Returns a bundle and, as runs of their own, the members that a rule singles out."""
    singling = [rule for rule in rules if not rule(f"{whole.name}/{run.part}")]
    apart = {part for part in members if any(rule(f"{whole.name}/{part}") for rule in singling)}
    found = [_inside(whole, members[part]) for part in members if part in apart]
    staying = tuple(part for part in members if part not in apart)
    if staying:
        rest = reader.with_members(run, staying) if apart else run
        found.append(_inside(whole, rest)._replace(members=staying))
    return found


def _inside(whole: Found, piece: Run) -> Found:
    # Only its own files count, so that a change elsewhere in a store costs it nothing.
    listing = [piece.path, dict(piece.files), piece.detail]
    name = f"{whole.name}/{piece.part}" if piece.part else whole.name
    found = Found.of(
        name, piece, digests.of_json(listing) if whole.stamp else None, source=whole.source
    )
    return found._replace(patient=True) if whole.patient else found


def _as_line(piece: Run, whole: Run) -> str:
    names = None if piece.files is whole.files else list(piece.files)
    return json.dumps([piece.part, names, piece.split, piece.detail])
