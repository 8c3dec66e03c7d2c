"""Times the l5kit kind against a plain TFDS builder, and on a store ten times as long.

The scenes are made up, in the size of l5kit's sample: 248 frames of 84 agents and 13 traffic
light faces. The plain builder needs zarr 2, which is installed into a folder of its own.
"""

import json
import pathlib
import sys

import against_plain_builder as shared  # isort: split

import measure
import numpy as np

import l5kit_samples as made

ZARR_2 = ["zarr==2.18.7", "numcodecs==0.15.1", "asciitree", "deprecated", "fasteners"]
CHUNK_ROWS = {"scenes": 10_000, "frames": 10_000, "agents": 20_000, made.FACES: 10_000}


def write_store(folder: pathlib.Path, scenes: int) -> None:
    """Writes `train.zarr` a chunk at a time, since a long store does not fit in memory."""
    store = folder / "train.zarr"
    models = [made.scene(seed, frames=248, agents=84, faces=20) for seed in range(8)]
    waiting = {name: rows[:0] for name, rows in models[0].items()}
    made.write_arrays(store, waiting)
    for number in range(scenes):
        scene = {name: rows.copy() for name, rows in models[number % 8].items()}
        scene["scenes"]["start_time"] += number
        for name, (holder, field) in made.POINTERS.items():
            scene[holder][field] += number * len(scene[name])
        for name, size in CHUNK_ROWS.items():
            rows = np.concatenate([waiting[name], scene[name]])
            total = (number + 1) * len(scene[name])
            while len(rows) >= (size if number + 1 < scenes else 1):
                (store / name / str((total - len(rows)) // size)).write_bytes(
                    made.chunk(rows, size)
                )
                rows = rows[size:]
            waiting[name] = rows
    for name, rows in models[0].items():
        layout = made.zarray(rows, CHUNK_ROWS[name]) | {"shape": [scenes * len(rows)]}
        (store / name / ".zarray").write_text(json.dumps(layout))


def build_plain(source: pathlib.Path, data_dir: pathlib.Path) -> None:
    """Slices each scene from zarr's arrays, and hands it to TFDS in the same features."""
    import tensorflow_datasets as tfds
    import zarr

    store = zarr.open_group(str(source / "train.zarr"), mode="r")
    arrays = {name: store[name] for name in CHUNK_ROWS}

    def feature(field, dtype, *axes):
        if dtype.base.kind == "U":
            return tfds.features.Tensor(shape=axes, dtype=np.str_)
        compressed = field in ("label_probabilities", "track_id")
        encoding = "zlib" if compressed else "bytes" if axes else "none"
        return tfds.features.Tensor(shape=axes + dtype.shape, dtype=dtype.base, encoding=encoding)

    def table(array, *axes):
        return {field: feature(field, array.dtype[field], *axes) for field in array.dtype.names}

    def columns(rows):
        found = {field: np.asarray(rows[field]) for field in rows.dtype.names}
        return {k: v.astype(object) if v.dtype.kind == "U" else v for k, v in found.items()}

    class PlainL5kit(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {name: table(arrays[name], None) for name in made.POINTERS}
            features["scene"] = table(arrays["scenes"])
            features["labels"] = tfds.features.Tensor(shape=(None,), dtype=np.str_)
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            scenes = arrays["scenes"][:]
            for number in range(len(scenes)):
                rows = {"scenes": scenes[number : number + 1]}
                for name, (holder, field) in made.POINTERS.items():
                    intervals = rows[holder][field]
                    rows[name] = arrays[name][intervals[0, 0] : intervals[-1, 1]]
                    intervals -= intervals[0, 0]
                rows["scene"] = rows.pop("scenes")[0]
                example = {name: columns(each) for name, each in rows.items()}
                yield number, {**example, "labels": store.attrs["labels"]}

    PlainL5kit(data_dir=data_dir).download_and_prepare()


def main() -> None:
    parser = shared.arguments(__doc__)
    parser.add_argument("--scenes", type=int, default=1500, help="in the race, and the long store")
    parser.add_argument("--zarr2", help="a folder that holds zarr 2; by default pip makes one")
    with shared.started(parser, build_plain) as (flags, work):
        if flags.only != "scaling":
            zarr2 = flags.zarr2 or str(work / "zarr2")
            if not flags.zarr2:
                pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", zarr2]
                measure.run([*pip, *ZARR_2])
            write_store(work / "source", flags.scenes)
            print(f"{flags.scenes} scenes in one store\n")
            env = {"PYTHONPATH": zarr2}
            shared.race(__file__, work / "source", work, key="scene/start_time", env=env)
        if flags.only != "ratio":
            shared.scaling(write_store, flags.scenes // 10, work)


if __name__ == "__main__":
    main()
