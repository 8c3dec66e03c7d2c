"""How builds scale with the number of runs, on Kubric runs of two frames of 8x8 pixels.

For each size it times a first build, an idle one, adding one run, packing, and a first read,
and then says whether each target holds. Everything is written to a temporary folder:
100,000 runs need about 6 GB and 2 million inodes.
"""

import argparse
import dataclasses
import json
import pathlib
import sys
import tempfile
from collections.abc import Iterator, Sequence

import imagecodecs
import measure
import numpy as np

_FRAMES, _PIXELS = 2, 8
_WALK = """
import os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        os.stat(os.path.join(folder, name))
"""
_READ = """
import sys, time
import runsets
runsets.open
start = time.perf_counter()
runsets.open("scaling", split="train", data_dir=sys.argv[1])[17]
print(time.perf_counter() - start)
"""


@dataclasses.dataclass(frozen=True)
class Figures:
    """Seconds, unless the name says otherwise."""

    runs: int
    build: float
    idle: float
    walk: float
    add_one: float
    read: float
    pack: float
    main_bytes: int
    stored_bytes: int


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--runner", help="convert on this Beam runner")
    parser.add_argument("--folder", help="where to put the temporary folder")
    arguments = parser.parse_args()
    flags = ["--runner", arguments.runner] if arguments.runner else []
    rows = []
    for runs in sorted(arguments.runs):
        with tempfile.TemporaryDirectory(prefix="runsets-", dir=arguments.folder) as folder:
            rows.append(measure_size(pathlib.Path(folder), runs, flags))
        print(rows[-1], file=sys.stderr, flush=True)
    print_figures(rows)
    print()
    measure.print_table(["Target", "Found", "Limit", "Met"], targets(rows))


def write_runs(source: pathlib.Path, numbers: range) -> None:
    """Writes runs with colour and segmentation, each with a seed of its own."""
    pixels = np.random.default_rng(0).integers(0, 256, (_PIXELS, _PIXELS, 4), np.uint8)
    layers = {"rgba": pixels, "segmentation": np.zeros((_PIXELS, _PIXELS), np.uint8)}
    images = {name: bytes(imagecodecs.png_encode(image)) for name, image in layers.items()}
    for number in numbers:
        folder = source / f"{number:06}"
        folder.mkdir(parents=True)
        facts = {"num_frames": _FRAMES, "resolution": [_PIXELS, _PIXELS], "seed": number}
        (folder / "metadata.json").write_text(json.dumps({"metadata": facts}))
        for name, image in images.items():
            for frame in range(_FRAMES):
                (folder / f"{name}_{frame:05}.png").write_bytes(image)


def measure_size(folder: pathlib.Path, runs: int, flags: Sequence[str]) -> Figures:
    source, data_dir = folder / "renders", folder / "data"
    peaks = []

    def build(*more: str, built: int) -> float:
        options = ["--name", "scaling", "--data-dir", data_dir, "--json", *flags, *more]
        done = measure.run([*measure.RUNSETS, "build", source, *options])
        found = sum(run["status"] == "built" for run in json.loads(done.stdout)["runs"])
        if found != built:
            sys.exit(f"The build converted {found} runs, expected {built}.")
        peaks.append(done.main_peak_bytes)
        return done.seconds

    write_runs(source, range(runs))
    first = build(built=runs)
    stored = measure.folder_bytes(data_dir)
    idle = min(build(built=0) for _ in range(2))
    walk = min(measure.run([sys.executable, "-c", _WALK, source]).seconds for _ in range(2))
    read = float(measure.run([sys.executable, "-c", _READ, data_dir]).stdout)
    additions = []
    for number in range(runs, runs + 2):
        write_runs(source, range(number, number + 1))
        additions.append(build(built=1))
    pack = build("--layout", "pack", built=0)
    return Figures(runs, first, idle, walk, min(additions), read, pack, max(peaks), stored)


def print_figures(rows: Sequence[Figures]) -> None:
    header = ["Runs", "Build", "Per run", "Idle build", "Bare walk", "Add one", "Open and read"]
    measure.print_table(
        [*header, "Pack", "Main process's peak", "Stored per run"],
        (
            [
                f"{row.runs:,}",
                f"{row.build:.1f} s",
                f"{1000 * row.build / row.runs:.2f} ms",
                *(f"{s:.2f} s" for s in (row.idle, row.walk, row.add_one, row.read, row.pack)),
                f"{row.main_bytes / 1e6:.0f} MB",
                f"{row.stored_bytes / row.runs / 1e3:.1f} kB",
            ]
            for row in rows
        ),
    )


def targets(rows: Sequence[Figures]) -> Iterator[list[str]]:
    def target(name: str, found: float, limit: float) -> list[str]:
        return [name, f"{found:.2f}", f"{limit:.2f}", "yes" if found <= limit else "NO"]

    if len(rows) > 1:
        first, *later = (row.build / row.runs for row in rows)
        yield target(f"Time per run, against {rows[0].runs:,} runs", max(later) / first, 1.5)
    yield target("Main process's peak, GB", max(row.main_bytes for row in rows) / 1e9, 1)
    for row in rows:
        if row.runs == 1000:
            command = [sys.executable, "-c", "import tensorflow_datasets"]
            bare = min(measure.run(command).seconds for _ in range(3))
            yield target("Adding one run to 1,000, against importing TFDS", row.add_one / bare, 3)
        if row.runs == 10_000:
            yield target("Idle build of 10,000, s", row.idle, 2 + 2 * row.walk)
            yield target("Open and read at 10,000, s", row.read, 1)


if __name__ == "__main__":
    main()
