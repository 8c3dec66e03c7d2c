"""Listing the runs inside a file or store, such as the episodes of an HDF5 file."""

import dataclasses
import json
from collections.abc import Sequence

from runsets import digests
from runsets.errors import DataError
from runsets.executors.jobs import Failure, Job
from runsets.executors.workers import Workers
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.relisting import change_since_listing, failure_of
from runsets.pipeline.finding.stamps import Stamps, pieces_key
from runsets.readers.blame import blaming_the_run
from runsets.readers.reader import Reader
from runsets.readers.runs import Run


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
            with blaming_the_run():
                pieces = [_as_line(piece, whole) for piece in self.reader.divide(whole)]
        except DataError as error:
            return failure_of(error, self.reader, whole, patient=self.whole.patient)
        return change_since_listing(self.reader, whole, patient=self.whole.patient) or pieces


def divides(reader: Reader) -> bool:
    """Returns whether what a reader finds may hold several runs."""
    return type(reader).divide is not Reader.divide


def divide(
    workers: Workers, readers: Sequence[Reader], wholes: Sequence[Found], known: Stamps
) -> tuple[list[Found], Stamps]:
    """Returns the runs inside the wholes, and stamps that remember them.

    `readers` has each source's. What a reader does not divide is returned as it is.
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
    runs = [run for whole in wholes for run in runs_inside(whole, pieces[whole.name])]
    return undivided + runs, known.confirming(listed)


def runs_inside(whole: Found, pieces: list[str] | Failure) -> list[Found]:
    """Returns the runs inside `whole`, given the result of its `Divide` job."""
    if isinstance(pieces, Failure):
        return [whole._replace(failure=pieces)]
    if not pieces:
        return [whole._replace(failure=Failure("it holds no runs"))]
    run = whole.unpack()
    found = []
    for part, names, split, detail in map(json.loads, pieces):
        piece = run.piece(part, files=names, split=split, detail=detail)
        # Only its own files count, so that a change elsewhere in a store costs it nothing.
        stamp = digests.of_json([piece.path, dict(piece.files), detail]) if whole.stamp else None
        name = f"{whole.name}/{part}" if part else whole.name
        inside = Found.of(name, piece, stamp, source=whole.source)
        found.append(inside._replace(patient=True) if whole.patient else inside)
    if len({each.name for each in found}) != len(found):
        raise DataError(f"{whole.path}: the reader gave two runs inside it the same name.")
    return found


def _as_line(piece: Run, whole: Run) -> str:
    names = None if piece.files is whole.files else list(piece.files)
    return json.dumps([piece.part, names, piece.split, piece.detail])
