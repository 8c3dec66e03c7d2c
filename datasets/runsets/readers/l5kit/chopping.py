"""l5kit's evaluation set: a scene's first frames, the agents to predict, and their future."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from runsets import limits
from runsets.errors import DataError
from runsets.readers.l5kit.scenes import FACES, INTERVALS, Table

_AGENTS = INTERVALS["agents"]
# From PERCEPTION_LABEL_CAR to PERCEPTION_LABEL_ANIMAL: all but the unknown and ignored.
_CLASSES = slice(3, 16)
_LEAST_AREA = 0.01
_NEEDED = {
    "frames": {"timestamp": (), "ego_translation": (3,)},
    "agents": {
        "centroid": (2,),
        "extent": (3,),
        "yaw": (),
        "track_id": (),
        "label_probabilities": (17,),
    },
}


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """When an agent is seen well enough to be predicted. Metres and degrees."""

    min_probability: float
    max_distance: float
    max_yaw_change: float
    max_area_ratio: float


def check(tables: dict[str, Table], keep: int) -> None:
    """Raises unless the scene can be chopped at `keep` frames."""
    for array, shapes in _NEEDED.items():
        for field, shape in shapes.items():
            column = tables[array].get(field)
            if column is None or column.shape[1:] != shape or column.dtype.kind not in "iuf":
                found = "nothing" if column is None else f"{column.dtype}{list(column.shape[1:])}"
                raise DataError(
                    f"{array}/.zarray: {field}: found {found}, but chopping needs numbers of "
                    f"shape {list(shape)}"
                )
    if "mask" in tables["agents"]:
        raise DataError("agents/.zarray: found a field named mask, which chopping would replace")
    count = len(tables["frames"][_AGENTS])
    if count <= keep:
        raise DataError(
            f"The scene is too short to chop: found {count} frames, expected more than {keep}. "
            "Lower `--option chop`, or skip such scenes with `--on-error skip`"
        )


def first_frames(tables: dict[str, Table], keep: int) -> dict[str, Table]:
    """Returns the scene without what follows its first `keep` frames."""
    interval = tables["scenes"][INTERVALS["frames"]].copy()
    interval[:, 1] = keep
    kept = {"scenes": {**tables["scenes"], INTERVALS["frames"]: interval}}
    kept["frames"] = _rows(tables["frames"], 0, keep)
    for array in tables.keys() & {"agents", FACES}:
        kept[array] = _rows(tables[array], 0, kept["frames"][INTERVALS[array]][-1, 1])
    return kept


def with_targets(tables: dict[str, Table], targets: Table) -> dict[str, Table]:
    """Returns the scene with its targets, and a mask that marks them among its agents."""
    mask = np.zeros(len(tables["agents"]["track_id"]), bool)
    mask[targets["agent_index"]] = True
    return {**tables, "agents": {**tables["agents"], "mask": mask}, "targets": targets}


def select(
    tables: dict[str, Table], frame: int, min_future: int, thresholds: Thresholds
) -> NDArray[np.int64]:
    """Returns the agent rows of one frame that stay usable for `min_future` more frames."""
    frames, agents, first = _frames_and_agents(tables, frame, frame + 1 + min_future)
    start, stop = frames[_AGENTS][0]
    ahead = usable_frames_ahead(frames, agents, thresholds)[: stop - start]
    return np.flatnonzero(ahead >= min_future) + first


def usable_frames_ahead(frames: Table, agents: Table, limit: Thresholds) -> NDArray[np.int64]:
    """Returns, for each agent row, how long its track goes on without a gap or a jump."""
    frame = _frame_of_each_agent(frames)
    order = np.argsort(agents["track_id"], kind="stable")
    area = (agents["extent"][:, 0] * agents["extent"][:, 1])[order]
    smaller, larger = np.minimum(area[:-1], area[1:]), np.maximum(area[:-1], area[1:])
    track = agents["track_id"][order]
    with np.errstate(all="ignore"):  # An empty or NaN box fails its comparison.
        distance = np.hypot(*(agents["centroid"] - frames["ego_translation"][frame, :2]).T)
        known = agents["label_probabilities"][:, _CLASSES].sum(axis=1) > limit.min_probability
        usable = (known & (distance < limit.max_distance))[order]
        turn = (np.degrees(np.diff(agents["yaw"][order].astype(np.float64))) + 180) % 360 - 180
        linked = usable[:-1] & usable[1:] & (track[:-1] == track[1:]) & (np.diff(frame[order]) == 1)
        linked &= np.abs(turn) < limit.max_yaw_change
        linked &= smaller.astype(np.float64) >= _LEAST_AREA
        linked &= (larger / smaller).astype(np.float64) < limit.max_area_ratio
    chain_ends = np.flatnonzero(np.append(~linked, True))
    position = np.arange(len(order))
    ahead = np.empty(len(order), np.int64)
    ahead[order] = chain_ends[np.searchsorted(chain_ends, position)] - position
    return ahead


def future(tables: dict[str, Table], frame: int, rows: NDArray[np.int64], steps: int) -> Table:
    """Returns where the agents in `rows` go after `frame`, in metres along the world's axes."""
    limits.check("bytes of future offsets", len(rows) * steps * 16, limits.ARRAY_BYTES)
    offsets = np.zeros((len(rows), steps, 2))
    availability = np.zeros((len(rows), steps), bool)
    tracks = tables["agents"]["track_id"][rows]
    frames, later, _ = _frames_and_agents(tables, frame + 1, frame + 1 + steps)
    step = _frame_of_each_agent(frames)
    for target, row in enumerate(rows):
        seen = np.flatnonzero(later["track_id"] == tracks[target])
        when, first = np.unique(step[seen], return_index=True)
        origin = tables["agents"]["centroid"][row].astype(np.float64)
        offsets[target, when] = later["centroid"][seen[first]] - origin
        availability[target, when] = True
    return {
        "agent_index": rows,
        "timestamp": np.full(len(rows), tables["frames"]["timestamp"][frame]),
        "track_id": tracks,
        "offsets": offsets,
        "availability": availability,
    }


def _frames_and_agents(tables: dict[str, Table], start: int, stop: int) -> tuple[Table, Table, int]:
    frames = _rows(tables["frames"], start, stop)
    first, last = int(frames[_AGENTS][0, 0]), int(frames[_AGENTS][-1, 1])
    return frames, _rows(tables["agents"], first, last), first


def _frame_of_each_agent(frames: Table) -> NDArray[np.int64]:
    starts, ends = frames[_AGENTS].astype(np.int64).T
    return np.repeat(np.arange(len(starts)), ends - starts)


def _rows(table: Table, start: int, stop: int) -> Table:
    return {field: column[start:stop] for field, column in table.items()}
