"""An episode in the form of RLDS: nested `steps` with their flags, and `episode_metadata`."""

import numpy as np

from runsets import schema
from runsets.readers.episodes import fields
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.episode import Episode, nested, whole_features, whole_values
from runsets.readers.episodes.examples import Examples, spans
from runsets.readers.episodes.fields import Field
from runsets.readers.reader import Contents

_RLDS_NAMES = {
    "obs": "observation",
    "observations": "observation",
    "actions": "action",
    "rewards": "reward",
}


def steps(episode: Episode, *, clip: int | None, file_path: str) -> Contents:
    """Returns the episode as one example, or as examples of at most `clip` steps."""
    aligned, length = episode.aligned()
    timed = _flags(aligned.timed, length) | _renamed(aligned.timed)
    static = {"file_path": fields.of_text(file_path)} | aligned.static

    def examples() -> Examples:
        metadata = nested(whole_values(static))
        for start, stop in spans(length, clip):
            rows = {path: field.rows(start, stop) for path, field in timed.items()}
            yield start, {"steps": nested(rows), "episode_metadata": metadata}

    step = nested({path: field.row_feature for path, field in timed.items()})
    features = {
        "steps": schema.Sequence(step, dataset=True),
        "episode_metadata": whole_features(static),
    }
    return Contents(examples(), features)


def _renamed(timed: dict[str, Field]) -> dict[str, Field]:
    """Returns the fields under RLDS's names, where those are free."""
    present = {path.partition("/")[0] for path in timed}
    taken = set(present)
    new_names = {}
    for old, new in _RLDS_NAMES.items():
        if old in present and new not in taken:
            new_names[old] = new
            taken.add(new)
    if "observation" not in taken:
        new_names["states"] = "observation/states"  # All that a raw robosuite recording observes.
    renamed = {}
    for path, field in timed.items():
        top, slash, rest = path.partition("/")
        renamed[new_names.get(top, top) + slash + rest] = field
    return renamed


def _flags(timed: dict[str, Field], length: int) -> dict[str, Field]:
    step = np.arange(length)
    flags = {
        "is_first": step == 0,
        "is_last": step == length - 1,
        "is_terminal": _terminal(timed.get("dones"), length),
    }
    return {name: fields.of_array(Column.of(values)) for name, values in flags.items()}


def _terminal(dones: Field | None, length: int) -> np.ndarray:
    if dones is None or not isinstance(dones.row_feature, schema.Tensor):
        return np.zeros(length, bool)
    if dones.row_feature.shape not in ((), (1,)):
        return np.zeros(length, bool)
    terminal: np.ndarray = np.asarray(dones.rows(0, length)).reshape(length) != 0
    return terminal
