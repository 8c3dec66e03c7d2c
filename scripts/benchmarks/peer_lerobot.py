"""LeRobot's side of build_lerobot.py, which runs this in LeRobot's own environment.

peer_lerobot.py record FOLDER EPISODES STEPS HEIGHT WIDTH
peer_lerobot.py build FOLDER DATA_DIR BACKEND
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from PIL import Image

NAME = "local/benchmark"
CAMERAS = ("front", "wrist")
JOINTS = 6
FPS = 30


def film(rng: np.random.Generator, height: int, width: int) -> Iterator[np.ndarray]:
    """Yields the frames of a camera that sways over a scene with coarse and fine detail."""
    size = (width + 64, height + 64)
    scene = np.zeros((size[1], size[0], 3))
    for cell, weight in ((96, 0.7), (16, 0.22), (3, 0.08)):
        noise = rng.integers(256, size=(size[1] // cell + 2, size[0] // cell + 2, 3), dtype="uint8")
        scene += weight * np.asarray(Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC))
    pixels = scene.astype(np.uint8)
    step = 0
    while True:
        top, left = (round(32 + 31 * np.sin(step / period)) for period in (23, 37))
        yield pixels[top : top + height, left : left + width].copy()
        step += 1


def record(folder: str, episodes: int, steps: int, height: int, width: int) -> None:
    """Writes a dataset with LeRobot's default video settings."""
    vector = {"dtype": "float32", "shape": (JOINTS,), "names": None}
    video = {"dtype": "video", "shape": (height, width, 3), "names": ["height", "width", "channel"]}
    features = {"observation.state": vector, "action": dict(vector)}
    features |= {f"observation.images.{name}": dict(video) for name in CAMERAS}
    # The encoder drops frames when its queue is full.
    dataset = LeRobotDataset.create(
        NAME, FPS, features, root=folder, streaming_encoding=True, encoder_queue_maxsize=steps
    )
    rng = np.random.default_rng(0)
    for number in range(episodes):
        films = {f"observation.images.{name}": film(rng, height, width) for name in CAMERAS}
        for _ in range(steps):
            frame: dict[str, object] = {key: next(frames) for key, frames in films.items()}
            frame |= {
                key: rng.random(JOINTS, np.float32) for key in ("observation.state", "action")
            }
            dataset.add_frame(frame | {"task": f"do task {number % 3}"})
        dataset.save_episode()
    dataset.finalize()


def plain_step(item: dict[str, Any], *, is_first: bool, is_last: bool) -> dict[str, Any]:
    observation = {"state": item["observation.state"].numpy()}
    for name in CAMERAS:
        picture = item[f"observation.images.{name}"]
        observation[name] = picture.mul(255).round_().byte().permute(1, 2, 0).contiguous().numpy()
    return {
        "observation": observation,
        "action": item["action"].numpy(),
        "language_instruction": item["task"],
        "is_first": is_first,
        "is_last": is_last,
        "is_terminal": False,
    }


def build(folder: str, data_dir: str, backend: str) -> None:
    """Feeds LeRobot's loader to a builder of the usual RLDS template's form."""
    dataset = LeRobotDataset(NAME, root=folder, video_backend=backend)
    dataset[0]  # PyTorch's libraries must be loaded before TensorFlow's.

    import tensorflow_datasets as tfds

    features = tfds.features

    class Plain(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> Any:
            shape = tuple(dataset.features[f"observation.images.{CAMERAS[0]}"]["shape"])
            camera = features.Image(shape=shape, encoding_format="jpeg")
            vector = features.Tensor(shape=(JOINTS,), dtype=np.float32)
            step = {
                "observation": {"state": vector, **dict.fromkeys(CAMERAS, camera)},
                "action": vector,
                "language_instruction": features.Text(),
                **dict.fromkeys(["is_first", "is_last", "is_terminal"], np.bool_),
            }
            episode = {"steps": features.Dataset(step), "number": np.int64}
            return tfds.core.DatasetInfo(builder=self, features=features.FeaturesDict(episode))

        def _split_generators(self, dl_manager: Any) -> Any:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Any:
            for number, episode in enumerate(dataset.meta.episodes):
                rows = range(episode["dataset_from_index"], episode["dataset_to_index"])
                steps = [
                    plain_step(dataset[row], is_first=row == rows[0], is_last=row == rows[-1])
                    for row in rows
                ]
                yield number, {"steps": steps, "number": number}

    Plain(data_dir=data_dir).download_and_prepare()


if __name__ == "__main__":
    command, folder, *rest = sys.argv[1:]
    if command == "record":
        record(folder, *map(int, rest))
    else:
        build(folder, *rest)
