"""Made-up recordings in the layouts of ManiSkill, Minari, Isaac Lab and LIBERO.

Each writer takes a folder, and returns the arrays of its episodes by path.
"""

import json

import h5py
import imagecodecs
import numpy as np

from hdf5_samples import frames

INSTRUCTION = "put the bowl on the café's stove"
LENGTHS = (4, 6, 5)
SIDE = 32


def write_maniskill(folder, lengths=LENGTHS):
    episodes = {}
    for number, length in enumerate(lengths):
        rng = np.random.default_rng(number)
        episodes[f"traj_{number}"] = {
            "actions": _floats(rng, length, 7),
            "rewards": _floats(rng, length),
            "terminated": np.arange(length) == length - 1,
            "truncated": np.zeros(length, bool),
            "success": np.arange(length) == length - 1,
            "obs/agent/qpos": _floats(rng, length + 1, 9),
            "obs/sensor_data/base_camera/rgb": frames(rng, length + 1, SIDE, SIDE),
            "obs/sensor_data/hand_camera/rgb": frames(rng, length + 1, SIDE, SIDE),
            "env_states/actors/cube": _floats(rng, length + 1, 13),
        }
    _write(folder / "trajectory.rgb.pd_ee_delta_pose.physx_cpu.h5", episodes)
    described = [
        {"episode_id": n, "episode_seed": 7 * n, "success": True, "reset_kwargs": {"seed": 7 * n}}
        for n in range(len(lengths))
    ]
    document = {"env_info": {"env_id": "PickCube-v1"}, "source_type": "rl", "episodes": described}
    (folder / "trajectory.rgb.pd_ee_delta_pose.physx_cpu.json").write_text(json.dumps(document))
    return episodes


def write_minari(folder, lengths=LENGTHS):
    """The first episode's JPEGs are equally long, so they make a plain array."""
    episodes = {}
    (folder / "data").mkdir(parents=True)
    with h5py.File(folder / "data/main_data.hdf5", "w") as file:
        for number, length in enumerate(lengths):
            rng = np.random.default_rng(number)
            pixels = frames(rng, length + 1, SIDE, SIDE)
            if number == 0:
                pixels[:] = pixels[0]
            arrays = {
                "actions": _floats(rng, length, 7),
                "rewards": rng.normal(size=length),
                "terminations": (np.arange(length) == length - 1) & (number == 0),
                "truncations": (np.arange(length) == length - 1) & (number != 0),
                "observations/state": rng.normal(size=(length + 1, 5)),
            }
            group = file.create_group(f"episode_{number}")
            group.update(arrays)
            group.create_group("infos")
            group.attrs.update(id=number, total_steps=length, seed=2**63 - 1 + number)
            jpegs = [bytes(imagecodecs.jpeg8_encode(frame, 95)) for frame in pixels]
            rows = [np.frombuffer(data, np.uint8) for data in jpegs]
            if number == 0:
                group["observations/image"] = np.array(rows)
            else:
                stored = group.create_dataset(
                    "observations/image", len(rows), h5py.vlen_dtype("u1")
                )
                for index, row in enumerate(rows):
                    stored[index] = row
            episodes[f"episode_{number}"] = arrays | {"observations/image": jpegs}
    (folder / "data/metadata.json").write_text(json.dumps({"total_episodes": len(lengths)}))
    return episodes


def write_isaac_lab(folder, lengths=LENGTHS):
    episodes = {}
    for number, length in enumerate(lengths):
        rng = np.random.default_rng(number)
        episodes[f"data/demo_{number}"] = {
            "actions": _floats(rng, length, 7),
            "obs/actions": _floats(rng, length, 7),
            "obs/joint_pos": _floats(rng, length, 9),
            "obs/table_cam": frames(rng, length, SIDE, SIDE),
            "obs/wrist_cam": frames(rng, length, SIDE, SIDE),
            "states/articulation/robot/root_pose": _floats(rng, length, 7),
            "initial_state/articulation/robot/root_pose": _floats(rng, 1, 7),
            "initial_state/rigid_object/cube/root_pose": _floats(rng, 1, 7),
        }
    with _write(folder / "dataset.hdf5", episodes, keep_open=True) as file:
        file["data"].attrs.update(env_args='{"env_name": "Stack", "type": 2}', total=sum(lengths))
        for name, length in zip(episodes, lengths, strict=True):
            file[name].attrs.update(num_samples=length, success=True)
    return episodes


def write_libero(folder, lengths=LENGTHS):
    episodes = {}
    for number, length in enumerate(lengths):
        rng = np.random.default_rng(number)
        last = (np.arange(length) == length - 1).astype(np.uint8)
        episodes[f"data/demo_{number}"] = {
            "actions": rng.uniform(-1, 1, size=(length, 7)),
            "dones": last,
            "rewards": last,
            "states": rng.normal(size=(length, 47)),
            "robot_states": rng.normal(size=(length, 9)),
            "obs/ee_states": rng.normal(size=(length, 6)),
            "obs/gripper_states": rng.normal(size=(length, 2)),
            "obs/joint_states": rng.normal(size=(length, 7)),
            "obs/agentview_rgb": frames(rng, length, SIDE, SIDE),
            "obs/eye_in_hand_rgb": frames(rng, length, SIDE, SIDE),
        }
    problem = {"problem_name": "libero_kitchen", "language_instruction": INSTRUCTION}
    with _write(folder / "stove_demo.hdf5", episodes, keep_open=True) as file:
        file["data"].attrs.update(problem_info=json.dumps(problem), num_demos=len(lengths))
        for name, length in zip(episodes, lengths, strict=True):
            file[name].attrs.update(num_samples=length, init_state=episodes[name]["states"][0])
    return episodes


def _floats(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def _write(path, episodes, *, keep_open=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    file = h5py.File(path, "w")
    for name, arrays in episodes.items():
        file.create_group(name).update(arrays)
    if not keep_open:
        file.close()
    return file
