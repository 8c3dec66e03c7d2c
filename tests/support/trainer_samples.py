"""The sources that tests/trainers builds with `--preset vla` and reads as the trainers do.

To add one, write a function that takes an empty folder and returns a `Sample`, and mark it with
`@sample`. One marked `@real_sample` takes the folder of real samples instead.
"""

import dataclasses
import pathlib

import h5py
import imagecodecs
import numpy as np

import episode_samples
import files_samples
import hdf5_samples
import lerobot_samples

MADE_UP = {}
REAL = {}
GIVEN = "lift the cube"
GIVING = {"set": {"steps/language_instruction": GIVEN}}


@dataclasses.dataclass(frozen=True)
class Sample:
    """A source, and what a trainer must get of it.

    Attributes:
      steps: By the last part of each run's name: arrays, by their path in `steps`. Floats are
        compared after rounding to float32.
      instruction: Of every step; None if `steps` has it.
      settings: Further keywords of the build.
      picture_error: The mean error allowed in pictures, where they are lossy.
    """

    source: pathlib.Path
    steps: dict
    instruction: str | None = GIVEN
    settings: dict = dataclasses.field(default_factory=lambda: GIVING)
    picture_error: float = 0


def sample(function):
    MADE_UP[function.__name__] = function
    return function


def real_sample(function):
    REAL[function.__name__] = function
    return function


@sample
def robomimic(folder):
    hdf5_samples.write_robomimic(
        folder / "demo.hdf5", masks={"valid": ["demo_1"], "train": ["demo_0", "demo_2"]}
    )
    return _robomimic_sample(folder / "demo.hdf5")


@sample
def aloha(folder):
    for number in range(3):
        hdf5_samples.write_aloha(folder / f"episode_{number}.hdf5", jpeg=number > 0, seed=number)
    return _aloha_sample(folder)


@sample
def maniskill(folder):
    paths = {
        "observation/base_camera_rgb": "obs/sensor_data/base_camera/rgb",
        "observation/hand_camera_rgb": "obs/sensor_data/hand_camera/rgb",
        "observation/agent/qpos": "obs/agent/qpos",
    }
    return Sample(folder, _steps(episode_samples.write_maniskill(folder), paths, padded=True))


@sample
def minari(folder):
    episodes = episode_samples.write_minari(folder)
    for arrays in episodes.values():
        arrays["image"] = _decoded(arrays["observations/image"])
    paths = {"observation/image": "image", "observation/state": "observations/state"}
    return Sample(folder, _steps(episodes, paths, padded=True), picture_error=2)


@sample
def isaac_lab(folder):
    paths = {f"observation/{key}": f"obs/{key}" for key in ("table_cam", "wrist_cam", "joint_pos")}
    return Sample(folder, _steps(episode_samples.write_isaac_lab(folder), paths))


@sample
def libero(folder):
    keys = ("agentview_rgb", "eye_in_hand_rgb", "ee_states", "gripper_states")
    paths = {f"observation/{key}": f"obs/{key}" for key in keys}
    steps = _steps(episode_samples.write_libero(folder), paths)
    return Sample(folder, steps, episode_samples.INSTRUCTION, settings={})


@sample
def lerobot(folder):
    """Written by LeRobot itself. The right answers are what its loader gave."""
    with np.load(lerobot_samples.WRITTEN / "0.4.4.npz") as file:
        loaded = dict(file)
    keys = {
        "action": "action",
        "observation/state": "observation.state",
        "observation/front": lerobot_samples.FRONT,
        "language_instruction": "task",
    }
    steps = {
        f"episode_{number:06}": {
            path: loaded[key][loaded["episode_index"] == number] for path, key in keys.items()
        }
        for number in np.unique(loaded["episode_index"])
    }
    for each in steps.values():  # Frames from video become JPEG.
        frames = each["observation/front"]
        each["observation/front"] = _decoded(
            imagecodecs.jpeg8_encode(x, 95, subsampling="420") for x in frames
        )
    return Sample(lerobot_samples.WRITTEN / "0.4.4", steps, None, settings={}, picture_error=3)


@sample
def template_files(folder):
    steps = {}
    for number in range(3):
        name, rows = f"episode_{number}.npy", files_samples.template_steps(seed=number)
        np.save(folder / name, rows)
        paths = {"action": "action", "observation/image": "image", "observation/state": "state"}
        steps[name] = {new: np.stack([row[old] for row in rows]) for new, old in paths.items()}
    return Sample(folder, steps, settings={})


@real_sample
def shared_robomimic(samples):
    return _robomimic_sample(samples / "hdf5/robomimic/robomimic_like.hdf5")


@real_sample
def shared_aloha(samples):
    return _aloha_sample(samples / "hdf5/aloha")


@real_sample
def shared_robosuite(samples):
    source = samples / "hdf5/robosuite/wipe_panda_demo.hdf5"
    with h5py.File(source) as file:
        return Sample(source, _steps(file["data"], {"observation/states": "states"}))


def _robomimic_sample(source):
    with h5py.File(source) as file:
        first = next(iter(file["data"].values()))
        paths = {f"observation/{key}": f"obs/{key}" for key in first["obs"]}
        return Sample(source, _steps(file["data"], paths))


def _aloha_sample(folder):
    steps = {}
    for path in folder.glob("*.hdf5"):
        with h5py.File(path) as file:
            arrays = {
                "action": file["action"][()],
                "observation/qpos": file["observations/qpos"][()],
            }
            for name, stored in file["observations/images"].items():
                is_jpeg = stored.ndim == 2
                arrays[f"observation/{name}"] = _decoded(stored[()]) if is_jpeg else stored[()]
        steps[path.name] = arrays
    return Sample(folder, steps, picture_error=2)


def _steps(episodes, paths, *, padded=False):
    steps = {}
    for name, arrays in episodes.items():
        actions = np.pad(arrays["actions"][()], [(0, int(padded)), (0, 0)])
        wanted = {new: arrays[old][()] for new, old in paths.items()}
        steps[name.rpartition("/")[2]] = {"action": actions, **wanted}
    return steps


def _decoded(jpegs):
    return np.array([imagecodecs.jpeg8_decode(bytes(data)) for data in jpegs])
