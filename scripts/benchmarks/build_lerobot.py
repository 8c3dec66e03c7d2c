"""Compares `--preset vla` with LeRobot's loader feeding a plain TFDS builder, for two cameras.

Both store RLDS with JPEG at quality 95. PYTHON is that of an environment with LeRobot and TFDS,
which also records the sources. Then runsets alone builds episodes ten times as long.

    python scripts/benchmarks/build_lerobot.py --peer PYTHON [--episodes 20] [--steps 300]
"""

import argparse
import json
import pathlib
import shutil
import sys
import tempfile
from typing import Any

import measure
import numpy as np

import runsets

PEER = pathlib.Path(__file__).with_name("peer_lerobot.py")
CAMERAS = ("front", "wrist")
# Episodes in each half of the test of length: one for each worker.
FEW = 2


def run_peer(flags: argparse.Namespace, work: pathlib.Path, *words: object) -> measure.Measurement:
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": f"{work}/cache"}
    return measure.run([flags.peer, PEER, *words], env=offline)


def recorded(
    flags: argparse.Namespace, work: pathlib.Path, episodes: int, steps: int
) -> pathlib.Path:
    """Returns a source, which is recorded unless --sources has it."""
    folder: pathlib.Path = (flags.sources or work) / f"{episodes}_of_{steps}_at_{flags.size}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        run_peer(flags, work, "record", partial, episodes, steps, *flags.size.split("x"))
        partial.rename(folder)
    return folder


def build_ours(source: pathlib.Path, data_dir: pathlib.Path) -> measure.Measurement:
    place = ("--name", "ours", "--data-dir", data_dir, "--json")
    return measure.run(
        [*measure.RUNSETS, "build", source, *place, "--preset", "vla", "--split", "train=1"]
    )


def compare(plain_folder: pathlib.Path, our_folder: str) -> float:
    """Checks every episode's numbers and text. Returns the mean difference of some frames."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    def read(folder: object) -> Any:
        skip = {"steps": tfds.decode.SkipDecoding()}
        return tfds.builder_from_directory(folder).as_dataset("train", decoders=skip)

    def summary(steps: Any) -> tuple[dict[str, Any], np.ndarray]:
        names = ("action", "is_first", "is_last", "is_terminal", "language_instruction")
        values = {name: steps[name].numpy() for name in names}
        values["state"] = steps["observation"]["state"].numpy()
        files = [steps["observation"][name][at] for name in CAMERAS for at in (0, 5, -1)]
        return values, np.array([tf.io.decode_jpeg(each) for each in files], np.int16)

    expected = {int(each["number"]): summary(each["steps"]) for each in read(plain_folder)}
    differences = []
    for episode in read(our_folder):
        values, frames = summary(episode["steps"])
        plain_values, plain_frames = expected.pop(int(episode["steps"]["episode_index"][0]))
        np.testing.assert_equal(values, plain_values)
        differences.append(np.abs(frames - plain_frames).mean())
    if expected or max(differences) > 2:
        sys.exit(f"runsets lacks {list(expected)}, or frames differ by {max(differences)}.")
    return float(np.mean(differences))


def against_the_loader(flags: argparse.Namespace, work: pathlib.Path) -> None:
    source = recorded(flags, work, flags.episodes, flags.steps)
    results = {"runsets": build_ours(source, work / "runsets")}
    for backend in flags.backends.split(","):
        results[backend] = run_peer(flags, work, "build", source, work / backend, backend)
    rows = [
        (
            name if name == "runsets" else f"Plain, with {name}",
            f"{result.seconds:.1f} s",
            f"{result.seconds / results['runsets'].seconds:.1f}x",
            f"{result.peak_bytes / 1e6:,.0f} MB",
            f"{measure.folder_bytes(work / name) / 1e6:,.0f} MB",
        )
        for name, result in results.items()
    ]
    measure.print_table(["Builder", "Time", "Of runsets' time", "Peak memory", "Output"], rows)
    ours = json.loads(results.pop("runsets").stdout)["path"]
    difference = max(compare(work / backend / "plain/1.0.0", ours) for backend in results)
    print(f"\nNumbers and text are equal. Frames differ by {difference:.2f} of 255 on average.\n")


def ten_times_as_long(flags: argparse.Namespace, work: pathlib.Path) -> None:
    rows = []
    for steps in (flags.steps, 10 * flags.steps):
        result = build_ours(recorded(flags, work, FEW, steps), work / f"length_{steps}")
        path = json.loads(result.stdout)["path"]
        if [len(each) for each in runsets.open(path)["steps/action"]] != [steps] * FEW:
            sys.exit(f"{path} lacks steps.")
        example = measure.folder_bytes(pathlib.Path(path)) / FEW
        rows.append((steps, result.seconds, result.peak_bytes / 1e6, example / 1e6))
    lines = [
        (f"{n:,}", f"{s:.1f} s", f"{peak:,.0f} MB", f"{size:,.0f} MB") for n, s, peak, size in rows
    ]
    lines.append(tuple(f"{long / short:.1f}x" for short, long in zip(*rows, strict=True)))
    measure.print_table(["Steps", "Time", "Peak memory", "One example"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--peer", required=True, metavar="PYTHON")
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--steps", type=int, default=300, help="in each episode")
    parser.add_argument("--size", default="480x640", help="of the frames")
    parser.add_argument("--backends", default="torchcodec,pyav", help="LeRobot's video decoders")
    parser.add_argument("--sources", type=pathlib.Path, help="a folder that keeps the recordings")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        against_the_loader(flags, pathlib.Path(name))
        ten_times_as_long(flags, pathlib.Path(name))


if __name__ == "__main__":
    main()
