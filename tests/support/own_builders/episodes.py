"""Episodes with a field for each form of value that TFDS accepts."""

import io
import json
import pathlib

import numpy as np
import PIL.Image
import tensorflow_datasets as tfds

F = tfds.features


def info(builder):
    step = {
        "image": F.Image(shape=(8, 8, 3), encoding_format="png"),
        "action": F.Tensor(shape=(2,), dtype=np.float32),
        "reward": F.Scalar(np.float32),
        "is_first": np.bool_,
        "instruction": F.Text(),
    }
    features = {
        "steps": F.Dataset(step),
        "clip": F.Video((None, 8, 8, 3)),
        "photo": F.Image(shape=(None, None, 3)),
        "sketch": F.Image(shape=(8, 8, 3)),
        "task": F.ClassLabel(names=["lift", "push"]),
        "boxes": F.Sequence({"box": F.BBoxFeature(), "score": np.float32}),
        "words": F.Sequence(F.Sequence(F.Text())),
        "time": F.Tensor(shape=(), dtype=np.float64, encoding="bytes"),
        "name": F.Text(),
    }
    return tfds.core.DatasetInfo(
        builder=builder,
        description="Episodes of a toy arm.",
        features=F.FeaturesDict(features),
        supervised_keys=("photo", "task"),
        license="CC0",
    )


def write(folder, *seeds):
    """Writes a folder for each episode."""
    for seed in seeds:
        episode = pathlib.Path(folder, f"episode_{seed}")
        episode.mkdir(parents=True)
        frames = np.random.default_rng(seed).integers(0, 256, (2 + seed % 3, 8, 8, 3), np.uint8)
        np.save(episode / "frames.npy", frames)
        PIL.Image.fromarray(frames[0]).save(episode / "photo.png")
        (episode / "meta.json").write_text(json.dumps({"seed": seed}))
    return folder


def parse(path):
    episode = pathlib.Path(path)
    frames = np.load(episode / "frames.npy")
    seed = json.loads((episode / "meta.json").read_text())["seed"]
    sketch = io.BytesIO()
    PIL.Image.fromarray(frames[1]).quantize(4).save(sketch, "png")
    steps = [
        {
            "image": frame,
            "action": [0.1 * number, seed],
            "reward": np.float64(0.3),
            "is_first": number == 0,
            "instruction": "lift the cube",
        }
        for number, frame in enumerate(frames)
    ]
    return episode.name, {
        "steps": steps,
        "clip": frames,
        "photo": str(episode / "photo.png"),
        "sketch": io.BytesIO(sketch.getvalue()),
        "task": ["lift", b"push", 1][seed % 3],
        "boxes": {"box": [F.BBox(0.1, 0.2, 0.3, 0.4)], "score": np.array([0.7])},
        "words": [["a", "b"], ["c"]],
        "time": 1e9 + 0.1 * seed,
        "name": episode.name,
    }
