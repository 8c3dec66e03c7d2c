"""Made-up folders of frames, videos, arrays and tables, each written by its usual library."""

import io
import json
import pickle

import h5py
import numpy as np
from PIL import Image

import runsets
import video_samples

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 123456\n"


def pixels(seed=0, shape=(6, 8, 3), dtype="uint8"):
    return np.random.default_rng(seed).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


def write(folder, files):
    """Writes each value under its name: bytes and text as they are, the rest by the ending."""
    for name, value in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, str):
            value = value.encode()
        if path.suffix == ".mp4" and not isinstance(value, bytes):
            video_samples.write(path, value)
        else:
            path.write_bytes(value if isinstance(value, bytes) else saved(path.suffix, value))
    return folder


def saved(ending, value):
    """Returns the bytes of a file with this ending that holds the value."""
    file = io.BytesIO()
    match ending.lower():
        case ".npy":
            np.save(file, value)
        case ".npz":
            np.savez_compressed(file, **value)
        case ".pkl":
            pickle.dump(value, file)
        case ".json":
            file.write(json.dumps(value).encode())
        case ".jsonl":
            file.write("".join(f"{json.dumps(row)}\n" for row in value).encode())
        case ".parquet":
            import pyarrow as pa
            import pyarrow.parquet as pq

            pq.write_table(pa.table(value), file)
        case ".h5" | ".hdf5":
            with h5py.File(file, "w") as root:
                root.update(value)
        case ".exr":
            import OpenEXR

            OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION}, dict(value)).write(file)
        case _:
            image_format = Image.registered_extensions()[ending.lower()]
            Image.fromarray(value).save(file, image_format, lossless=True)
    return file.getvalue()


def write_recording(folder, length=3, seed=0):
    """A folder of frames, a video, a table, settings and an instruction."""
    rows = "".join(f"{step / 10},{seed + step / 4}\n" for step in range(length))
    files = {f"rgb/{step:04}.png": pixels(seed + step) for step in range(length)}
    files |= {
        "action.npy": np.random.default_rng(seed).random((length, 7)),
        "wrist.mp4": video_samples.pictures(length, seed=seed),
        "joints.csv": f"time,elbow\n{rows}",
        "meta.json": {"seed": seed, "gravity": [0.0, -9.8]},
        "lang.txt": "lift the cube\n",
    }
    return write(folder, files)


def template_steps(length=3, seed=0):
    """An episode as the RLDS template's users save it: a dict for each step."""
    rng = np.random.default_rng(seed)
    return [
        {
            "image": pixels(seed + step),
            "wrist_image": pixels(seed + step + 50),
            "state": rng.random(10, "float32"),
            "action": rng.random(10, "float32"),
            "language_instruction": "lift the cube",
        }
        for step in range(length)
    ]


def write_bridge(folder, length=4, seed=0):
    """A trajectory of raw BridgeData, with one picture more than actions."""
    rng = np.random.default_rng(seed)
    files = {f"images0/im_{step}.jpg": pixels(seed + step) for step in range(length)}
    files |= {
        "obs_dict.pkl": {"full_state": rng.random((length, 7)), "time_stamp": rng.random(length)},
        "policy_out.pkl": [{"actions": rng.random(7)} for _ in range(length - 1)],
        "agent_data.pkl": b"csensor_msgs.msg\nCameraInfo\n.",
        "lang.txt": "confidence: 0.9\nput the spoon in the pot\n",
    }
    return write(folder, files)


def write_blenderproc(folder, length=3, seed=0):
    """A scene as BlenderProc's `write_hdf5` leaves it. Returns the frames."""
    frames = [
        {
            "colors": pixels(seed + frame),
            "depth": np.random.default_rng(seed + frame).random((6, 8), "float32"),
            "instance_attribute_maps": np.bytes_(json.dumps([{"idx": 10**frame}])),
            "blender_proc_version": np.bytes_("2.8.0"),
        }
        for frame in range(length)
    ]
    write(folder, {f"{number}.hdf5": frame for number, frame in enumerate(frames)})
    return frames


class Bench:
    """A source folder, and a dataset `made` of it."""

    def __init__(self, folder):
        self.source = folder / "source"
        self.source.mkdir()
        self.data_dir = folder / "data"

    def write(self, files):
        return write(self.source, files)

    def build(self, source=None, **settings):
        defaults = {"name": "made", "data_dir": self.data_dir, "workers": 0, "progress": False}
        return runsets.build(source or self.source, **defaults | settings)

    def view(self):
        return runsets.open("made", data_dir=self.data_dir)

    def examples(self):
        return sorted(self.view(), key=lambda each: (each["origin"]["run"], each["origin"]["key"]))

    def read(self, files, **options):
        """Returns the example of a run `take_1` that holds these files. Keeps the warnings."""
        write(self.source / "take_1", files)
        result = self.build(kind="files", options=options)
        self.warnings = "\n".join([*result.warnings, *result.runs[0].warnings])
        (example,) = self.examples()
        return example

    def refusal(self, source=None, **settings):
        """Returns what a build that must fail says."""
        try:
            self.build(source, **settings)
        except runsets.RunsetsError as error:
            assert not list(self.data_dir.glob("runset/*/*.0.0"))
            return str(error)
        raise AssertionError("the build succeeded")

    def fault(self, files, **options):
        """Returns what is said of a run `take_1` that holds these files."""
        write(self.source / "take_1", files)
        text = self.refusal(kind="files", options=options)
        assert text.startswith("Run take_1 "), text
        return text
