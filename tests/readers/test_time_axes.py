"""What each kind says of its fields' time axes. tests/views/test_windows.py has Kubric's."""

import h5py
import numpy as np

import hdf5_samples
import kind_suites
import l5kit_samples
import runsets
import womd_samples
from projects import DUMMY_DATA
from view_checks import assert_same


def built(source, tmp_path, **settings):
    result = runsets.build(source, name="a", data_dir=tmp_path / "data", workers=0, **settings)
    return runsets.open(result.path)


def timed(view):
    return {path: axis for path, axis in view.time_axes.items() if axis is not None}


def test_an_episodes_attributes_and_static_arrays_have_none(tmp_path):
    hdf5_samples.write_robomimic(tmp_path / "a.hdf5", lengths=(6,))
    with h5py.File(tmp_path / "a.hdf5", "a") as file:
        file["data/demo_0"].attrs["gains"] = np.ones(3)
        file["data/demo_0/calibration"] = np.eye(4)
        contacts = file["data/demo_0"].create_dataset("contacts", (6,), h5py.vlen_dtype("f4"))
        contacts[2] = np.ones(9)
    view = built(tmp_path / "a.hdf5", tmp_path, options={"static": "calibration"})
    assert (view.time_axes["attributes/gains"], view.time_axes["calibration"]) == (None, None)
    window = view.windows(2)[3]
    assert_same(window["contacts"], view["contacts", 0])
    for path in ("actions", "rewards"):
        assert_same(window[path], view[path, 0][3:5])
    assert {len(each) for each in window["obs"].values()} == {2}


def test_rows_and_single_frames_have_none(tmp_path):
    with h5py.File(tmp_path / "table.h5", "w") as file:
        file["x"] = np.ones((5, 64))
    assert timed(built(tmp_path / "table.h5", tmp_path / "a", options={"rows": True})) == {}
    assert timed(built(DUMMY_DATA, tmp_path / "b", options={"per_frame": True})) == {}
    (tmp_path / "klevr").mkdir()
    kind_suites.TestKlevr().write_source(tmp_path / "klevr", 1)
    assert timed(built(tmp_path / "klevr", tmp_path / "c")) == {}


def test_l5kit_has_time_only_in_its_frames(tmp_path):
    l5kit_samples.write_store(tmp_path / "x.zarr", [l5kit_samples.scene()])
    view = built(tmp_path / "x.zarr", tmp_path)
    assert timed(view) == {f"frames/{key}": 0 for key in view.features["frames"]}


def test_waymo_has_agents_before_steps(tmp_path):
    record = womd_samples.serialize(womd_samples.scenario())
    womd_samples.write_shard(tmp_path / "raw" / womd_samples.shard_name(0, 1), [record])
    view = built(tmp_path / "raw", tmp_path)
    assert view.time_axes["roadgraph_samples/xyz"] is view.time_axes["state/id"] is None
    window = view.select("state/future", "traffic_light_state/future").windows(5)[70]
    assert_same(window["state/future/x"], view["state/future/x", 0][:, 70:75])
    lights = "traffic_light_state/future/x"
    assert_same(window[lights], view[lights, 0][70:75])


def test_a_registered_kind_names_its_own(tmp_path):
    @runsets.register_reader
    class Echoes(runsets.Reader):
        kind = "echoes"
        detected = False

        def find(self, folder):
            return [folder.run(name) for name in folder.files]

        def read(self, run):
            return runsets.Contents([(0, {"sonar_echo": np.arange(12).reshape(4, 3)})])

        def time_axes(self, fields):
            return {"sonar_echo": 1} if "sonar_echo" in fields else None

    (tmp_path / "dive").write_text("1")
    windows = built(tmp_path / "dive", tmp_path, kind="echoes").windows(2)
    assert windows["sonar_echo", 1].tolist() == [[1, 2], [4, 5], [7, 8], [10, 11]]
