"""Writes made-up episodes of one arm as three recorders would, for docs/combining.md.

python scripts/examples/make_sources.py --episodes 3

Run it again with a larger number to add episodes. Those that exist stay as they are.
"""

import argparse
import json
import pathlib

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

STEPS = 12
JOINTS = 7
FPS = 30
# This episode of teleop/ loses its last frames.
BAD_EPISODE = 1
LEROBOT_CAMERA = "observation.images.front"
LEROBOT_SIZE = (72, 96)
LEROBOT_TABLE = "data/episode_{episode_index:06d}.parquet"
LEROBOT_VIDEO = "videos/{video_key}/episode_{episode_index:06d}.mp4"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=3, help="how many each source has")
    episodes = parser.parse_args().episodes

    written = len(list(pathlib.Path("aloha").glob("episode_*.hdf5")))
    for number in range(written, episodes):
        write_aloha(pathlib.Path("aloha"), number)
        write_lerobot_episode(pathlib.Path("pick"), number)
        write_frames_and_log(pathlib.Path("teleop"), number)
    write_lerobot_metadata(pathlib.Path("pick/meta"), max(written, episodes))


def write_aloha(folder: pathlib.Path, number: int) -> None:
    rng = np.random.default_rng([0, number])
    with h5py.File(with_folder(folder / f"episode_{number}.hdf5"), "w") as file:
        file.attrs["sim"] = False
        for path in ("action", "observations/qpos", "observations/qvel"):
            file[path] = motion(rng)
        file["observations/images/cam_high"] = frames(rng, 48, 64)


def write_lerobot_episode(folder: pathlib.Path, number: int) -> None:
    rng = np.random.default_rng([1, number])
    steps = np.arange(STEPS)
    columns = {
        "action": list(motion(rng)),
        "observation.state": list(motion(rng)),
        "timestamp": (steps / FPS).astype(np.float32),
        "frame_index": steps,
        "episode_index": np.full(STEPS, number),
        "task_index": np.zeros(STEPS, np.int64),
    }
    table = folder / LEROBOT_TABLE.format(episode_index=number)
    pq.write_table(pa.table(columns), with_folder(table))

    video = folder / LEROBOT_VIDEO.format(video_key=LEROBOT_CAMERA, episode_index=number)
    with av.open(with_folder(video), "w") as container:
        height, width = LEROBOT_SIZE
        # With its macroblock tree, x264 may write other bytes for the same frames.
        stream = container.add_stream("libx264", FPS, {"mbtree": "0"}, height=height, width=width)
        for frame in frames(rng, height, width):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def write_lerobot_metadata(folder: pathlib.Path, episodes: int) -> None:
    vector = {"dtype": "float32", "shape": [JOINTS]}
    index = {"dtype": "int64", "shape": [1]}
    features = {
        "action": vector,
        "observation.state": vector,
        LEROBOT_CAMERA: {"dtype": "video", "shape": [*LEROBOT_SIZE, 3]},
        "timestamp": {"dtype": "float32", "shape": [1]},
        "frame_index": index,
        "episode_index": index,
        "task_index": index,
    }
    info = {
        "codebase_version": "v2.1",
        "fps": FPS,
        "total_episodes": episodes,
        "chunks_size": 1000,
        "data_path": LEROBOT_TABLE,
        "video_path": LEROBOT_VIDEO,
        "features": features,
    }
    with_folder(folder / "info.json").write_text(json.dumps(info))
    task = "pick up the cube"
    (folder / "tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": task}) + "\n")
    rows = [{"episode_index": n, "tasks": [task], "length": STEPS} for n in range(episodes)]
    (folder / "episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_frames_and_log(folder: pathlib.Path, number: int) -> None:
    rng = np.random.default_rng([2, number])
    episode = folder / f"episode_{number}"
    pictures = frames(rng, 60, 80)
    if number == BAD_EPISODE:
        pictures = pictures[:-2]
    for step, picture in enumerate(pictures):
        Image.fromarray(picture).save(with_folder(episode / f"camera/{step:04d}.jpg"))
    names = [f"{what}_{joint}" for what in ("state", "action") for joint in range(JOINTS)]
    rows = np.hstack([motion(rng), motion(rng)])
    np.savetxt(episode / "log.csv", rows, "%.6f", ",", header=",".join(names), comments="")
    (episode / "instruction.txt").write_text("wipe the table\n")


def motion(rng: np.random.Generator) -> np.ndarray:
    """Returns a smooth curve for each joint."""
    phases = rng.uniform(0, 2 * np.pi, JOINTS)
    return np.sin(np.linspace(0, 2, STEPS)[:, None] + phases).astype(np.float32)


def frames(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Returns a red square that crosses a plain background."""
    video = np.full((STEPS, height, width, 3), rng.integers(30, 120, 3), np.uint8)
    for step, frame in enumerate(video):
        frame[16:32, 4 * step : 4 * step + 16] = (230, 20, 20)
    return video


def with_folder(path: pathlib.Path) -> pathlib.Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


if __name__ == "__main__":
    main()
