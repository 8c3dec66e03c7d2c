"""The values that feeding.py puts into every store, and the writing of each store."""

import dataclasses
import itertools
import pathlib
import re
from collections.abc import Iterator
from typing import Any

import imagecodecs
import measure
import numpy as np

import runsets

ROBOT_SIDE = 112
LABELS = 100
# As runsets encodes. It is also the form that libpng decodes soonest, bar no filter at all.
PNG = {"level": 1, "filter": imagecodecs.PNG.FILTER.SUB}


@dataclasses.dataclass(frozen=True)
class Sizes:
    scenes: int = 24
    episodes: int = 100
    rows: int = 100_000

    @property
    def episode_lengths(self) -> np.ndarray:
        return np.random.default_rng(0).integers(100, 200, self.episodes)


def episodes(work: pathlib.Path, sizes: Sizes) -> Iterator[dict[str, np.ndarray]]:
    """Yields made-up episodes, in which the camera pans over a real render."""
    videos = runsets.open("scenes", data_dir=work)["video"]
    rng = np.random.default_rng(1)
    for number, length in enumerate(sizes.episode_lengths):
        video = videos[number % len(videos)]
        corners = np.linspace(*rng.integers(256 - ROBOT_SIDE, size=(2, 2)), length).astype(int)
        frames = [
            video[step * len(video) // length, top : top + ROBOT_SIDE, left : left + ROBOT_SIDE]
            for step, (top, left) in enumerate(corners)
        ]
        yield {"image": np.stack(frames), "action": rng.random((length, 7), np.float32)}


def rows(count: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(2)
    return {"x": rng.random((count, 64), np.float32), "label": rng.integers(LABELS, size=count)}


def run_numbers(work: pathlib.Path, name: str) -> list[int]:
    """Returns the number that ends each run's name: that of its episode, or of its first row."""
    return [int(re.split("[/_]", run)[-1]) for run in runsets.open(name, data_dir=work).runs]


def write_ours(work: pathlib.Path, samples: pathlib.Path, sizes: Sizes) -> None:
    """Builds each dataset from raw files, with default settings."""
    import h5py

    def build(source: str, name: str, **options: Any) -> None:
        runsets.build(work / source, name=name, data_dir=work, split="train=1", options=options)

    measure.link_runs(samples / "kubric/full_size", work / "renders", range(sizes.scenes))
    build("renders", "scenes")
    with h5py.File(work / "robot.hdf5", "w") as file:
        for number, episode in enumerate(episodes(work, sizes)):
            file[f"data/demo_{number}/obs/image"] = episode["image"]
            file[f"data/demo_{number}/actions"] = episode["action"]
    build("robot.hdf5", "arrays")
    build("robot.hdf5", "rlds", steps=True)
    for name, count in (("rows", sizes.rows), ("more_rows", 10 * sizes.rows)):
        with h5py.File(work / f"{name}.h5", "w") as file:
            file.update(rows(count))
        build(f"{name}.h5", name, rows=True)
    build("more_rows.h5", "longer_runs", rows=True, block=sizes.rows)


def write_peers(work: pathlib.Path, sizes: Sizes) -> None:
    """Writes a row for each frame or step, since neither peer can read a part of a row."""
    import datasets
    import lance
    import pyarrow as pa

    def column(values: np.ndarray) -> Any:
        if values.ndim == 4:
            return pa.array([bytes(imagecodecs.png_encode(each, **PNG)) for each in values])
        if values.ndim == 2:
            return pa.FixedSizeListArray.from_arrays(values.reshape(-1), values.shape[1])
        return pa.array(values)

    # The raw values, in the order in which runsets has linked the runs.
    raw_episodes, raw_rows = list(episodes(work, sizes)), rows(sizes.rows)
    firsts = run_numbers(work, "rows")
    blocks = dict(itertools.pairwise([*sorted(firsts), sizes.rows]))
    examples = {
        "scenes": runsets.open("scenes", data_dir=work).select("video", "segmentations"),
        "robot": [raw_episodes[number] for number in run_numbers(work, "arrays")],
        "rows": [{k: v[first : blocks[first]] for k, v in raw_rows.items()} for first in firsts],
    }
    datasets.disable_progress_bars()
    for name, parts in examples.items():
        tables = [pa.table({key: column(each) for key, each in part.items()}) for part in parts]
        table = pa.concat_tables(tables).combine_chunks()
        lance.write_dataset(table, work / f"{name}.lance")
        datasets.Dataset(table, fingerprint=name).save_to_disk(work / f"{name}.hf")
