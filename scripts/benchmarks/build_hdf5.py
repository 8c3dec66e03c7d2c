"""Compares the `hdf5` kind with a plain TFDS builder that reads the same files with h5py.

Both write the same features, and a small input is first checked to give the same values.
Each case is also built at a tenth of its size, to show how time and memory grow.

    vcr      JSONL lines joined to token features, images and detections
    cameras  robomimic episodes with two 84x84 image streams
    rows     a table of embeddings and labels, one example a row
    steps    episodes without images, in the form of RLDS
    states   the same as whole arrays: 70 kB a run, which shows the fixed cost of caching one
    blocks   the same, with 100 episodes a run

    python scripts/benchmarks/build_hdf5.py [--scale 0.1] [CASE ...]
"""

import argparse
import dataclasses
import json
import pathlib
import sys
import tempfile
from collections.abc import Callable

import h5py
import measure
import numpy as np

HERE = pathlib.Path(__file__).resolve().parent
BASELINE = (sys.executable, HERE / "peer_hdf5.py")
sys.path.append(str(HERE.parents[1] / "tests" / "support"))

import hdf5_samples  # noqa: E402

STEPS = 120


@dataclasses.dataclass(frozen=True)
class Case:
    """An input. `count` is the size at which the baseline takes about a minute."""

    unit: str
    count: int
    write: Callable[[pathlib.Path, int], object]
    options: tuple[str, ...] = ()


def write_vcr(folder: pathlib.Path, count: int) -> None:
    hdf5_samples.write_vcr(folder, {"train": count}, width=768, image_size=(360, 640))


def write_table(folder: pathlib.Path, count: int) -> None:
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    with h5py.File(folder / "table.hdf5", "w") as file:
        file["embedding"] = rng.standard_normal((count, 128), np.float32)
        file["label"] = rng.integers(0, 1000, count)
        file["weight"] = rng.random(count, np.float32)


def episodes(image_size: int) -> Callable[[pathlib.Path, int], object]:
    return lambda folder, count: hdf5_samples.write_robomimic(
        folder / "demo.hdf5", [STEPS + index % 20 for index in range(count)], image_size=image_size
    )


CASES = {
    "vcr": Case("lines", 5000, write_vcr),
    "cameras": Case("episodes", 100, episodes(84)),
    "rows": Case("rows", 1_000_000, write_table, ("--option", "rows=true")),
    "steps": Case("episodes", 6000, episodes(0), ("--option", "steps=true")),
    "states": Case("episodes", 20_000, episodes(0)),
    "blocks": Case("episodes", 20_000, episodes(0), ("--option", "block=100")),
}


def convert(case: Case, folder: pathlib.Path, count: int) -> tuple[measure.Measurement, str]:
    """Writes an input and builds it. Returns the measurement and the snapshot's path."""
    case.write(folder / "source", count)
    place = ("--name", "ours", "--data-dir", folder / "ours", "--split", "train=1")
    ours = measure.run(
        [*measure.RUNSETS, "build", folder / "source", *place, *case.options, "--json"]
    )
    result = json.loads(ours.stdout)
    if result["splits"] != {"train": count}:
        sys.exit(f"Built {result['splits']}, expected {count} examples.")
    return ours, result["path"]


def compare(name: str, folder: pathlib.Path, scale: float) -> tuple[list[object], list[object]]:
    """Returns a case's row in each of the two tables."""
    case = CASES[name]
    tenth = max(1, round(case.count * scale / 10))
    # Nothing is deleted until the end: ext4 makes files slowly for minutes after losing many.
    tiny = folder / "tiny"
    _, snapshot = convert(case, tiny, 4)
    measure.run([*BASELINE, name, tiny / "source", snapshot, tiny / "plain", "--check"])
    small, _ = convert(case, folder / "tenth", tenth)
    ours, snapshot = convert(case, folder, 10 * tenth)
    plain = measure.run([*BASELINE, name, folder / "source", snapshot, folder / "plain"])
    label = (
        f"{name}: {10 * tenth:,} {case.unit}, {megabytes(measure.folder_bytes(folder / 'source'))}"
    )
    times = [
        f"{plain.seconds:.1f} s",
        f"{ours.seconds:.1f} s",
        f"{plain.seconds / ours.seconds:.1f}x",
    ]
    peaks = [megabytes(plain.peak_bytes), megabytes(ours.peak_bytes)]
    sizes = [megabytes(measure.folder_bytes(folder / side)) for side in ("plain", "ours")]
    growth = [
        f"{small.seconds:.1f} s to {ours.seconds:.1f} s",
        f"{ours.seconds / small.seconds:.1f}x",
        f"{megabytes(small.peak_bytes)} to {megabytes(ours.peak_bytes)}",
        f"{ours.peak_bytes / small.peak_bytes:.2f}x",
    ]
    return [label, *times, " / ".join(peaks), " / ".join(sizes)], [name, *growth]


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of: {', '.join(CASES)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each input's size")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"unknown case: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        names = arguments.cases or CASES
        rows = [compare(name, pathlib.Path(folder, name), arguments.scale) for name in names]
    header = ["Input", "Plain builder", "runsets", "Ratio", "Peak memory", "Output"]
    measure.print_table(header, [speed for speed, _ in rows])
    print()
    header = ["Ten times the input", "Time", "Growth", "Peak memory", "Growth"]
    measure.print_table(header, [growth for _, growth in rows])


if __name__ == "__main__":
    main()
