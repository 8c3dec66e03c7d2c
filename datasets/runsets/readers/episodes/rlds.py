"""An episode in the form of RLDS: nested `steps` with their flags, and `episode_metadata`."""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np

from runsets import schema
from runsets.codecs.lazy_items import LazyItems
from runsets.readers.episodes import fields, names, timeline
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.episode import Episode, nested, whole_features, whole_values
from runsets.readers.episodes.examples import Examples, spans
from runsets.readers.episodes.fields import Field, Rows
from runsets.readers.episodes.timeline import Timeline
from runsets.readers.reader import Contents

_INSTRUCTION = names.INSTRUCTIONS[0]
_PADDING_WARNING = (
    "There is one more observation than actions. As in RLDS it is the last step, whose action and "
    f"reward are zeros that mean nothing. steps/{names.PADDED} marks that step."
)


def steps(episode: Episode, *, clip: int | None, file_path: str) -> Contents:
    """Returns the episode as one example, or as examples of at most `clip` steps."""
    line = timeline.of(episode)
    length = line.length + 1 if line.has_last_observation else line.length
    given = _flags(line, length) | _instruction(episode, line, length)
    for path, field in _renamed(line.timed).items():
        if field.length == length:
            given[path] = field
        elif path not in given:
            given[path] = _padded(field)
    static = {"file_path": fields.of_text(file_path)} | line.static

    def examples() -> Examples:
        metadata = nested(whole_values(static))
        for start, stop in spans(length, clip):
            rows = {path: field.rows(start, stop) for path, field in given.items()}
            yield start, {"steps": nested(rows), "episode_metadata": metadata}

    step = nested({path: _plain(field.row_feature) for path, field in given.items()})
    features = {
        "steps": schema.Sequence(step, dataset=True),
        "episode_metadata": whole_features(static),
    }
    return Contents(examples(), features, [_PADDING_WARNING] if line.has_last_observation else [])


def _plain(feature: schema.Feature) -> schema.Feature:
    """Returns a step's feature as a list of numbers, which trainers can use without decoding.

    Where that would not be exact, as for float64, `features.exactness` turns it back into bytes.
    """
    if isinstance(feature, schema.Tensor) and None not in feature.shape:
        return schema.Tensor(feature.shape, feature.dtype)
    return feature


def _renamed(timed: Mapping[str, Field]) -> dict[str, Field]:
    """Returns the fields under RLDS's names, where those are free."""
    present = {path.partition("/")[0] for path in timed} | timed.keys()
    new_names = {}
    for spellings in (names.OBSERVATIONS, names.ACTIONS, names.REWARDS, names.DISCOUNTS):
        found = [name for name in spellings if name in present]
        if found:
            new_names[found[0]] = spellings[0]
    if present.isdisjoint(names.OBSERVATIONS):
        # All that a raw recording of robosuite or ManiSkill observes.
        new_names.update({name: f"observation/{name}" for name in ("states", "env_states")})
    renamed = {}
    for path, field in timed.items():
        top, slash, rest = path.partition("/")
        renamed[new_names.get(path) or new_names.get(top, top) + slash + rest] = field
    return renamed


def _flags(line: Timeline, length: int) -> dict[str, Field]:
    step = np.arange(length)
    flags = {
        "is_first": step == 0,
        "is_last": step == length - 1,
        "is_terminal": _terminal(line.timed, length),
    }
    if line.has_last_observation:
        flags[names.PADDED] = flags["is_last"]
    return {name: fields.of_array(Column.of(values)) for name, values in flags.items()}


def _terminal(timed: Mapping[str, Field], length: int) -> np.ndarray:
    terminal = _flag(timed, names.TERMINALS, length)
    if terminal is not None:
        return terminal
    done = _flag(timed, names.DONES, length)
    if done is None:
        return np.zeros(length, bool)
    truncated = _flag(timed, names.TRUNCATIONS, length)
    return done if truncated is None else done & ~truncated


def _flag(timed: Mapping[str, Field], spellings: tuple[str, ...], length: int) -> np.ndarray | None:
    """Returns the first of these fields that is one number for each step, as truth values."""
    for name in spellings:
        field = timed.get(name)
        if field is None or not isinstance(field.row_feature, schema.Tensor):
            continue
        if field.row_feature.shape in ((), (1,)) and field.row_feature.dtype != "string":
            # What an action led to is true of the observation after it, if that was recorded.
            flag = np.zeros(length, bool)
            flag[length - field.length :] = np.asarray(field.rows(0, field.length)).ravel() != 0
            return flag
    return None


def _instruction(episode: Episode, line: Timeline, length: int) -> dict[str, Field]:
    """Returns the instruction for each step, if the episode has one."""
    if any(names.is_in(path, (_INSTRUCTION,)) for path in line.timed):
        return {}
    texts = [
        (path, field)
        for path, field in (line.timed | line.static).items()
        if isinstance(field.row_feature, schema.Text) and field.length in (1, line.length, length)
    ]
    for name in names.INSTRUCTIONS:
        for path, field in texts:
            if path.rpartition("/")[2] == name:
                return {_INSTRUCTION: _for_each_step(field, length)}
    if episode.instruction is None:
        return {}
    return {_INSTRUCTION: _for_each_step(fields.of_text(episode.instruction), length)}


def _for_each_step(text: Field, length: int) -> Field:
    given = np.asarray(text.whole_value(), object).ravel()
    return fields.of_array(Column.of(given[np.minimum(np.arange(length), len(given) - 1)]))


def _padded(field: Field) -> Field:
    """Returns a field with one more row, of zeros or of empty text."""
    leaf = field.row_feature
    assert isinstance(leaf, schema.Leaf)
    unknown_size = 1 if isinstance(leaf, schema.Image) else 0
    shape = [unknown_size if size is None else size for size in leaf.shape]
    blank = np.full(shape, b"", object) if leaf.dtype == "string" else np.zeros(shape, leaf.dtype)

    def rows(start: int, stop: int) -> Rows:
        if stop <= field.length:
            return field.rows(start, stop)
        recorded = field.rows(start, field.length) if start < field.length else []
        if isinstance(recorded, np.ndarray) and None not in leaf.shape:
            return np.concatenate([recorded, blank[None]])
        return LazyItems(stop - start, lambda: itertools.chain(recorded, [blank]))

    return dataclasses.replace(field, length=field.length + 1, rows=rows)
