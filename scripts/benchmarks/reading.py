"""Times random access through `runsets.open` against `tfds.data_source` on ArrayRecord.

The peer gets OpenCV, its fastest decoder. That is installed with pip, on first use, into the
folder that --peer names, and never enters the environment that runs this.
"""

import argparse
import json
import os
import pathlib
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import measure
import numpy as np
import psutil

import runsets

CLIP_FIELDS, CLIP_FRAMES = ("video", "segmentations"), 6
MIB = 2**20


def main() -> None:
    if sys.argv[1:2] == ["--step"]:
        print(json.dumps({"speed": speed, "footprint": footprint}[sys.argv[2]](*sys.argv[3:])))
        return
    arguments = parse_arguments()
    measure.install(arguments.peer, ["opencv-python-headless"], unless="cv2")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        work = pathlib.Path(folder)
        measure.link_runs(
            arguments.samples / "kubric/full_size", work / "runs", range(arguments.runs)
        )
        report_speed(work, arguments)
        report_footprint(work, arguments.shards)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, samples = parser.add_argument, os.environ.get("RUNSETS_SAMPLES")
    where = "a folder with 24-frame 256x256 runs in kubric/full_size; or RUNSETS_SAMPLES"
    peer = pathlib.Path.home() / ".cache/runsets/opencv"
    add("--samples", type=pathlib.Path, default=samples, required=not samples, help=where)
    add("--peer", type=pathlib.Path, default=peer, help="where OpenCV is, or will be, installed")
    add("--scratch", help="where to work; needs about 1 GB")
    add("--runs", type=int, default=24, help="full-size runs in the dataset")
    add("--epochs", type=int, default=3, help="passes over them, each in a new random order")
    add("--shards", type=int, default=8000, help="shards in the largest many-shard dataset")
    return parser.parse_args()


def step(*words: object, **env: str) -> Any:
    return json.loads(measure.run([sys.executable, __file__, "--step", *words], env=env).stdout)


def report_speed(work: pathlib.Path, arguments: argparse.Namespace) -> None:
    paths = [
        runsets.build(
            work / "runs", name=name, data_dir=work / "data", split="train=1", file_format=name
        ).path
        for name in ("array_record", "tfrecord")
    ]
    rows = []
    for threads, env in (("default", {}), ("1", {"OMP_NUM_THREADS": "1"})):
        found = step("speed", *paths, arguments.epochs, PYTHONPATH=str(arguments.peer), **env)
        for ours, theirs, target in COMPARISONS:
            (seconds, read), (peer_seconds, _) = found["cases"][ours], found["cases"][theirs]
            times = (f"{seconds * 1000:.1f}", theirs, f"{peer_seconds * 1000:.1f}")
            share = f"{read / found['record_bytes']:.1%}"
            rows.append((ours, threads, *times, f"{peer_seconds / seconds:.1f}x", share, target))
    size = found["record_bytes"] / MIB
    print(f"{arguments.runs} runs of {size:.1f} MiB, random order, warm page cache, medians\n")
    header = ("runsets", "Threads", "ms", "Against", "ms", "Ratio", "Of the record read", "Target")
    measure.print_table(header, rows)


COMPARISONS = [
    ("whole, array_record", "data_source", "1.2x"),
    ("whole, tfrecord", "data_source", "1.2x"),
    ("6 frames, array_record", "data_source", "15x, 10%"),
    ("6 frames, tfrecord", "data_source", "15x, 10%"),
    ("6 frames, array_record", "raw records, decoding only those frames", ""),
]


def speed(array_record: str, tfrecord: str, epochs: str) -> dict[str, Any]:
    """Returns each case's median seconds and mean bytes read. The cases take turns."""
    cases, view = readers(array_record, tfrecord), runsets.open(tfrecord)
    rng, process = random.Random(0), psutil.Process()
    samples: dict[str, list[tuple[float, int]]] = {name: [] for name in cases}
    for read in cases.values():
        read(0, slice(0, CLIP_FRAMES))
    for _ in range(int(epochs)):
        for index in rng.sample(range(len(view)), len(view)):
            first = rng.randrange(view.features["video"].length - CLIP_FRAMES + 1)
            frames, results = slice(first, first + CLIP_FRAMES), []
            for name, read in cases.items():
                before, start = process.io_counters().read_chars, time.perf_counter()
                example = read(index, frames)
                seconds = time.perf_counter() - start
                samples[name].append((seconds, process.io_counters().read_chars - before))
                cut = frames if len(example) > len(CLIP_FIELDS) else slice(None)
                results.append([np.asarray(example[field])[cut] for field in CLIP_FIELDS])
            for result in results:
                if not all(map(np.array_equal, result, results[0])):
                    sys.exit(f"The readers disagree on example {index}.")
    shards = [path.stat().st_size for path in pathlib.Path(tfrecord).glob("*-of-*")]
    found = {
        name: (statistics.median(s for s, _ in each), statistics.mean(n for _, n in each))
        for name, each in samples.items()
    }
    return {"cases": found, "record_bytes": sum(shards) / len(view)}


def readers(array_record: str, tfrecord: str) -> dict[str, Callable[[int, slice], Any]]:
    import cv2
    import tensorflow_datasets as tfds
    from tensorflow_datasets.proto import tf_example_pb2

    builder = tfds.builder_from_directory(array_record)
    stock = builder.as_data_source("train")
    raw = builder.as_data_source(
        "train", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
    )

    def by_hand(index: int, frames: slice) -> Any:
        stored, clip = tf_example_pb2.Example.FromString(raw[index]).features.feature, {}
        for field in CLIP_FIELDS:
            blobs = [np.frombuffer(b, np.uint8) for b in stored[field].bytes_list.value[frames]]
            images = [np.atleast_3d(cv2.imdecode(b, cv2.IMREAD_UNCHANGED)) for b in blobs]
            clip[field] = np.stack([image[..., ::-1] for image in images])
        return clip

    cases = {
        "data_source": lambda index, frames: stock[index],
        "raw records, decoding only those frames": by_hand,
    }
    for name, path in (("array_record", array_record), ("tfrecord", tfrecord)):
        view = runsets.open(path)
        clips = view.select(*CLIP_FIELDS)
        cases[f"whole, {name}"] = lambda index, frames, view=view: view[index]
        cases[f"6 frames, {name}"] = lambda index, frames, clips=clips: clips[index, frames]
    return cases


def report_footprint(work: pathlib.Path, most: int) -> None:
    from runsets.store import layout

    layout.SHARD_BYTES = 1  # One shard for each example.
    rows = []
    for count in (most // 8, most):
        examples = ({"x": np.full(256, number)} for number in range(count))
        path = runsets.write(f"many_{count}", examples, data_dir=work / "data").path
        files, opened, read = step("footprint", path)
        rows.append((f"{count:,}", files, f"{opened / MIB:.1f}", f"{read / MIB:.1f}"))
    print()
    header = ("Shards", "Files left open", "MiB for the manifest", "MiB more after reading all")
    measure.print_table(header, rows)


def footprint(path: str) -> tuple[int, int, int]:
    """Returns the most open files between reads, and the memory gained by opening and reading."""
    process, open_view = psutil.Process(), runsets.open
    files, start = process.num_fds(), process.memory_info().rss
    view = open_view(path)
    opened, most = process.memory_info().rss, files
    for index in random.Random(0).sample(range(len(view)), len(view)):
        view[index]
        most = max(most, process.num_fds())
    return most - files, opened - start, process.memory_info().rss - opened


if __name__ == "__main__":
    main()
