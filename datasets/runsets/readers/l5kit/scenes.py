"""A store's scenes: which rows belong to each, and those rows detached from the store."""

import dataclasses
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from runsets import digests, json_text
from runsets.errors import DataError
from runsets.readers.l5kit.arrays import Array, read_file
from runsets.readers.runs import Run

ATTRIBUTES = ".zattrs"
FACES = "traffic_light_faces"
# The field of a scene, or of a frame, that points into each array.
INTERVALS = {
    "frames": "frame_index_interval",
    "agents": "agent_index_interval",
    FACES: "traffic_light_faces_index_interval",
}

Table: TypeAlias = dict[str, np.ndarray]
Rows: TypeAlias = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Scene:
    """One scene's rows by array, as pieces of chunks, with intervals relative to the scene."""

    pieces: dict[str, list[np.ndarray]]
    labels: list[str]

    def table(self, array: str) -> Table:
        """Returns an array's rows, field by field."""
        pieces = self.pieces[array]
        return {name: _column(pieces, name) for name in pieces[0].dtype.names or ()}

    def digests(self) -> dict[str, str]:
        """Returns a digest of each array's rows, wherever in the store they lie."""
        found = {"labels": digests.of_json(self.labels)}
        for array, pieces in self.pieces.items():
            digest = digests.hasher(str(pieces[0].dtype.descr).encode())
            for piece in pieces:
                digest.update(piece.view(np.uint8).data)
            found[array] = digest.hexdigest()
        return found


class Store:
    """The store that a run lies in, as far as the run's files reach."""

    def __init__(self, run: Run) -> None:
        self._labels = _labels(read_file(run, ATTRIBUTES))
        self.arrays = {name: Array(run, name) for name in ("scenes", "frames", "agents")}
        # The frames' fields tell the format version more surely than its number does.
        if INTERVALS[FACES] in (self.arrays["frames"].layout.dtype.names or ()):
            self.arrays[FACES] = Array(run, FACES)
        for target in self.arrays.keys() - {"scenes"}:
            _check_field(self.arrays["scenes" if target == "frames" else "frames"], target)

    def __len__(self) -> int:
        return self.arrays["scenes"].layout.rows

    def locate(self, number: int) -> Iterator[tuple[str, Rows]]:
        """Yields a scene's rows in each array. Each is checked before it is followed."""
        yield "scenes", (number, number + 1)
        frames = self._follow("scenes", (number, number + 1), "frames")
        if frames[0] == frames[1]:
            raise DataError(f"scenes, row {number}: found no frames, expected at least one")
        yield "frames", frames
        for target in ("agents", FACES):
            if target in self.arrays:
                yield target, self._follow("frames", frames, target)

    def scene(self, number: int) -> Scene:
        """Returns the scene in one row of `scenes`."""
        located = dict(self.locate(number))
        pieces = {name: self.arrays[name].pieces(*rows) for name, rows in located.items()}
        for name in ("scenes", "frames"):
            pieces[name] = [piece.copy() for piece in pieces[name]]
        for target in located.keys() - {"scenes"}:
            for piece in pieces["scenes" if target == "frames" else "frames"]:
                piece[INTERVALS[target]] -= located[target][0]
        return Scene(pieces, self._labels)

    def _follow(self, source: str, rows: Rows, target: str) -> Rows:
        field, total = INTERVALS[target], self.arrays[target].layout.rows
        intervals = np.concatenate([piece[field] for piece in self.arrays[source].pieces(*rows)])
        starts, ends = intervals.T
        outside = (starts < 0) | (ends < starts) | (ends > total)
        apart = np.append(False, starts[1:] != ends[:-1])
        faulty = outside | apart
        if not faulty.any():
            return int(starts[0]), int(ends[-1])
        row = int(faulty.argmax())
        if outside[row]:
            expected = f"a range within the {total:,} rows of {target}"
        else:
            expected = f"it to start at {ends[row - 1]}, where the row before ends"
        raise DataError(
            f"{source}, row {rows[0] + row}: {field}: found {intervals[row].tolist()}, "
            f"expected {expected}. The store is damaged, or was not written to its end"
        )


def _column(pieces: list[np.ndarray], name: str) -> np.ndarray:
    # Copied as opaque values, since NumPy would loop over a field's two or three numbers apart.
    fields = pieces[0].dtype.fields
    assert fields is not None
    dtype, offset = fields[name][:2]
    opaque = np.concatenate([piece.getfield(f"V{dtype.itemsize}", offset) for piece in pieces])
    column: np.ndarray = opaque.view(dtype.base).reshape(len(opaque), *dtype.shape)
    return column


def _labels(data: bytes) -> list[str]:
    attributes = json_text.parse(data, ATTRIBUTES)
    version = attributes.get("format_version") if isinstance(attributes, dict) else None
    if version not in (1, 2):
        raise DataError(f"{ATTRIBUTES}: format_version: found {version!r:.60}, expected 1 or 2")
    labels = attributes.get("labels", [])
    if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
        raise DataError(f"{ATTRIBUTES}: labels: found {labels!r:.60}, expected a list of names")
    return labels


def _check_field(array: Array, target: str) -> None:
    field, dtype = INTERVALS[target], array.layout.dtype
    found = dtype[field] if field in (dtype.names or ()) else None
    if found is None or found.shape != (2,) or found.base.kind not in "iu":
        raise DataError(
            f"{array.layout_file}: {field}: found {'nothing' if found is None else found}, "
            "expected a field of two integers"
        )
