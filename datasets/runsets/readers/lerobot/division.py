"""Dividing a dataset into runs, each with the files that its episode touches."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from runsets.errors import DataError, abridged
from runsets.readers.lerobot import episode_list, info, tables, tasks
from runsets.readers.lerobot.episode_list import Listed
from runsets.readers.lerobot.info import Info
from runsets.readers.lerobot.location import Camera, Location
from runsets.readers.runs import Run


def episodes_of(run: Run) -> Iterator[Run]:
    """Yields a run for each episode. Its detail is its `Location`."""
    stated = info.read(run)
    episodes = episode_list.read(run, stated)
    present = [key for key in stated.cameras if _is_recorded(key, episodes, run)]
    warnings = stated.warnings + [
        f"{info.NAME} declares the camera {key}, but no episode has its video. It is left out."
        for key in stated.cameras
        if key not in present
    ]
    data_files = _data_files(run, stated)
    holders, unreadable = _holders(run, data_files) if stated.shares_files else ({}, [])
    for episode in episodes:
        # The last one tells of the whole dataset, since it is the one that a recording adds.
        is_last = episode is episodes[-1]
        unlisted = _unlisted(stated, episodes, data_files, holders, unreadable) if is_last else []
        found = holders.get(episode.index, [episode.table])
        location = Location(
            index=episode.index,
            length=episode.length,
            fps=stated.fps,
            tables=_tables(episode, found),
            columns=stated.columns,
            tasks=tasks.TABLE if stated.shares_files else tasks.LINES,
            cameras=[episode.cameras.get(key, Camera(key, "")) for key in present],
            warnings=warnings + unlisted,
        )
        splits = [name for name, numbers in stated.splits.items() if episode.index in numbers]
        yield run.piece(
            f"episode_{episode.index:06d}",
            files=[name for name in location.files if name in run.files],
            split=splits[0] if splits else None,
            detail=location.to_json(),
        )


def _is_recorded(key: str, episodes: Sequence[Listed], run: Run) -> bool:
    return any(key in each.cameras and each.cameras[key].file in run.files for each in episodes)


def _data_files(run: Run, stated: Info) -> list[str]:
    start = stated.data_path.removeprefix("./").partition("{")[0]
    return [
        name
        for name in run.files
        if name.startswith(start) and episode_list.is_table(name) and not name.startswith("meta/")
    ]


def _holders(run: Run, names: Sequence[str]) -> tuple[dict[int, list[str]], list[str]]:
    """Returns the tables that really hold each episode, and those that cannot be read.

    Converted and merged datasets name the wrong table for some episodes.
    """
    holders: dict[int, list[str]] = {}
    unreadable = dict.fromkeys(names)
    for name in names:
        with contextlib.suppress(DataError):  # The episodes that name it meet the same error.
            for index in tables.episodes_in(run, name):
                holders.setdefault(index, []).append(name)
            del unreadable[name]
    return holders, list(unreadable)


def _tables(episode: Listed, holding: list[str]) -> list[str]:
    """Puts the table that the list names first. Others count only if it lacks rows."""
    return sorted(holding, key=lambda name: name != episode.table)


def _unlisted(
    stated: Info,
    episodes: Sequence[Listed],
    data_files: Sequence[str],
    holders: Mapping[int, list[str]],
    unreadable: Sequence[str],
) -> list[str]:
    """Returns warnings about what the dataset holds or counts, but does not list."""
    named = {episode.table for episode in episodes}
    numbers = sorted(holders.keys() - {episode.index for episode in episodes})
    strays = [f"episode {number}" for number in numbers]
    strays += [
        name for name in (unreadable if stated.shares_files else data_files) if name not in named
    ]
    warnings = []
    if strays:
        warnings.append(
            f"The list of episodes in meta/ lacks {abridged(strays)}, whose rows are left out. "
            "Is the recording finished?"
        )
    if isinstance(stated.total_episodes, int) and stated.total_episodes > len(episodes):
        warnings.append(
            f"{info.NAME} counts {stated.total_episodes:,} episodes, "
            f"but meta/ lists only {len(episodes):,}."
        )
    return warnings
