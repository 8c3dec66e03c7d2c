"""What the checks against stale, leaked and damaged data cost.

Each build runs in this process, and the processor time spent inside a check is set against that of
the whole build. The inputs are made up.
"""

import argparse
import contextlib
import logging
import pathlib
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import against_plain_builder  # noqa: F401  # isort: split
import measure
import scaling

import hdf5_samples
import runsets
from runsets.codecs import image_checks
from runsets.codecs.record_checks import RecordCheck
from runsets.edits.code import user_function
from runsets.pipeline.checks import moved_examples, moves
from runsets.pipeline.finding import readiness, rules
from runsets.pipeline.finding.leftovers import Leftovers

SCRIPT = """
import numpy as np

def darken(example):
    return {**example, "video": np.asarray(example["video"]) // 2}
"""

# Functions, each by its module or class and its name.
Check = Sequence[tuple[Any, str]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000, help="tiny Kubric runs")
    parser.add_argument("--episodes", type=int, default=20, help="of 2 x 50 JPEGs of 480x640")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", help="where to put the temporary folder")
    flags = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory(dir=flags.work) as folder:
        work = pathlib.Path(folder)
        rows = [
            *passed_bytes(work, flags.episodes, flags.repeats),
            *many_runs(work, flags.runs, flags.repeats),
        ]
    measure.print_table(["Check", "In", "Check's time", "Whole build", "Share"], rows)


def passed_bytes(work: pathlib.Path, episodes: int, repeats: int) -> Iterator[list[str]]:
    for number in range(episodes):
        path = work / "aloha" / f"episode_{number}.hdf5"
        hdf5_samples.write_aloha(path, 50, jpeg=True, seed=number, size=(480, 640))
    yield row(
        "Decoding each JPEG",
        f"a first build of {100 * episodes:,} frames",
        [(image_checks, "_check_pixels")],
        lambda turn: build(work / "aloha", data_dir=work / f"jpeg{turn}", name="set"),
        repeats,
    )
    yield row(
        "Each record against its features",
        "joining that dataset as the kind `tfds`",
        [(RecordCheck, "__call__")],
        lambda turn: build(work / "jpeg0/runset/set/1.0.0", data_dir=work / f"joined{turn}"),
        repeats,
    )


def many_runs(work: pathlib.Path, runs: int, repeats: int) -> Iterator[list[str]]:
    source, script = work / "renders", work / "tidy.py"
    scaling.write_runs(source, range(runs))
    script.write_text(SCRIPT)
    idle = f"an idle build of {runs:,} runs"

    def refresh(_: int = 0, label: str = "", **settings: Any) -> None:
        build({label: source}, data_dir=work / "data", yes=True, **settings)

    def add_one(turn: int) -> None:
        scaling.write_runs(source, range(runs + turn, runs + turn + 1))
        refresh()

    def edit_all(_: int) -> None:
        for path in source.glob("*/metadata.json"):
            text = path.read_text()
            path.unlink()  # It may be a link.
            path.write_text(f"{text}\n")
        refresh()

    refresh(exclude="000000")
    leftovers = [(Leftovers, "note"), (Leftovers, "like_data"), (rules, "unmatched")]
    yield row("Leftovers, and rules that match nothing", idle, leftovers, refresh, repeats)
    following = [(moves, "follow")]
    yield row("Following held-out runs", "adding one run to those", following, add_one, repeats)
    yield row(
        "The same",
        "a dry run with a new label",
        following,
        lambda _: refresh(label="new", dry_run=True),
        repeats,
    )
    comparing = [(moved_examples, "find")]
    yield row("Comparing examples", "a build after editing every run", comparing, edit_all, repeats)
    plain = statistics.median(timed([], refresh, turn)[1] for turn in range(repeats))
    whole = statistics.median(
        timed([], lambda _: refresh(rehash=True), turn)[1] for turn in range(repeats)
    )
    yield cells("`--rehash`, beyond the build without it", idle, whole - plain, whole)
    yield row(
        "`--ready` and `--min-age`",
        idle,
        [(readiness, "marked")],
        lambda _: refresh(ready="metadata.json", min_age="0.001s"),
        repeats,
    )
    refresh(ready="", min_age=0, map=f"{script}:darken")
    yield row("The identity of a `--map`", idle, [(user_function, "identify")], refresh, repeats)


def build(source: Any, **settings: Any) -> None:
    runsets.build(source, workers=0, progress=False, **settings)


def row(
    what: str, where: str, check: Check, action: Callable[[int], None], repeats: int
) -> list[str]:
    inside, whole = zip(*(timed(check, action, turn) for turn in range(repeats)), strict=True)
    if not all(inside):
        raise SystemExit(f"{what}: the check did not run.")
    return cells(what, where, statistics.median(inside), statistics.median(whole))


def cells(what: str, where: str, inside: float, whole: float) -> list[str]:
    return [what, where, f"{inside:.3f} s", f"{whole:.2f} s", f"{inside / whole:.1%}"]


def timed(check: Check, action: Callable[[int], None], turn: int) -> tuple[float, float]:
    """Returns the processor seconds that an action spends inside the check, and in all."""
    spent: list[float] = []
    with contextlib.ExitStack() as stack:
        for owner, name in check:
            function = getattr(owner, name)
            stack.callback(setattr, owner, name, function)
            setattr(owner, name, clocked(function, spent))
        start = time.process_time()
        action(turn)
        return sum(spent), time.process_time() - start


def clocked(function: Callable[..., Any], spent: list[float]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        start = time.thread_time()
        try:
            return function(*arguments, **keywords)
        finally:
            spent.append(time.thread_time() - start)

    return call


if __name__ == "__main__":
    main()
