"""What `write` stores RLDS episodes and bytes as, and the fields that it cannot keep apart."""

import numpy as np
import pytest

import runsets
from runsets import schema
from runsets.readers import registry
from view_checks import assert_same


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))


def episode(length=3):
    rng = np.random.default_rng(length)
    steps = {
        "is_first": np.arange(length) == 0,
        "is_last": np.arange(length) == length - 1,
        "action": rng.normal(size=(length, 7)).astype("float32"),
        "observation": {
            "image": rng.integers(0, 255, (length, 8, 8, 3), "uint8"),
            "pose": rng.normal(size=(length, 4, 4)).astype("float32"),
        },
        "language_instruction": np.array(["lift"] * length, object),
    }
    return {"steps": steps, "goal": np.ones(3, "float32")}


def by_step(example):
    def row(value, t):
        return {k: row(v, t) for k, v in value.items()} if isinstance(value, dict) else value[t]

    steps = example["steps"]
    return example | {"steps": [row(steps, t) for t in range(len(steps["action"]))]}


def one_instruction(example):
    return example | {"steps": example["steps"] | {"language_instruction": "lift"}}


def read(name):
    found = [{k: v for k, v in each.items() if k != "origin"} for each in runsets.open(name)]
    return sorted(found, key=lambda each: len(each["steps"]["action"]))


def assert_rlds(name, image_format="png"):
    features = runsets.open(name).features
    step = features["steps"].feature
    assert features["steps"].dataset and features["goal"].shape == (3,)
    assert step["action"] == schema.Tensor((7,), "float32", "none")
    assert step["observation"]["pose"] == schema.Tensor((4, 4), "float32", "none")
    assert step["observation"]["image"] == schema.Image((8, 8, 3), format=image_format)
    assert step["language_instruction"] == schema.Text()


@pytest.mark.parametrize("form", [dict, by_step, one_instruction])
def test_episodes_become_rlds_and_so_does_a_view_of_them(form):
    for _ in range(2):
        result = runsets.write("a", [form(episode(2)), form(episode(3))], run="first")
    assert not result.published
    runsets.write("a", [form(episode(4))])
    runsets.write("b", runsets.open("a"))
    for name in "ab":
        assert_rlds(name)
        for found, length in zip(read(name), (2, 3, 4), strict=True):
            assert_same(found, episode(length))


def test_a_trainer_reads_the_steps_without_decoding():
    import tensorflow_datasets as tfds

    runsets.write("a", [episode()])
    [found] = tfds.load("runset/a", split="train", decoders={"steps": tfds.decode.SkipDecoding()})
    np.testing.assert_array_equal(found["steps"]["action"], episode()["steps"]["action"])
    assert found["steps"]["observation"]["image"][0].numpy().startswith(b"\x89PNG")


def test_an_episode_may_have_no_steps():
    runsets.write("a", [episode() | {"steps": []}, by_step(episode())])
    assert_rlds("a")


@pytest.mark.parametrize("wrap", [dict, lambda step: schema.Sequence(step, dataset=True)])
def test_some_features_can_be_declared(wrap):
    def features(format):
        return {"steps": wrap({"observation": {"image": schema.Image((8, 8, 3), format=format)}})}

    for length in (2, 3):
        runsets.write("a", [episode(length)], features=features("jpeg"))
    assert_rlds("a", "jpeg")
    runsets.write("b", runsets.open("a"))
    assert_same(read("b")[0], read("a")[0])
    with pytest.raises(runsets.DataError, match="steps/action: found float16"):
        wrong = {"steps": wrap({"action": schema.Tensor((7,), "float16")})}
        runsets.write("a", [episode(4)], features=wrong)
    with pytest.raises(runsets.DataError, match="steps/speed: declared, but missing"):
        runsets.write("c", [episode()], features={"steps": wrap({"speed": float})})


def test_a_views_nested_dataset_keeps_its_depth_pictures_and_labels_without_flags():
    step = {"depth": schema.Image((2, 2, 1), "uint16"), "tag": schema.Label(["x", "y"])}
    example = {"log": {"depth": np.ones((2, 2, 2, 1), "uint16"), "tag": ["y", "x"]}}
    runsets.write("a", [example], features={"log": schema.Sequence(step, dataset=True)})
    runsets.write("b", runsets.open("a"))
    assert runsets.open("b").features == runsets.open("a").features


def test_members_of_different_lengths_stay_a_plain_dict():
    example = episode()
    example["steps"]["action"] = example["steps"]["action"][:2]
    [run] = runsets.write("a", [example]).runs
    assert "steps/action has another length" in run.warnings[0]
    assert_same(read("a")[0], example)


@pytest.mark.parametrize("run", [None, "first"])
def test_a_dataset_with_plain_steps_is_written_to_as_before(run, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("runsets.authoring.written_steps.has_rlds_flags", lambda example: False)
        runsets.write("a", [episode(2), episode(3)], run=run)
    assert not runsets.write("a", [episode(2), episode(3)], run=run).published
    runsets.write("a", [episode(4)])
    assert isinstance(runsets.open("a").features["steps"], dict) and len(read("a")) == 3


@pytest.mark.parametrize(
    "declared", [bytes, np.bytes_, "S3", schema.Tensor((), bytes), schema.Sequence(bytes)]
)
def test_declared_bytes_are_read_as_bytes_whatever_they_hold(declared):
    values = [b"abc", b"\xff"]
    if isinstance(declared, schema.Sequence):
        values = [[value] for value in values]
    for _ in range(2):
        runsets.write("a", [{"x": value} for value in values], features={"x": declared}, run="r")
    runsets.derive(runsets.open("a"), dict, name="same", workers=0)
    runsets.derive(runsets.open("a"), dict, name="again", features={"x": declared}, workers=0)
    for name in ("a", "same", "again"):
        view = runsets.open(name)
        assert [np.array(each["x"], object).tolist() for each in view] == values
        assert np.array(view.batch([0, 1])["x"], object).tolist() == values


def test_the_same_content_as_text_and_as_bytes_makes_two_runs():
    for kind in (str, bytes):
        runsets.write(kind.__name__, [{"x": "abc"}], features={"x": kind}, run="r")
        assert type(runsets.open(kind.__name__)[0]["x"]) is kind


@pytest.mark.parametrize(
    "example",
    [
        {"a/b": 1, "a": {"b": 2}},
        {"c": {"a/b": 1, "a": [{"b": 2}]}},
        {"origin/key": "mine"},
        {"a": [["x"], ["y", "z"]], "a/ragged_flat_values": ["w"]},
    ],
)
def test_fields_that_would_be_stored_as_one_are_refused(example, monkeypatch):
    class Colliding(runsets.Reader):
        kind, detected = "colliding", False

        def find(self, folder):
            return [folder.run(name) for name in folder.files]

        def read(self, run):
            return runsets.Contents([(0, example)])

    monkeypatch.setitem(registry._registered, "colliding", Colliding)
    parent = runsets.write("p", [{"x": 1}]).path
    here = {"name": "a", "workers": 0}
    for attempt in (
        lambda: runsets.write("a", [example]),
        lambda: runsets.derive(runsets.open("p"), lambda _: example, **here),
        lambda: runsets.build(parent, map=lambda _: example, **here),
        lambda: runsets.build(f"{parent}/manifest.json", kind="colliding", **here),
        lambda: runsets.build(f"{parent}/manifest.json", kind="colliding", set={"n": 1}, **here),
    ):
        with pytest.raises(runsets.RunsetsError, match="would be stored under one name"):
            attempt()


def test_labels_whose_files_would_be_one_are_refused():
    features = {"a-b": schema.Label(["x"]), "a": {"b": schema.Label(["y"])}}
    with pytest.raises(runsets.DataError, match="would be stored under one name"):
        runsets.write("a", [{"a-b": 0, "a": {"b": 0}}], features=features)
