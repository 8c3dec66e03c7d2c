"""An l5kit example as a scene from above."""

from collections.abc import Iterable, Mapping

import numpy as np

from runsets import schema
from runsets.display import Display, Example, Scene, UserType
from runsets.display.layers import Array

_SCENE_FIELDS = (
    "frames/ego_translation",
    "frames/ego_rotation",
    "frames/agent_index_interval",
    "agents/centroid",
    "agents/extent",
    "agents/yaw",
    "agents/track_id",
)
# A store does not record the recording car's size. This is a usual car's, in metres.
_EGO_SIZE = (4.8, 1.9)
_EGO_TRACK = -1
_LABEL_WORDS = {
    UserType.PEDESTRIAN: ("PEDESTRIAN",),
    UserType.CYCLIST: ("CYCL",),
    UserType.VEHICLE: ("_CAR", "_VAN", "TRAM", "BUS", "TRUCK", "VEHICLE"),
}


class L5kitDisplay(Display):
    """Draws the agents and the recording car. A store holds no map."""

    def recognises(self, fields: Mapping[str, schema.Field]) -> bool:
        return all(path in fields for path in _SCENE_FIELDS)

    def scene(self, example: Example) -> Scene | None:
        frames = np.arange(len(example["frames/ego_translation"]))
        if not len(frames):
            return None
        agents = np.column_stack(
            [example["agents/centroid"], example["agents/extent"][:, :2], example["agents/yaw"]]
        )
        frame_ends = example["frames/agent_index_interval"][:, 1]
        agent_frames = np.searchsorted(frame_ends, np.arange(len(agents)), side="right")
        agent_tracks = example["agents/track_id"].astype(np.int64)
        return Scene(
            length=len(frames),
            boxes=np.concatenate([agents, _ego_boxes(example)]),
            steps=np.concatenate([agent_frames, frames]),
            tracks=np.concatenate([agent_tracks, np.full_like(frames, _EGO_TRACK)]),
            types=np.concatenate([_agent_types(example), np.full_like(frames, UserType.EGO)]),
        )

    def counts(self, example: Example) -> Mapping[str, Iterable[str]]:
        """Counts each tracked agent once, under the label that is likeliest over its frames."""
        if not example.has("labels", "agents/label_probabilities") or not len(example["labels"]):
            return {}
        labels, probabilities = example["labels"], example["agents/label_probabilities"]
        tracks, track_of_row = np.unique(example["agents/track_id"], return_inverse=True)
        sums = np.zeros((len(tracks), probabilities.shape[1]))
        np.add.at(sums, track_of_row, probabilities)
        return {"agents by label": labels[sums.argmax(1).clip(max=len(labels) - 1)]}


def _ego_boxes(example: Example) -> Array:
    positions = example["frames/ego_translation"][:, :2]
    sizes = np.broadcast_to(_EGO_SIZE, positions.shape)
    rotations = example["frames/ego_rotation"]
    yaws = np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0])
    return np.column_stack([positions, sizes, yaws])


def _agent_types(example: Example) -> Array:
    if not example.has("labels", "agents/label_probabilities") or not len(example["labels"]):
        return np.full(len(example["agents/centroid"]), UserType.VEHICLE)
    by_column = np.array([_user_type(str(label)) for label in example["labels"]])
    likeliest = example["agents/label_probabilities"].argmax(1)
    return np.asarray(by_column[likeliest.clip(max=len(by_column) - 1)])


def _user_type(label: str) -> UserType:
    for user_type, words in _LABEL_WORDS.items():
        if any(word in label for word in words):
            return user_type
    return UserType.OTHER
