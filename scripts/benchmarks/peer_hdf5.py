"""The plain TFDS builder that build_hdf5.py compares with. It does not import runsets.

It takes its features from the snapshot that runsets built, so that both write the same.
"""

import argparse
import json
import pathlib
import sys
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
import tensorflow_datasets as tfds

Examples = Iterator[tuple[Any, dict[str, Any]]]


def read_group(group: h5py.Group) -> dict[str, Any]:
    return {
        name: read_group(node) if isinstance(node, h5py.Group) else node[()]
        for name, node in group.items()
    }


def episodes(source: pathlib.Path, *, steps: bool) -> Examples:
    with h5py.File(source / "demo.hdf5") as file:
        shared = {"data": {"env_args": file["data"].attrs["env_args"]}}
        for name, group in file["data"].items():
            arrays = read_group(group)
            metadata = {"attributes": dict(group.attrs), "file_attributes": shared}
            if steps:
                metadata["file_path"] = "demo.hdf5"
                yield name, {"steps": as_steps(arrays), "episode_metadata": metadata}
            else:
                yield name, arrays | metadata


def as_steps(arrays: dict[str, Any]) -> list[dict[str, Any]]:
    length = len(arrays["actions"])
    return [
        {
            "observation": {key: array[i] for key, array in arrays["obs"].items()},
            "next_obs": {key: array[i] for key, array in arrays["next_obs"].items()},
            "action": arrays["actions"][i],
            "reward": arrays["rewards"][i],
            "states": arrays["states"][i],
            "dones": arrays["dones"][i],
            "is_first": i == 0,
            "is_last": i == length - 1,
            "is_terminal": bool(arrays["dones"][i]),
        }
        for i in range(length)
    ]


def rows(source: pathlib.Path) -> Examples:
    with h5py.File(source / "table.hdf5") as file:
        for start in range(0, len(file["label"]), 10_000):
            block = {name: dataset[start : start + 10_000] for name, dataset in file.items()}
            for index in range(len(block["label"])):
                yield start + index, {name: array[index] for name, array in block.items()}


def vcr(source: pathlib.Path, array_names: list[str]) -> Examples:
    files = [h5py.File(source / f"bert_da_{mode}_train.h5") for mode in ("answer", "rationale")]
    with open(source / "train.jsonl", encoding="utf-8") as lines:
        for index, line in enumerate(map(json.loads, lines)):
            arrays = dict.fromkeys(array_names, np.empty((0, 768), np.float16))
            for file in files:
                arrays.update(read_group(file[str(index)]))
            example = line | {"bert_da": arrays, "absent": [], "extra": "{}"}
            example["question"] = tokens(line["question"], line["objects"])
            for key in ("answer_choices", "rationale_choices"):
                example[key] = [tokens(sentence, line["objects"]) for sentence in line[key]]
            example["image"] = source / "vcr1images" / line["img_fn"]
            example["detections"] = detections(source / "vcr1images" / line["metadata_fn"])
            yield index, example


def tokens(sentence: list[Any], objects: list[str]) -> list[dict[str, Any]]:
    return [
        {"word": item if index < 0 else objects[index], "object": index, "item": place}
        for place, item in enumerate(sentence)
        for index in ([-1] if isinstance(item, str) else item)
    ]


def detections(path: pathlib.Path) -> dict[str, Any]:
    found = json.loads(path.read_text())
    polygons = [(place, polygon) for place, each in enumerate(found["segms"]) for polygon in each]
    segms = {
        "points": [point for _, polygon in polygons for point in polygon],
        "polygon_object": [place for place, _ in polygons],
        "polygon_size": [len(polygon) for _, polygon in polygons],
    }
    return {**found, "segms": segms, "extra": "{}"}


def build(case: str, source: pathlib.Path, snapshot: str, data_dir: str) -> Any:
    stored = tfds.features.FeatureConnector.from_config(snapshot)
    features = tfds.features.FeaturesDict({k: v for k, v in stored.items() if k != "origin"})

    class Plain(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> tfds.core.DatasetInfo:
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager: Any) -> dict[str, Examples]:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Examples:
            if case == "vcr":
                return vcr(source, list(features["bert_da"].keys()))
            if case == "rows":
                return rows(source)
            return episodes(source, steps=case == "steps")

    builder = Plain(data_dir=data_dir)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return builder


def contents(builder: Any) -> list[str]:
    """Returns all the values of each example but its origin, in an order of their own."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(value[key]) for key in sorted(value) if key != "origin"}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if hasattr(value, "to_list"):
            return value.to_list()
        return value if isinstance(value, bytes) else [plain(step) for step in value]

    return sorted(repr(plain(example)) for example in tfds.as_numpy(builder.as_dataset("train")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("case", "source", "snapshot", "data_dir"):
        parser.add_argument(name)
    parser.add_argument("--check", action="store_true", help="compare values with the snapshot's")
    given = parser.parse_args()
    builder = build(given.case, pathlib.Path(given.source), given.snapshot, given.data_dir)
    if given.check and contents(builder) != contents(tfds.builder_from_directory(given.snapshot)):
        sys.exit("The plain builder and runsets gave different values.")


if __name__ == "__main__":
    main()
