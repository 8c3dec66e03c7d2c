"""l5kit's ground-truth file, written from a dataset built with the `chop` option."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runsets.errors import DataError, StorageError, UsageError
from runsets.fs import files

__all__ = ["write_gt_csv"]

_FIELDS = ("timestamp", "track_id", "availability", "offsets")


class _Scene(NamedTuple):
    store: str
    row: int
    lines: list[str]


def write_gt_csv(examples: Iterable[Mapping[str, Any]], path: files.PathLike) -> int:
    """Writes the `gt.csv` that l5kit's metrics read, and returns its number of agents.

    The file appears whole or not at all.

    Example:
      scenes = runsets.open("lyft").select("targets", "origin")
      runsets.l5kit.write_gt_csv(scenes, "gt.csv")

    Args:
      examples: Unbatched, from `runsets.open`, `tfds.as_numpy` or a data source. Only `targets`
        is needed. With `origin` too, lines follow the stores' order of scenes, as l5kit's do.
      path: The file to write, as a path or a bucket's URL.
    """
    scenes = []
    step_counts = set()
    for example in examples:
        targets = _targets(example)
        step_counts.add(targets["offsets"].shape[1])
        store, row = _store_and_row(example)
        scenes.append(_Scene(store, row, list(_lines(targets))))
    if not scenes:
        raise UsageError("There are no examples to write a gt.csv from.")
    if len(step_counts) > 1:
        raise DataError(
            f"targets/offsets: found {sorted(step_counts)} future steps, expected one size."
        )
    (steps,) = step_counts
    scenes.sort(key=lambda scene: (scene.store, scene.row))
    lines = [line for scene in scenes for line in scene.lines]
    text = "".join(f"{line}\r\n" for line in [_header(steps), *lines])
    path = files.normalize(path)
    try:
        files.system(path).replace(path, text.encode())
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error}") from error
    return len(lines)


def _targets(example: object) -> dict[str, NDArray[Any]]:
    targets = example.get("targets") if isinstance(example, Mapping) else None
    if not isinstance(targets, Mapping) or not all(field in targets for field in _FIELDS):
        raise UsageError(
            f"Expected examples that have targets/{{{','.join(_FIELDS)}}}. Build the dataset "
            "with `--option chop=100`, and pass one of its splits."
        )
    arrays = {field: np.asarray(targets[field]) for field in _FIELDS}
    shape = arrays["offsets"].shape
    if shape[2:] != (2,):
        raise UsageError(
            f"targets/offsets: found shape {shape}, expected (agents, steps, 2). "
            "Pass examples, not batches."
        )
    return arrays


def _store_and_row(example: Mapping[str, Any]) -> tuple[str, int]:
    name = np.asarray(example.get("origin", {}).get("run", "")).item()
    if isinstance(name, bytes):
        name = name.decode()
    store, _, row = name.rpartition("/")
    return store, int(row) if row.isdecimal() else 0


def _header(steps: int) -> str:
    # The 0 before each step is the number of the mode, of which ground truth has one.
    coordinates = [f"coord_{axis}0{step}" for step in range(steps) for axis in "xy"]
    availabilities = [f"avail_{step}" for step in range(steps)]
    return ",".join(["timestamp", "track_id", *availabilities, *coordinates])


def _lines(targets: Mapping[str, NDArray[Any]]) -> Iterator[str]:
    columns = (targets[field].tolist() for field in _FIELDS)
    for timestamp, track, available, offsets in zip(*columns, strict=True):
        flags = ("1.0" if flag else "0.0" for flag in available)
        coordinates = (f"{value:.5f}" for offset in offsets for value in offset)
        yield ",".join([str(timestamp), str(track), *flags, *coordinates])
