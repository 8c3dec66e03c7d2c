"""Times Kubric conversion against Kubric's own MOVi-A builder, and checks that the values agree.

The peer is installed with pip, on first use, into the folder that --peer names. It never enters
the environment that runs this.
"""

import argparse
import concurrent.futures
import json
import os
import pathlib
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any

import measure

HERE = pathlib.Path(__file__).resolve().parent
PEER_PACKAGES = (
    *("kubric-nightly==2023.12.27", "traitlets", "munch", "pyquaternion", "bidict"),
    *("singledispatchmethod", "imageio", "pypng"),
)
SAMPLES = "a folder with 24-frame 256x256 MOVi-A runs in kubric/full_size; or RUNSETS_SAMPLES"
WORKERS = 2
MIB = 2**20
Row = tuple[str, str, str, str, str]


def main() -> None:
    if sys.argv[1:2] == ["--step"]:
        steps = {"floor": floor, "compare": compare, "read": read}
        print(json.dumps(steps[sys.argv[2]](*sys.argv[3:])))
        return
    arguments = parse_arguments()
    measure.install(arguments.peer, PEER_PACKAGES, unless="kubric")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        work = pathlib.Path(folder)
        measure.link_runs(
            arguments.samples / "kubric/full_size", work / "runs", range(arguments.runs)
        )
        rows = [*full_size(work, arguments), *halved(work, arguments), added_run(work, arguments)]
    print(f"{arguments.runs} runs, {WORKERS} workers, median of {arguments.repeats} for runsets\n")
    measure.print_table(("Measure", "runsets", "Against", "Ratio", "Target (aim)"), rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    samples = os.environ.get("RUNSETS_SAMPLES")
    peer = pathlib.Path.home() / ".cache/runsets/kubric_peer"
    add("--samples", type=pathlib.Path, default=samples, required=not samples, help=SAMPLES)
    add("--peer", type=pathlib.Path, default=peer, help="where the peer is, or will be, installed")
    add("--scratch", help="where to work; needs about 1.5 GB")
    add("--runs", type=int, default=24, help="full-size runs to convert")
    add("--small-runs", type=int, default=1000, help="runs in the dataset that gains one")
    add("--repeats", type=int, default=3, help="repeats of everything but the peer's builds")
    return parser.parse_args()


def full_size(work: pathlib.Path, arguments: argparse.Namespace) -> Iterator[Row]:
    peer, theirs = build_peer(work, arguments, 256)
    movi, kubric, floors = [], [], []
    for _ in range(arguments.repeats):
        kubric.append(build(work, "kubric"))
        floors.append(step("floor", work / "runs", work / "floor"))
        shutil.rmtree(work / "floor")
        movi.append(build(work, "movi_a"))
    ours = json.loads(movi[-1].stdout)["path"]
    step("compare", ours, theirs)
    seconds = median(movi)
    size, peer_size = measure.folder_bytes(work / "data"), measure.folder_bytes(theirs)
    yield timed("Speed against the peer", seconds, peer.seconds, "20x (40x)", faster=True)
    sizes = (f"{size / MIB:.0f} MiB", f"{peer_size / MIB:.0f} MiB", f"{size / peer_size:.2f}")
    yield ("Output size against the peer", *sizes, "0.5 (0.4)")
    peak = max(each.peak_bytes for each in movi + kubric)
    peaks = (f"{peak / 1e6:.0f} MB", f"{peer.peak_bytes / 1e6:.0f} MB")
    yield ("Peak memory of any process", *peaks, f"{peak / peer.peak_bytes:.2f}", "400 MB")
    yield timed("`kubric` kind against `movi_a`", median(kubric), seconds, "1.5x (1.1x)")
    reads = json.loads(step("read", arguments.repeats, ours, theirs).stdout)
    yield timed("tf.data reading against the peer's output", *reads, "1.0x (1.5x)", faster=True)
    yield timed("Against the floor: read, hash, write", seconds, median(floors), "")


def halved(work: pathlib.Path, arguments: argparse.Namespace) -> Iterator[Row]:
    peer, theirs = build_peer(work, arguments, 128)
    builds = [build(work, "movi_a", "--option", "size=128x128") for _ in range(arguments.repeats)]
    step("compare", json.loads(builds[-1].stdout)["path"], theirs)
    yield timed("Speed at `size=128x128`", median(builds), peer.seconds, "10x", faster=True)


def added_run(work: pathlib.Path, arguments: argparse.Namespace) -> Row:
    source, count, small = work / "small", arguments.small_runs, HERE.parents[1] / "dummy_data"
    measure.link_runs(small, source, range(count))
    command = [*measure.RUNSETS, "build", source, "--data-dir", work / "grown", "--json"]
    time.sleep(3)  # Files younger than this may be hashed again, as git's are.
    measure.run(command)
    adds, imports = [], []
    for extra in range(arguments.repeats):
        measure.link_runs(small, source, [count + extra])
        adds.append(measure.run(command))
        statuses = [run["status"] for run in json.loads(adds[-1].stdout)["runs"]]
        if statuses.count("built") != 1:
            sys.exit(f"Adding one run converted {statuses.count('built')}.")
        imports.append(measure.run([sys.executable, "-c", "import tensorflow_datasets"]))
    name = f"Adding 1 run to {count:,}, against `import tensorflow_datasets`"
    return timed(name, median(adds), median(imports), "3x (2x)")


def build(work: pathlib.Path, kind: str, *options: str) -> measure.Measurement:
    shutil.rmtree(work / "data", ignore_errors=True)
    where = (work / "runs", "--data-dir", work / "data", "--split", "train=1")
    how = ("--kind", kind, "--workers", WORKERS, "--json", *options)
    return measure.run([*measure.RUNSETS, "build", *where, *how])


def build_peer(
    work: pathlib.Path, arguments: argparse.Namespace, size: int
) -> tuple[measure.Measurement, pathlib.Path]:
    print(f"Building with the peer at {size}x{size}...", file=sys.stderr)
    data_dir = work / f"peer_{size}"
    command = [sys.executable, HERE / "peer_kubric.py", work / "runs", data_dir, size]
    result = measure.run(command, env={"PYTHONPATH": str(arguments.peer.resolve())})
    return result, data_dir / "peer/1.0.0"


def step(name: str, *arguments: object) -> measure.Measurement:
    return measure.run([sys.executable, __file__, "--step", name, *arguments])


def median(measurements: Sequence[measure.Measurement]) -> float:
    return statistics.median(each.seconds for each in measurements)


def timed(name: str, ours: float, other: float, target: str, *, faster: bool = False) -> Row:
    ratio = f"{other / ours:.1f}x the speed" if faster else f"{ours / other:.2f}x the time"
    return name, f"{ours:.2f} s", f"{other:.2f} s", ratio, target


# Each step below runs in a process of its own.


def floor(source: str, target: str) -> None:
    """Reads, hashes and writes every run's bytes, converting nothing."""
    from runsets import digests

    def copy(run: pathlib.Path) -> None:
        with open(f"{target}/{run.name}", "wb") as out:
            for file in sorted(run.iterdir()):
                data = file.read_bytes()
                digests.of_bytes(data)
                out.write(data)

    os.makedirs(target)
    with concurrent.futures.ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(copy, pathlib.Path(source).iterdir()))


def compare(ours: str, theirs: str) -> None:
    """Stops unless stock TFDS reads the same values and dtypes from both."""
    found, expected = digests_by_run(ours), digests_by_run(theirs)
    if not expected or found.keys() != expected.keys():
        sys.exit(f"The runs differ: {sorted(found)} against {sorted(expected)}")
    for run, fields in expected.items():
        if odd := sorted({path for path, _ in fields.items() ^ found[run].items()}):
            sys.exit(f"Run {run} differs from the peer's in {', '.join(odd)}")


def digests_by_run(path: str) -> dict[bytes, dict[str, str]]:
    import tensorflow as tf

    from runsets import digests

    def walk(value: Any, at: str) -> Iterator[tuple[str, str]]:
        if isinstance(value, tf.RaggedTensor):
            value = {"values": value.values, "lengths": value.row_lengths()}
        if isinstance(value, dict):
            for key in value.keys() - {"origin"}:
                yield from walk(value[key], f"{at}/{key}")
        else:
            yield at, digests.of_bytes(tf.io.serialize_tensor(value).numpy())

    return {x["metadata"]["video_name"].numpy(): dict(walk(x, "")) for x in dataset(path)}


def read(repeats: str, *paths: str) -> list[float]:
    """Returns the seconds that one pass of tf.data takes over each dataset."""

    def one_pass(path: str) -> float:
        examples = dataset(path)
        start = time.perf_counter()
        for _ in examples:
            pass
        return time.perf_counter() - start

    passes = [[one_pass(path) for path in paths] for _ in range(int(repeats) + 1)]
    return [statistics.median(seconds) for seconds in zip(*passes[1:], strict=True)]


def dataset(path: str) -> Any:
    import tensorflow_datasets as tfds

    # TFDS would keep a small dataset in memory, and only that one.
    config = tfds.ReadConfig(try_autocache=False)
    return tfds.builder_from_directory(path).as_dataset(split="train", read_config=config)


if __name__ == "__main__":
    main()
