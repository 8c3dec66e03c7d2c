"""The few things about raw BridgeData that its files' names do not tell."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from runsets.fs import files
from runsets.readers.runs import Run

if TYPE_CHECKING:
    from runsets.readers.files.target import Columns

_EPISODE_FILES = ("obs_dict.pkl", "policy_out.pkl")
# It holds objects of ROS, and BridgeData's own converter does not read it either.
_AGENT_DATA = "agent_data.pkl"


def unused(folder: str, names: Collection[str]) -> list[str]:
    """Returns the files that are no part of the run in `folder`. Names start with the folder's."""
    return [f"{folder}/{_AGENT_DATA}"] if _is_episode(folder, names) else []


def as_steps(run: Run, columns: "Columns") -> "Columns":
    """Returns an episode's columns under RLDS's names, and any other run's as they are."""
    if not _is_episode(files.base_name(run.path), run.files):
        return columns
    renamed = {_step_name(path): column for path, column in columns.items()}
    return (renamed if len(renamed) == len(columns) else columns) | _instruction(columns)


def _step_name(path: str) -> str:
    if path in ("policy_out", "policy_out/actions"):
        return "action"
    top, slash, rest = path.partition("/")
    return f"observation{slash}{rest}" if top == "obs_dict" else path


def _instruction(columns: "Columns") -> "Columns":
    """Returns the first line of `lang.txt` that is an instruction, and not a rating of one."""
    from runsets.readers.episodes import fields
    from runsets.readers.episodes.columns import Column

    text = columns.get("lang")
    if not isinstance(text, Column) or text.shape or text.dtype != object:
        return {}
    lines = [line.strip() for line in text.read_all().item().decode(errors="replace").splitlines()]
    first = next((line for line in lines if line and "confidence" not in line), "")
    return {"language_instruction": fields.of_text(first)}


def _is_episode(folder: str, names: Collection[str]) -> bool:
    return all(f"{folder}/{name}" in names for name in _EPISODE_FILES)
