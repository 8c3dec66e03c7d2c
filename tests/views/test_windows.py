"""Time axes, and `view.windows` against plain Python on a list."""

import pickle
import random
import warnings

import numpy as np
import pytest

import runsets
from projects import DUMMY_DATA
from runsets import schema
from runsets.codecs import tensorflow_decoding
from view_checks import STORES, assert_same, from_tf

LENGTHS = [5, 1, 12, 0, 40, 3, 7]
STEP = {
    "obs": {"image": schema.Image((24, 24, 3)), "state": schema.Tensor((3,), "float64")},
    "action": schema.Tensor((2,), "float32"),
    "said": schema.Text(),
}
ARRAYS = {
    "obs": {
        "image": schema.Sequence(STEP["obs"]["image"]),
        "state": schema.Tensor((None, 3), "f8"),
    },
    "action": schema.Tensor((None, 2), "float32"),
    "said": schema.Sequence(schema.Text()),
}
pytestmark = pytest.mark.filterwarnings("ignore:Too short")


def episode(length, rng):
    return {
        "obs": {
            "image": rng.integers(256, size=(length, 24, 24, 3), dtype="uint8"),
            "state": rng.random((length, 3)),
        },
        "action": rng.random((length, 2), "float32"),
        "said": np.array([f"step {t}" for t in range(length)], object),
    }


def cut(value, steps):
    return (
        {key: cut(each, steps) for key, each in value.items()}
        if type(value) is dict
        else value[steps]
    )


def write(data_dir, form, **options):
    """Returns a view of episodes, and the episodes in its order. The longest is read in pieces."""
    rng = np.random.default_rng(0)
    examples = [{"n": np.int64(n), "steps": episode(size, rng)} for n, size in enumerate(LENGTHS)]
    steps = schema.Sequence(STEP, dataset=True) if form == "rlds" else ARRAYS
    options |= {"features": {"n": schema.Tensor((), "int64"), "steps": steps}, "split": "train"}
    for run, part in enumerate([examples[:3], examples[3:]]):
        runsets.write("a", part, run=f"r{run}", data_dir=data_dir, **options)
    view = runsets.open("a", data_dir=data_dir).select("n", "steps")
    return view, [examples[n] for n in view["n"]]


@pytest.fixture(
    scope="module", params=[(f, s) for f in ("arrays", "rlds") for s in STORES], ids=str
)
def stored(tmp_path_factory, request):
    return write(tmp_path_factory.mktemp("data"), request.param[0], **request.param[1])


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data"), "rlds")[0]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("data")
    return runsets.open(runsets.build(DUMMY_DATA, name="s", data_dir=data_dir, workers=0).path)


def rearranged(view, items, rng):
    chosen = rng.choices(range(len(items)), k=6)
    both = runsets.concat([view[chosen], view[::-2]])
    return pickle.loads(pickle.dumps(both)), [items[i] for i in chosen] + items[::-2]


@pytest.mark.parametrize("seed", range(4))
def test_windows_of_a_size_are_the_slices_of_each_example(stored, seed):
    rng = random.Random(seed)
    view, examples = rearranged(*stored, rng)
    size, stride = rng.randint(1, 5), rng.randint(1, 4)
    expected = [
        {"n": example["n"], "steps": cut(example["steps"], slice(t, t + size))}
        for example in examples
        for t in range(0, len(example["steps"]["said"]) - size + 1, stride)
    ]
    windows, expected = rearranged(view.windows(size, stride=stride), expected, rng)
    assert_same(list(windows), expected)
    assert_same(windows.batch([2, 0]), runsets.collate([expected[2], expected[0]], numpy=True))
    assert_same(windows["steps/obs/image", 1, -1], expected[1]["steps"]["obs"]["image"][-1])
    assert_same(np.asarray(windows.root["n"][windows.indices]), np.asarray(windows["n"]))


@pytest.mark.parametrize("seed", range(4))
def test_named_windows_repeat_the_ends_and_mark_real_steps(stored, seed):
    (view, examples), rng = stored, random.Random(seed)
    spans = {name: tuple(sorted(rng.sample(range(-6, 9), 2))) for name in rng.sample(list(STEP), 2)}
    skip = rng.choice([slice(None), slice(1, None, 2)])
    expected = []
    for steps in (cut(example["steps"], skip) for example in examples):
        length = len(steps["said"])
        for t in range(length):
            wanted = {name: np.arange(t + start, t + stop) for name, (start, stop) in spans.items()}
            item = {
                name: cut(steps[name], each.clip(0, length - 1)) for name, each in wanted.items()
            }
            item["_mask"] = {name: (each >= 0) & (each < length) for name, each in wanted.items()}
            expected.append(item)
    windows, expected = rearranged(view["steps", :, skip].windows(spans), expected, rng)
    assert_same(list(windows), expected)
    assert_same(windows.batch([3, 1]), runsets.collate([expected[3], expected[1]], numpy=True))
    assert_same(windows[4, ::-1], cut(expected[4], slice(None, None, -1)))


def test_only_the_frames_of_a_window_are_decoded(stored, monkeypatch):
    decoded, decode = [], tensorflow_decoding.decode
    monkeypatch.setattr(tensorflow_decoding, "decode", lambda *a: decoded.append(1) or decode(*a))
    windows = stored[0]["steps", :, ::2].windows({"obs": (-1, 1), "action": (0, 16)})
    assert not decoded
    list(windows)
    assert len(decoded) == 2 * len(windows)


def test_windows_are_a_view_like_any_other(episodes, tmp_path):
    windows = episodes.windows({"steps/action": (0, 3), "steps/said": (0, 1), "n": None})
    assert (len(windows), windows.runs, len(windows.select_runs("r0"))) == (68, ["r0", "r1"], 18)
    assert (windows.origin(8).number, windows.origin(8).step) == (2, 2)
    assert list(windows.select("steps/action", "_mask")[0]["_mask"]) == ["steps/action"]
    whole = windows.filter(lambda item: item["_mask"]["steps/action"].all())
    assert len(whole) == len(episodes.windows(3))
    assert len({repr(windows), repr(episodes.windows(3)), repr(episodes.windows(3, 2))}) == 3
    assert_same([from_tf(item) for item in windows.as_dataset()], list(windows))
    clips = episodes.windows(3, 2).select("steps/action")
    path = runsets.derive(clips, lambda clip: clip, name="clips", data_dir=tmp_path, workers=0).path
    assert_same(list(runsets.open(path).select("steps")), list(clips))


def test_no_list_of_positions_is_stored(scenes):
    windows = runsets.mix([scenes], length=10**12).windows(2)
    assert (len(windows), windows[-1]["video"].shape[0]) == (5 * 10**12, 2)
    assert len(pickle.dumps(windows)) < 3000


def test_short_examples_are_counted(episodes, scenes):
    with pytest.warns(UserWarning, match="window of 6 steps, and so left out: 4 of 7 examples"):
        episodes.windows(6)
    with pytest.warns(UserWarning, match="8 of 8 examples"):
        assert list(scenes.windows(7)) == []


@pytest.mark.parametrize(
    "options",
    [{}, {"kind": "movi_a"}, {"options": {"vary": "length"}}, {"rename": {"instances": "o"}}],
)
def test_kubric_fields_are_cut_along_their_own_axes(tmp_path, options):
    view = runsets.open(
        runsets.build(DUMMY_DATA, name="s", data_dir=tmp_path, workers=0, **options).path
    )
    objects = options.get("rename", {}).get("instances", "instances")
    whole, window = view[1], view.windows(3)[4 + 2]
    for path in ("video", "forward_flow"):
        assert_same(window[path], whole[path][2:5])
    assert_same(window["camera"]["positions"], whole["camera"]["positions"][2:5])
    for key in ("positions", "bboxes_3d", "visibility"):
        assert_same(window[objects][key], whole[objects][key][:, 2:5])
    assert_same(
        [window[objects]["mass"], window["events"]], [whole[objects]["mass"], whole["events"]]
    )


def test_a_padded_field_of_windows_has_one_mask(scenes):
    windows = scenes.windows({"instances/positions": (-1, 2)})
    counts = [len(windows[i]["instances"]["positions"]) for i in (0, 7)]
    has_object = np.arange(max(counts))[:, None] < np.array(counts)[:, None, None]
    expected = has_object & np.array([[[False, True, True]], [[True, True, True]]])
    assert_same(windows.batch([0, 7])["_mask"], {"instances/positions": expected})


def test_an_index_that_mixes_frames_and_objects_warns(scenes):
    with pytest.warns(
        UserWarning, match="video in time, but instances/positions .*windows"
    ) as caught:
        example = scenes.select("video", "instances/positions")[0, 2:8]
    assert caught[0].filename == __file__
    assert_same(example["instances"]["positions"], scenes["instances/positions", 0][2:8])
    with warnings.catch_warnings(action="error"):
        scenes.select("video", "camera/positions")[0, 2:8]
        scenes.select("instances/mass", "instances/positions")[0, :1]


def test_time_axes_follow_a_views_cuts_and_survive_deriving(scenes, tmp_path):
    motion = scenes.select("video", "instances/positions", "instances/mass", "camera/K")
    expected = {"camera/K": None, "instances/mass": None, "instances/positions": 1, "video": 0}
    assert motion.time_axes == expected
    assert scenes["instances"].select("positions")[:, 0].time_axes == {"positions": 0}
    assert scenes["video", :, 0].time_axes == {"": None}
    path = runsets.derive(motion, lambda e: e, name="d", data_dir=tmp_path, workers=0).path
    assert runsets.open(path).time_axes.items() >= expected.items()


def test_written_arrays_may_have_one_more_observation(tmp_path):
    example = {"obs": np.arange(22.0).reshape(11, 2), "action": np.arange(10), "goal": np.ones(3)}
    view = runsets.open(runsets.write("a", [example], data_dir=tmp_path).path)
    last = view.windows({"obs": (0, 3), "action": (0, 2), "goal": (0, 1)})[-1]
    assert_same(last["obs"], example["obs"][[9, 10, 10]])
    assert {name: mask.sum() for name, mask in last["_mask"].items()} == {"obs": 2, "action": 1}
    assert_same(last["goal"], example["goal"])
    assert len(view.windows(2, time_axes={"goal": 0, "obs": None, "action": None})) == 2


def test_fields_of_unlike_lengths_name_their_run(tmp_path):
    examples = [{"a": np.ones(n), "b": np.ones(m)} for n, m in [(4, 4), (9, 5)]]
    view = runsets.open(runsets.write("a", examples, run="r", data_dir=tmp_path).path)
    with pytest.raises(runsets.DataError, match="run r, example 1: found 9 steps in a, but 5 in b"):
        view.windows(2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"steps": 0}, runsets.UsageError, "steps: found 0"),
        ({"steps": (0, 4)}, runsets.UsageError, "expected a whole number"),
        ({"steps": 2, "stride": 1.5}, runsets.UsageError, "stride: found 1.5"),
        ({"steps": {}}, runsets.UsageError, "at least one field"),
        ({"steps": {"steps": (2, 2)}}, runsets.UsageError, "start below stop"),
        ({"steps": {"steps": (0, 10**9)}}, runsets.UsageError, "at most 1,048,576 steps"),
        ({"steps": {"steps/actions": (0, 2)}}, KeyError, "Did you mean steps/action"),
        ({"steps": {"n": (0, 2)}}, runsets.UsageError, "no time axis to cut in n"),
        ({"steps": 2, "time_axes": {"n": 0}}, runsets.UsageError, "n, which is int64"),
    ],
)
def test_bad_windows_are_refused(episodes, arguments, error, message):
    with pytest.raises(error, match=message):
        episodes.windows(**arguments)


def test_windows_are_not_cut_again(episodes):
    with pytest.raises(runsets.UsageError, match="cut into windows already"):
        episodes.windows(3).windows(2)
