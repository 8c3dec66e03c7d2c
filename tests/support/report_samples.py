"""Small datasets of every kind, and a browser, for the tests of reports, pictures and cards."""

import contextlib
import pathlib
import pickle
import shutil

import numpy as np
import pytest

import files_samples
import hdf5_samples
import kind_suites
import l5kit_samples
import lerobot_samples
import notes
import runsets
import tfds_samples
import womd_samples
from projects import SAMPLE_RUNS

MARKUP = "<img src=x onerror=alert(1)>&amp;'\""
LAYERS = ["video", "instances/bboxes", "segmentations", "depth", "forward_flow", "backward_flow"]
LAYERS += ["normal", "object_coordinates"]
FROM_ABOVE = ["whole scene", "around the recording car"]
# The first panels of each kind's picture.
PANELS = {
    "kubric": LAYERS,
    "movi": LAYERS,
    "klevr": ["rgba", "segmentation", "depth", "flow", "uv"],
    "l5kit": FROM_ABOVE,
    "womd": FROM_ABOVE,
    "robomimic": ["obs/agentview_image", "actions"],
    "rlds": ["steps/observation/agentview_image", "steps/action"],
    "aloha": ["observations/images/cam_high", "observations/images/cam_low", "action"],
    "lerobot": ["observation/images/front", "observation/images/wrist", "action"],
    "files": ["rgb", "wrist"],
    "vcr": ["image", "detections/boxes"],
    "tfds": ["pose"],
    "notes": [],
    "builder": ["clip"],
}
# These differ from `movi` only in a few fields.
OTHER_MOVI = [f"movi_{letter}" for letter in "bcdef"]

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_built = {}


def built(kind, tmp_path_factory):
    """Returns the path of a snapshot of this kind, which all tests share."""
    if kind not in _built:
        folder = tmp_path_factory.mktemp(kind)
        source, settings = _source(kind, folder / "source")
        settings |= {"name": kind, "data_dir": folder / "data", "workers": 0, "progress": False}
        _built[kind] = runsets.build(source, **settings).path
    return _built[kind]


def write(data_dir, runs, name="made", **settings):
    """Writes runs, given as examples by name, and returns the snapshot. `test*` go to `test`."""
    for run, examples in runs.items():
        split = "test" if run.startswith("test") else "train"
        done = runsets.write(name, examples, run=run, split=split, data_dir=data_dir, **settings)
    return done.path


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)


def _source(kind, folder):
    folder.mkdir()
    settings = {}
    if kind in ("kubric", "movi"):
        settings = {"kind": "movi_a" if kind == "movi" else kind}
        return SAMPLE_RUNS[2:4], settings
    if kind in OTHER_MOVI:
        kind_suites.Renders().write_source(folder, 1)
        settings = {"kind": kind}
    elif kind == "builder":
        from own_builders import episodes  # It imports TFDS.

        episodes.write(folder / "train", 0, 1)
        episodes.write(folder / "val", 2)
        settings = {"kind": f"{pathlib.Path(episodes.__file__).with_name('shapes.py')}:ByGlob"}
    elif kind == "klevr":
        (folder / "frame_0001.pkl").write_bytes(pickle.dumps(_klevr_frame()))
    elif kind == "l5kit":
        l5kit_samples.write_store(folder / "a.zarr", [l5kit_samples.scene(frames=4)])
    elif kind == "womd":
        records = [womd_samples.scenario(steps=(2, 1, 3))]
        womd_samples.write_shard(folder / womd_samples.shard_name(0, 1), records)
    elif kind in ("robomimic", "rlds"):
        hdf5_samples.write_robomimic(folder / "lift.hdf5", lengths=(5,))
        settings = {"options": {"steps": True}} if kind == "rlds" else {}
    elif kind == "aloha":
        hdf5_samples.write_aloha(folder / "episode_0.hdf5")
    elif kind == "lerobot":
        lerobot_samples.write(folder, [5])
    elif kind == "files":
        files_samples.write_recording(folder / "take_0")
    elif kind == "vcr":
        hdf5_samples.write_vcr(folder, {"train": 2, "test": 1})
    elif kind == "tfds":
        tfds_samples.write_dataset(folder / "pets", {"train": tfds_samples.pets([2, 5])})
    else:
        notes.write(folder, "a", "b")
        settings = {"kind": "notes"}
    return folder, settings


def _klevr_frame():
    rng = np.random.default_rng(0)
    floats = {"flow": 4, "depth": 1, "uv": 3}
    return {
        "rgba": rng.integers(256, size=(8, 8, 4), dtype="uint8"),
        "segmentation": rng.integers(4, size=(8, 8, 1), dtype="uint32"),
        **{name: rng.random((8, 8, channels), "float32") for name, channels in floats.items()},
    }
