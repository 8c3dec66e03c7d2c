"""Compares `--preset vla` with a plain TFDS builder, from LIBERO-shaped episodes to JPEG RLDS.

Both resize two cameras to 224x224 with a Lanczos filter, and store JPEG at quality 95, float32
numbers and the instruction. The plain builder has the form of the usual RLDS template.

    python scripts/benchmarks/build_vla.py [--episodes 100] [--size 128]
"""

import argparse
import json
import pathlib
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import h5py
import measure
import numpy as np

sys.path.append(str(pathlib.Path(__file__).resolve().parents[2] / "tests" / "support"))

import hdf5_samples

SIDE = 224
CAMERAS = ("agentview_rgb", "eye_in_hand_rgb")
VECTORS = {"ee_pos": 3, "ee_ori": 3, "ee_states": 6, "gripper_states": 2, "joint_states": 7}
EPISODES_IN_FILE = 50
FLAGS = (
    *("--preset", "vla", "--split", "train=1"),
    *("--resize", f"steps/observation/*_rgb={SIDE}x{SIDE}"),
    *("--encode", "steps/observation/*_rgb=jpeg:95"),
)


def write_source(folder: pathlib.Path, episodes: int, size: int) -> None:
    """Writes a file for each task, with episodes of 100 to 160 steps."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    for number in range(episodes):
        task, index = divmod(number, EPISODES_IN_FILE)
        with h5py.File(folder / f"task_{task}_demo.hdf5", "a") as file:
            data = file.require_group("data")
            data.attrs["problem_info"] = json.dumps({"language_instruction": f"do task {task}"})
            length = int(rng.integers(100, 160))
            demo = data.create_group(f"demo_{index}")
            demo["actions"] = rng.uniform(-1, 1, (length, 7))
            demo["states"] = rng.normal(size=(length, 92))
            demo["robot_states"] = rng.normal(size=(length, 9))
            demo["rewards"] = demo["dones"] = (np.arange(length) == length - 1).astype(np.uint8)
            for name, width in VECTORS.items():
                demo[f"obs/{name}"] = rng.normal(size=(length, width))
            for name in CAMERAS:
                demo[f"obs/{name}"] = hdf5_samples.frames(rng, length, size, size)


def plain_steps(demo: h5py.Group, instruction: str) -> Iterator[dict[str, Any]]:
    from PIL import Image

    arrays = {name: demo[name][()] for name in demo if name != "obs"}
    observed = {name: dataset[()] for name, dataset in demo["obs"].items()}
    length = len(arrays["actions"])
    for step in range(length):
        observation = {name: observed[name][step].astype(np.float32) for name in VECTORS}
        for name in CAMERAS:
            picture = Image.fromarray(observed[name][step]).resize((SIDE, SIDE), Image.LANCZOS)
            observation[name] = np.asarray(picture)
        yield {
            "observation": observation,
            "action": arrays["actions"][step].astype(np.float32),
            "states": arrays["states"][step].astype(np.float32),
            "robot_states": arrays["robot_states"][step].astype(np.float32),
            "reward": float(arrays["rewards"][step]),
            "is_first": step == 0,
            "is_last": step == length - 1,
            "is_terminal": bool(arrays["dones"][step]),
            "language_instruction": instruction,
        }


def build_plain(source: pathlib.Path, data_dir: pathlib.Path) -> None:
    import tensorflow_datasets as tfds

    features = tfds.features

    def vector(width: int) -> Any:
        return features.Tensor(shape=(width,), dtype=np.float32)

    class Plain(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> Any:
            camera = features.Image(shape=(SIDE, SIDE, 3), encoding_format="jpeg")
            observation = {name: vector(width) for name, width in VECTORS.items()}
            step = {
                "observation": observation | dict.fromkeys(CAMERAS, camera),
                "action": vector(7),
                "states": vector(92),
                "robot_states": vector(9),
                "reward": np.float32,
                **dict.fromkeys(["is_first", "is_last", "is_terminal"], np.bool_),
                "language_instruction": features.Text(),
            }
            episode = {"steps": features.Dataset(step), "name": features.Text()}
            return tfds.core.DatasetInfo(builder=self, features=features.FeaturesDict(episode))

        def _split_generators(self, dl_manager: Any) -> Any:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Any:
            for path in sorted(source.iterdir()):
                with h5py.File(path) as file:
                    text = json.loads(file["data"].attrs["problem_info"])["language_instruction"]
                    for key, demo in file["data"].items():
                        name = f"{path.name}/{key}"
                        yield name, {"steps": list(plain_steps(demo, text)), "name": name}

    Plain(data_dir=data_dir).download_and_prepare()


def compare(plain_folder: pathlib.Path, our_folder: str) -> float:
    """Checks every episode's numbers and text. Returns the mean difference of first frames."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    def read(folder: object) -> Any:
        skip = {"steps": tfds.decode.SkipDecoding()}
        return tfds.builder_from_directory(folder).as_dataset("train", decoders=skip)

    def summary(steps: Any) -> tuple[dict[str, Any], np.ndarray]:
        names = ("action", "states", "reward", "is_terminal", "language_instruction")
        values = {name: steps[name].numpy() for name in names}
        values |= {name: steps["observation"][name].numpy() for name in VECTORS}
        frames = [tf.io.decode_jpeg(steps["observation"][name][0]) for name in CAMERAS]
        return values, np.array(frames, np.int16)

    expected = {each["name"].numpy(): summary(each["steps"]) for each in read(plain_folder)}
    differences = []
    for episode in read(our_folder):
        values, frames = summary(episode["steps"])
        plain_values, plain_frames = expected.pop(episode["origin"]["run"].numpy())
        np.testing.assert_equal(values, plain_values)
        differences.append(np.abs(frames - plain_frames).mean())
    if expected or max(differences) > 3:
        sys.exit(f"runsets lacks {list(expected)}, or frames differ by {max(differences)}.")
    return float(np.mean(differences))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--size", type=int, default=128, help="the side of the source's frames")
    parser.add_argument("--plain", nargs=2, type=pathlib.Path, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.plain:
        build_plain(*flags.plain)
        return
    with tempfile.TemporaryDirectory() as name:
        work = pathlib.Path(name)
        write_source(work / "source", flags.episodes, flags.size)
        place = ("--name", "ours", "--data-dir", work / "ours", "--json")
        ours = measure.run([*measure.RUNSETS, "build", work / "source", *place, *FLAGS])
        plain = measure.run([sys.executable, __file__, "--plain", work / "source", work / "plain"])
        rows = [
            (
                label,
                f"{result.seconds:.1f} s",
                f"{plain.seconds / result.seconds:.1f}x",
                f"{result.peak_bytes / 1e6:,.0f} MB",
                f"{measure.folder_bytes(work / folder) / 1e6:,.0f} MB",
            )
            for label, result, folder in [("Plain", plain, "plain"), ("runsets", ours, "ours")]
        ]
        measure.print_table(["Builder", "Time", "Speed", "Peak memory", "Output"], rows)
        difference = compare(work / "plain/plain/1.0.0", json.loads(ours.stdout)["path"])
        print(f"\nNumbers and text are equal. Frames differ by {difference:.2f} of 255 on average.")


if __name__ == "__main__":
    main()
