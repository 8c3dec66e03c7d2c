"""Finding an episode's steps: how many there are, and which fields have a row for each."""

import dataclasses
from collections.abc import Mapping

from runsets import schema
from runsets.readers.episodes import names
from runsets.readers.episodes.episode import Episode, common_length
from runsets.readers.episodes.fields import Field


@dataclasses.dataclass(frozen=True)
class Timeline:
    """An episode whose lengths agree.

    Attributes:
      timed: The fields with `length` rows, or with one more if they observe.
      static: Those that belong to the episode as a whole.
      length: The number of actions.
      has_last_observation: Whether the recorder also stored what it saw after the last action.
    """

    timed: dict[str, Field]
    static: dict[str, Field]
    length: int
    has_last_observation: bool


def of(episode: Episode) -> Timeline:
    """Returns an episode's timeline, or raises DataError if its lengths disagree."""
    longest = max((field.length for field in episode.timed.values()), default=0)
    timed = {
        path: field
        for path, field in episode.timed.items()
        if not _belongs_to_the_episode(path, field, longest)
    }
    timed = timed or episode.timed
    static = episode.static | {p: field for p, field in episode.timed.items() if p not in timed}
    lengths = {path: field.length for path, field in timed.items()}
    actions = _actions_before_last_observation(lengths)
    if actions is None:
        return Timeline(timed, static, common_length(lengths), has_last_observation=False)
    others = {path: length for path, length in lengths.items() if length != actions + 1}
    return Timeline(timed, static, common_length(others, actions), has_last_observation=True)


def _belongs_to_the_episode(path: str, field: Field, longest: int) -> bool:
    if names.is_in(path, names.INITIAL_STATES):
        return True
    if not field.length:  # robomimic leaves `states` empty where there are none.
        return longest > 0
    if field.length > 1 or longest == 1:
        return False
    # One row of something that every step has is a recording that broke off.
    is_picture = isinstance(field.row_feature, schema.Image)
    return not (is_picture or names.is_in(path, names.OBSERVATIONS) or _is_transition(path))


def _actions_before_last_observation(lengths: Mapping[str, int]) -> int | None:
    """Returns the number of actions, if all that is observed has one row more."""
    actions = {length for path, length in lengths.items() if names.is_action(path)}
    if len(actions) != 1:
        return None
    count = actions.pop()
    observed = {length for path, length in lengths.items() if names.is_in(path, names.OBSERVATIONS)}
    if not observed:
        observed = {length for path, length in lengths.items() if not _is_transition(path)}
    return count if observed == {count + 1} else None


def _is_transition(path: str) -> bool:
    return names.is_action(path) or names.is_in(path, names.OUTCOMES)
