"""The peer of build_kubric.py: Kubric's own loader in a stock TFDS builder, on Beam.

Usage: peer_kubric.py SOURCE DATA_DIR SIZE, with kubric-nightly on PYTHONPATH.
"""

import pathlib
import sys

import apache_beam as beam
import numpy as np
import tensorflow_datasets as tfds
from apache_beam.options.pipeline_options import PipelineOptions
from kubric.datasets import utils

FRAMES = 24
# Each label feature's key in metadata.json, and its classes.
LABELS = {
    "shape_label": ("shape", ["cube", "cylinder", "sphere"]),
    "size_label": ("size_label", ["small", "large"]),
    "color_label": (
        "color_label",
        ["blue", "brown", "cyan", "gray", "green", "purple", "red", "yellow"],
    ),
    "material_label": ("material", ["metal", "rubber"]),
}


class Peer(tfds.core.GeneratorBasedBuilder):
    """MOVi-A, as its users build it."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, *, source: str = "", size: int = 256, **arguments: object) -> None:
        self._source, self._size = source, size
        super().__init__(**arguments)

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(builder=self, features=features(self._size))

    def _split_generators(self, dl_manager: object) -> dict[str, object]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> beam.PTransform:
        folders = sorted(map(str, pathlib.Path(self._source).iterdir()))
        return beam.Create(folders) | beam.Map(load, self._size)


def features(size: int) -> tfds.features.FeaturesDict:
    f = tfds.features

    def images(channels: int, dtype: type) -> f.Sequence:
        return f.Sequence(f.Image(shape=(size, size, channels), dtype=dtype), length=FRAMES)

    flow = f.Sequence(f.Tensor(shape=(size, size, 2), dtype=np.uint16), length=FRAMES)
    spans = ("depth_range", "forward_flow_range", "backward_flow_range")
    metadata = {name: f.Tensor(shape=(2,), dtype=np.float32) for name in spans}
    metadata |= dict.fromkeys(("width", "height", "num_frames"), np.int32)
    instance = {name: f.ClassLabel(names=names) for name, (_, names) in LABELS.items()}
    instance["color"] = f.Tensor(shape=(3,), dtype=np.float32)
    return f.FeaturesDict(
        {
            "metadata": {**metadata, "video_name": f.Text(), "num_instances": np.uint16},
            "instances": f.Sequence(utils.get_instance_features(FRAMES) | instance),
            "camera": utils.get_camera_features(FRAMES),
            "events": utils.get_events_features(),
            "video": f.Video(shape=(FRAMES, size, size, 3)),
            "segmentations": images(1, np.uint8),
            "depth": images(1, np.uint16),
            "normal": images(3, np.uint16),
            "object_coordinates": images(3, np.uint16),
            "forward_flow": flow,
            "backward_flow": flow,
        }
    )


def load(folder: str, size: int) -> tuple[str, dict[str, object]]:
    from kubric.datasets import utils

    if not hasattr(utils, "unwrapped"):
        # Kubric counts on NumPy 1 to turn the background's index, -1, into 65535.
        def wrapped(events: dict[str, list[dict[str, list[int]]]]) -> object:
            for collision in events["collisions"]:
                collision["instances"] = [index % 65536 for index in collision["instances"]]
            return utils.unwrapped(events)

        utils.unwrapped, utils.format_events_information = utils.format_events_information, wrapped
    key, example, metadata = utils.load_scene_directory(folder, (size, size))
    for instance, recorded in zip(example["instances"], metadata["instances"], strict=True):
        instance.update({name: recorded[field] for name, (field, _) in LABELS.items()})
        instance["color"] = np.array(recorded["color"], np.float32)
    return key, example


def main() -> None:
    source, data_dir, size = sys.argv[1:]
    options = PipelineOptions(
        ["--direct_num_workers=2", "--direct_running_mode=multi_processing"], runner="FnApiRunner"
    )
    config = tfds.download.DownloadConfig(beam_options=options, try_download_gcs=False)
    builder = Peer(source=source, size=int(size), data_dir=data_dir)
    builder.download_and_prepare(download_config=config)


if __name__ == "__main__":
    main()
