"""What ManiSkill, Minari, LIBERO and RoboCasa put in and beside their files."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from runsets import json_text
from runsets.errors import DataError
from runsets.readers.episodes import names
from runsets.readers.episodes.columns import Column
from runsets.readers.runs import Run

MANISKILL = "traj_*"
MINARI = "episode_*"
# Attributes that are JSON with the instruction in it: RoboCasa's and LIBERO's.
_JSON_ATTRIBUTES = ("ep_meta", "problem_info")
_MINARI_TOTALS = ("total_episodes", "total_steps")


def pattern(top_names: list[str]) -> str | None:
    """Returns the pattern of a file's episodes, if its top is ManiSkill's or Minari's."""
    for each in (MANISKILL, MINARI):
        if top_names and all(re.fullmatch(f"{each[:-1]}[0-9]+", name) for name in top_names):
            return each
    return None


def maniskill_descriptions(run: Run) -> dict[str, dict[str, Any]]:
    """Returns what the JSON file beside a recording says of the file and of each episode."""
    name = next((name for name in run.files if name.endswith(".json")), None)
    if name is None:
        return {}
    document = json_text.parse(run.read(name), name)
    try:
        episodes = {f"traj_{each['episode_id']}": each for each in document.pop("episodes")}
    except (AttributeError, KeyError, TypeError) as error:
        raise DataError(
            f"{name}: expected ManiSkill's list `episodes`, each with an episode_id. "
            f"`--option 'examples={MANISKILL}'` reads the recording without this file."
        ) from error
    return {group: {"file": document, "episode": each} for group, each in episodes.items()}


def json_columns(values: Mapping[str, object]) -> dict[str, Column]:
    """Returns JSON's numbers, texts and truth values as they are, and all else as JSON text."""
    return {key: Column.of(_as_array(value)) for key, value in values.items()}


def even_out_minari(attributes: dict[str, Column], file_attributes: dict[str, Column]) -> None:
    """Makes an episode's attributes depend neither on chance nor on the other episodes."""
    for name in _MINARI_TOTALS:
        file_attributes.pop(name, None)
    seed = attributes.get("seed")
    # h5py gives a random 64-bit seed the type int64 or uint64, by its value.
    if seed and seed.dtype == np.int64 and np.all(seed.read_all() >= 0):
        attributes["seed"] = Column.of(seed.read_all().astype(np.uint64))


def instruction(*sections: Mapping[str, Column]) -> str | None:
    """Returns the instruction in an episode's attributes, or else in its file's."""
    for attributes in sections:
        texts: dict[str, object] = {}
        for path, column in attributes.items():
            name = path.rpartition("/")[2]
            if column.shape or column.dtype != object:
                continue
            data = column.read_all().item()
            if name in names.INSTRUCTIONS:
                texts[name] = data.decode(errors="replace")
            elif name in _JSON_ATTRIBUTES:
                texts = _texts_in(path, data) | texts
        for name in names.INSTRUCTIONS:
            if name in texts:
                return str(texts[name])
    return None


def _texts_in(path: str, data: bytes) -> dict[str, object]:
    try:
        document = json_text.parse(data, path)
    except DataError:  # Another recorder may use the name for plain text.
        return {}
    if not isinstance(document, dict):
        return {}
    texts: dict[str, object] = {}
    for name, value in document.items():
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            value = " ".join(value)
        if isinstance(value, str):
            texts[name] = value.strip('"')  # Some of LIBERO's are in quotes.
    return texts


def _as_array(value: object) -> np.ndarray:
    is_int64 = isinstance(value, int) and -(2**63) <= value < 2**63
    if is_int64 or isinstance(value, float):
        return np.array(value)
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return np.array(text.encode(errors="backslashreplace"), object)
