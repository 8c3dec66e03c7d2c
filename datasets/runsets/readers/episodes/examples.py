"""An episode's examples: the whole of it, clips of it, or one example for each row."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from runsets.readers.episodes import timeline
from runsets.readers.episodes.episode import Episode, nested, whole_values
from runsets.readers.reader import Contents

Examples: TypeAlias = Iterator[tuple[int, Mapping[str, object]]]


def whole(episode: Episode) -> Contents:
    """Returns the episode as one example. Its fields may differ in length."""

    def examples() -> Examples:
        yield 0, episode.example()

    return Contents(examples(), episode.features())


def clips(episode: Episode, clip: int) -> Contents:
    """Returns examples of at most `clip` steps, each keyed by its first step.

    Where the episode has one more observation than actions, so has each clip.
    """
    features = episode.features()
    line = timeline.of(episode)

    def examples() -> Examples:
        static = whole_values(line.static)
        for start, stop in spans(line.length, clip):
            timed = {
                path: field.value(start, stop + field.length - line.length)
                for path, field in line.timed.items()
            }
            yield start, nested(timed | static)

    return Contents(examples(), features)


def rows(episode: Episode, first_key: int) -> Contents:
    """Returns one example for each row, keyed by its number, which starts at `first_key`."""
    aligned, length = episode.as_table()

    def examples() -> Examples:
        static = whole_values(aligned.static)
        nested_static = nested(static)
        timed = {path: field.rows(0, length) for path, field in aligned.timed.items()}
        has_groups = any("/" in path for path in timed)
        for key, values in enumerate(zip(*timed.values(), strict=True), first_key):
            row = dict(zip(timed, values, strict=True))
            if has_groups:
                yield key, nested(row | static)
            else:  # Nesting would take longer than all else that a small row needs.
                yield key, row | nested_static

    timed_features = {path: field.row_feature for path, field in aligned.timed.items()}
    static_features = {path: field.feature for path, field in aligned.static.items()}
    return Contents(examples(), nested(timed_features | static_features))


def spans(length: int, clip: int | None) -> list[tuple[int, int]]:
    """Returns the start and stop of each clip. Without `clip`, or without steps, there is one."""
    if not clip or not length:
        return [(0, length)]
    return [(start, min(start + clip, length)) for start in range(0, length, clip)]
