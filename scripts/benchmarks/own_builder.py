"""Compares one TFDS builder through runsets with its own `download_and_prepare`.

The builder is camera_episodes.py. The episodes have two cameras, and are made up.

    python scripts/benchmarks/own_builder.py [--episodes 30] [--size 128] [--format png]
"""

import argparse
import contextlib
import json
import pathlib
import sys
import tempfile
from typing import Any

import measure
import numpy as np

sys.path.append(str(pathlib.Path(__file__).resolve().parents[2] / "tests" / "support"))

import hdf5_samples

BUILDER = pathlib.Path(__file__).resolve().with_name("camera_episodes.py")


def write_episode(folder: pathlib.Path, number: int, size: int) -> None:
    """Writes a list of 100 to 160 steps. Every tenth episode is for validation."""
    rng = np.random.default_rng(number)
    length = int(rng.integers(100, 160))
    cameras = [hdf5_samples.frames(rng, length, size, size) for _ in range(2)]
    steps = [
        {"image": image, "wrist_image": wrist, "state": rng.random(10), "action": rng.random(7)}
        for image, wrist in zip(*cameras, strict=True)
    ]
    path = folder / ("val" if number % 10 == 1 else "train") / f"episode_{number}.npy"
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.array(steps, object))


def compare(stock_folder: pathlib.Path, our_folder: str) -> int:
    """Checks the counts, and every value of the validation episodes. Returns how many those are."""
    import tensorflow_datasets as tfds

    def read(folder: object) -> tuple[dict[str, int], dict[bytes, Any]]:
        builder = tfds.builder_from_directory(folder)
        counts = {name: split.num_examples for name, split in builder.info.splits.items()}
        episodes = tfds.as_numpy(builder.as_dataset("val"))
        return counts, {each["path"]: list(each["steps"]) for each in episodes}

    stock, ours = read(stock_folder), read(our_folder)
    np.testing.assert_equal(ours, stock)
    return len(stock[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--episodes", type=int, default=30, help="at least 2")
    parser.add_argument("--size", type=int, default=128, help="the side of a frame")
    parser.add_argument("--format", choices=["png", "jpeg"], default="png")
    flags = parser.parse_args()
    env = {"CAMERA_SIZE": str(flags.size), "CAMERA_FORMAT": flags.format}
    build = [*measure.RUNSETS, "build", "data", "--kind", BUILDER, "--data-dir", "ours", "--json"]
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        work = pathlib.Path(name)
        for number in range(flags.episodes):
            write_episode(work / "data", number, flags.size)
        stock = measure.run([sys.executable, BUILDER, "stock"], env=env)
        first = measure.run(build, env=env)
        sizes = [f"{measure.folder_bytes(work / each) / 1e6:,.0f} MB" for each in ("stock", "ours")]
        write_episode(work / "data", flags.episodes, flags.size)
        second = measure.run(build, env=env)
        converted = [run for run in json.loads(second.stdout)["runs"] if run["status"] == "built"]
        if len(converted) != 1:
            sys.exit(f"Adding one episode converted {len(converted)}.")
        labels = ["download_and_prepare", "runsets", "runsets, one more episode"]
        rows = [
            (
                label,
                f"{result.seconds:.1f} s",
                f"{stock.seconds / result.seconds:.1f}x",
                f"{result.peak_bytes / 1e6:,.0f} MB",
                size,
            )
            for label, result, size in zip(
                labels, (stock, first, second), [*sizes, ""], strict=True
            )
        ]
        measure.print_table(["Build", "Time", "Speed", "Peak memory", "Output"], rows)
        count = compare(work / "stock/camera_episodes/1.0.0", json.loads(first.stdout)["path"])
        print(f"\nThe counts are equal, and so is every value of {count} episodes.")


if __name__ == "__main__":
    main()
