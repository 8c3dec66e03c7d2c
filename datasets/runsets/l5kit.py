"""l5kit's ground-truth file, written from a dataset built with the `chop` option."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from runsets.errors import DataError, StorageError, UsageError
from runsets.fs import files

__all__ = ["write_gt_csv"]

_FIELDS = ("timestamp", "track_id", "availability", "offsets")


def write_gt_csv(examples: Iterable[Mapping[str, Any]], path: files.PathLike) -> int:
    """Writes the `gt.csv` that l5kit's metrics read, and returns its number of agents.

    `examples` are unbatched, from `runsets.open`, `tfds.as_numpy` or a data source; only
    `targets` is needed. With `origin` too, lines follow the stores' order of scenes, as
    l5kit's do. The file appears whole or not at all.
    """
    scenes, steps = [], set()
    for example in examples:
        targets = _targets(example)
        steps.add(targets["offsets"].shape[1])
        scenes.append((_place(example), list(_lines(targets))))
    if not steps:
        raise UsageError("There are no examples to write a gt.csv from.")
    if len(steps) > 1:
        raise DataError(f"targets/offsets: found {sorted(steps)} future steps, expected one size.")
    lines = [line for _, scene in sorted(scenes, key=lambda scene: scene[0]) for line in scene]
    path = files.normalize(path)
    try:
        files.system(path).replace(path, "\r\n".join([_header(*steps), *lines, ""]).encode())
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error}") from error
    return len(lines)


def _targets(example: Any) -> dict[str, Any]:
    targets = example.get("targets") if isinstance(example, Mapping) else None
    if not isinstance(targets, Mapping) or not all(field in targets for field in _FIELDS):
        raise UsageError(
            f"Expected examples that have targets/{{{','.join(_FIELDS)}}}. Build the dataset "
            "with `--option chop=100`, and pass one of its splits."
        )
    arrays = {field: np.asarray(targets[field]) for field in _FIELDS}
    if (shape := arrays["offsets"].shape)[2:] != (2,):
        raise UsageError(
            f"targets/offsets: found shape {shape}, expected (agents, steps, 2). "
            "Pass examples, not batches."
        )
    return arrays


def _place(example: Mapping[str, Any]) -> tuple[str, int]:
    name = np.asarray(example.get("origin", {}).get("run", "")).item()
    store, _, row = (name.decode() if isinstance(name, bytes) else name).rpartition("/")
    return store, int(row) if row.isdecimal() else 0


def _header(steps: int) -> str:
    # The 0 before each step is the number of the mode, of which ground truth has one.
    coordinates = [f"coord_{axis}0{step}" for step in range(steps) for axis in "xy"]
    return ",".join(["timestamp", "track_id", *(f"avail_{k}" for k in range(steps)), *coordinates])


def _lines(targets: Mapping[str, Any]) -> Iterator[str]:
    columns = (targets[field].tolist() for field in _FIELDS)
    for timestamp, track, available, offsets in zip(*columns, strict=True):
        flags = ("1.0" if flag else "0.0" for flag in available)
        coordinates = (f"{value:.5f}" for offset in offsets for value in offset)
        yield ",".join([str(timestamp), str(track), *flags, *coordinates])
