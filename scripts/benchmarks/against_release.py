"""Times builds against those of the first release, in turns, and counts what a change writes.

The release is taken from this clone's history, and runs with the libraries installed here.

    python scripts/benchmarks/against_release.py --samples FOLDER [renders episodes add pack]
"""

import argparse
import functools
import json
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator

import build_hdf5
import measure
import scaling

RELEASE = "39bd6a6"
ROOT = pathlib.Path(__file__).resolve().parents[2]

Row = tuple[str, str, str, str]


class Sides:
    """The release and this checkout, each with a data directory of its own."""

    def __init__(self, work: pathlib.Path, flags: argparse.Namespace) -> None:
        self.work, self.flags = work, flags
        self.source = work / "source"
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "datasets"])
        subprocess.run(["tar", "-x", "-C", work], input=archive, check=True)
        self.code = {"release": work / "datasets", "now": ROOT / "datasets"}

    def build(self, side: str, *words: str, built: int) -> float:
        place = ("--name", "x", "--data-dir", self.work / side, "--json")
        command = [*measure.RUNSETS, "build", self.source, *place, *words]
        done = measure.run(command, env={"PYTHONPATH": str(self.code[side])})
        found = sum(run["status"] == "built" for run in json.loads(done.stdout)["runs"])
        if found != built:
            sys.exit(f"{side} converted {found} runs, expected {built}.")
        return done.seconds

    def afresh(self, side: str, *words: str, built: int) -> float:
        # Removing many files slows ext4 for a while, so the last ones are only put aside.
        if (self.work / side).exists():
            (self.work / side).rename(tempfile.mkdtemp(dir=self.work))
        return self.build(side, *words, built=built)

    def in_turns(self, title: str, turn: Callable[[], tuple[float, float]]) -> Row:
        """The first turn only warms up."""
        turns = [turn() for _ in range(1 + self.flags.turns)][1:]
        old, new = map(statistics.median, zip(*turns, strict=True))
        speeds = sorted(before / after for before, after in turns)
        speed = f"{statistics.median(speeds):.2f}x the speed ({speeds[0]:.2f} to {speeds[-1]:.2f})"
        return title, f"{old:.2f} s", f"{new:.2f} s", speed


def renders(sides: Sides) -> Iterator[Row]:
    measure.link_runs(sides.flags.samples / "kubric/full_size", sides.source, range(24))
    build = functools.partial(sides.afresh, built=24)
    kind = ("--kind", "movi_a")
    yield sides.in_turns("24 renders", lambda: (build("release", *kind), build("now", *kind)))
    old, new = (measure.folder_bytes(sides.work / side) / 2**20 for side in sides.code)
    yield "Their output", f"{old:.0f} MiB", f"{new:.0f} MiB", f"{new / old:.2f}x the size"


def episodes(sides: Sides) -> Iterator[Row]:
    build_hdf5.episodes(0)(sides.source, 4000)
    build = functools.partial(sides.afresh, built=4000)
    yield sides.in_turns("4,000 episodes of 70 kB", lambda: (build("release"), build("now")))


def add(sides: Sides) -> Iterator[Row]:
    count = sides.flags.runs
    scaling.write_runs(sides.source, range(count))
    sides.build("release", built=count)
    subprocess.run(["cp", "-al", sides.work / "release", sides.work / "now"], check=True)
    numbers = iter(range(count, 2 * count))

    def turn() -> tuple[float, float]:
        number = next(numbers)
        scaling.write_runs(sides.source, range(number, number + 1))
        return sides.build("release", built=1), sides.build("now", built=1)

    yield sides.in_turns(f"Adding one run to {count:,}", turn)


def pack(sides: Sides) -> Iterator[Row]:
    samples, count = sides.flags.samples / "kubric/full_size", 200
    flags = ("--kind", "movi_a", "--layout", "pack")
    measure.link_runs(samples, sides.source, range(count))
    for side in sides.code:
        sides.build(side, *flags, built=count)
    measure.link_runs(samples, sides.source, range(count, count + count // 100))
    shares = []
    for side in sides.code:
        sides.build(side, built=count // 100)
        old, new = (
            {path.stat().st_ino: path.stat().st_size for path in folder.iterdir()}
            for folder in sorted((sides.work / side).glob("runset/x/*.0.0"))
        )
        shares.append(sum(size for inode, size in new.items() if inode not in old))
    total = sum(new.values())
    title = f"Written on adding 1% to a packed {total / 1e9:.1f} GB"
    before, after = (f"{each / 1e6:,.0f} MB" for each in shares)
    yield title, before, after, f"{shares[1] / total:.1%} of the dataset"


MEASURES = {each.__name__: each for each in (renders, episodes, add, pack)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    samples = os.environ.get("RUNSETS_SAMPLES")
    parser.add_argument("measures", nargs="*", help=f"of {', '.join(MEASURES)}; by default all")
    parser.add_argument("--samples", type=pathlib.Path, default=samples, required=not samples)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--runs", type=int, default=100_000, help="to which one is added")
    flags = parser.parse_args()
    rows: list[Row] = []
    for name in flags.measures or MEASURES:
        work = pathlib.Path(tempfile.mkdtemp(prefix="runsets-"))
        try:
            rows += MEASURES[name](Sides(work, flags))
        finally:
            shutil.rmtree(work)
    measure.print_table(["Measure", RELEASE, "Now", "Ratio"], rows)


if __name__ == "__main__":
    main()
