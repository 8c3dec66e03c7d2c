"""The layer that every kind of episode shares, through a kind that only supplies columns."""

import numpy as np
import pytest

import runsets
from hdf5_builds import assert_same, build, failure, warnings
from runsets import schema
from runsets.pipeline import first_warnings
from runsets.pipeline.recipe import Recipe
from runsets.readers.episodes import contents
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.options import EpisodeOptions
from runsets.readers.hdf5.reader import Hdf5Reader

OBSERVED = np.arange(12, dtype=np.float32).reshape(6, 2)
ACTIONS = np.arange(1, 11, dtype=np.float32).reshape(5, 2)
LAST = np.arange(5) == 4


@runsets.register_reader
class ColumnsReader(EpisodeOptions):
    kind = "episode_columns"
    detected = False

    def find(self, folder):
        return [folder.run(name) for name in folder.files]

    def read(self, run):
        with run.open() as file:
            columns = {path: Column.of(array) for path, array in np.load(file).items()}
        for path, column in columns.items():
            if column.dtype.kind == "S":
                columns[path] = Column.of(column.read_all().astype(object))
        return contents.of(columns, self, file_path=run.name)


@pytest.fixture
def built(tmp_path):
    def built(arrays, how=build, **options):
        np.savez(tmp_path / "episode.npz", **arrays)
        return how(
            tmp_path / "episode.npz", tmp_path / "out", kind="episode_columns", options=options
        )

    return built


def examples(result):
    return sorted(runsets.open(result.path), key=lambda example: int(example["origin"]["key"]))


def test_steps_are_plain_numbers_wherever_that_is_exact(built):
    arrays = {name: np.full((3, 2), 100, name) for name in schema.DTYPES - {"string"}}
    arrays["float16"][0] = 6e-8, np.inf
    arrays["float64"][0] = 1 / 3
    arrays["uint64"][0] = 2**64 - 1
    view = runsets.open(built(arrays, steps=True).path)
    for name, array in arrays.items():
        expected = "bytes" if name in ("float64", "uint64") else "none"
        assert view.features["steps"].feature[name].encoding == expected
        assert_same(view[0]["steps"][name], array)


@pytest.mark.parametrize("clip", [None, 2, 5])
def test_the_last_observation_is_a_step_of_its_own(built, clip):
    pictures = np.full((5, 8, 8, 3), 9, np.uint8)
    arrays = {"obs": OBSERVED, "actions": ACTIONS, "terminated": LAST, "seen": pictures}
    result = built(arrays | {"note": np.array([b"a"] * 5)}, steps=True, clip=clip)
    clips = [example["steps"] for example in examples(result)]
    steps = {key: np.concatenate([each[key] for each in clips]) for key in clips[0]}
    assert_same(steps["observation"], OBSERVED)
    assert_same(steps["action"], np.concatenate([ACTIONS, np.zeros((1, 2), np.float32)]))
    assert steps["seen"][:, 0, 0, 0].tolist() == [9] * 5 + [0]
    assert steps["note"].tolist() == ["a"] * 5 + [""]
    for flag in ("is_last", "is_terminal", "is_padded"):
        assert steps[flag].tolist() == [False] * 5 + [True]
    assert "one more observation than actions" in warnings(result)


def test_without_steps_each_clip_has_one_more_observation(built):
    clips = examples(built({"state": OBSERVED, "action": ACTIONS}, clip=2))
    for clip, start in zip(clips, (0, 2, 4), strict=True):
        assert_same(clip["action"], ACTIONS[start : start + 2])
        assert_same(clip["state"], OBSERVED[start : start + 3])


@pytest.mark.parametrize(
    ("arrays", "fault"),
    [
        ({"obs/a": OBSERVED, "obs/b": ACTIONS}, "6 rows in obs/a, expected 5"),
        ({"obs": OBSERVED, "rewards": np.zeros(3)}, "3 rows in rewards, expected 5"),
        ({"obs/a": ACTIONS, "obs/b": ACTIONS[:1]}, "1 rows in obs/b, expected 5"),
    ],
)
def test_other_differences_in_length_fail(built, arrays, fault):
    text = built({"actions": ACTIONS, **arrays}, failure, steps=True)
    assert fault in text
    # `static` would hide a camera that lost frames, so it is not the first advice.
    assert text.index("lost rows or frames") < text.index("--option static=")


@pytest.mark.parametrize("action", ["action", "actions", "acts"])
@pytest.mark.parametrize("end", ["done", "dones", "terminals", "terminations", "next/done"])
def test_actions_and_ends_are_known_in_any_spelling(built, action, end):
    [example] = examples(built({action: ACTIONS, end: LAST[:, None].astype(int)}, steps=True))
    assert_same(example["steps"]["action"], ACTIONS)
    assert_same(example["steps"]["is_terminal"], LAST)


def test_a_time_limit_is_no_terminal_step(built):
    [example] = examples(built({"action": ACTIONS, "done": LAST, "timeouts": LAST}, steps=True))
    assert not example["steps"]["is_terminal"].any()


@pytest.mark.parametrize("text", [np.array(b"lift"), np.array([b"lift"]), np.array([b"lift"] * 5)])
def test_an_instruction_reaches_every_step(built, text):
    [example] = examples(built({"obs": OBSERVED, "action": ACTIONS, "meta/task": text}, steps=True))
    assert list(example["steps"]["language_instruction"]) == ["lift"] * 6


def test_values_of_the_episode_and_dropped_ones_are_no_steps(built):
    arrays = {"action": ACTIONS, "goal": OBSERVED[:1], "origin": OBSERVED[:3], "junk": OBSERVED[:2]}
    result = built(arrays, steps=True, static="origin", drop="junk,gaol")
    metadata = examples(result)[0]["episode_metadata"]
    assert sorted(metadata) == ["file_path", "goal", "source_origin"]
    assert result.runs[0].warnings == ("drop=gaol matches nothing. Did you mean goal?",)


@pytest.mark.parametrize(("quiet_seconds", "cached_when_warned"), [(0, [1]), (3600, [])])
def test_a_long_build_warns_of_a_mistyped_drop_after_its_first_run(
    tmp_path, monkeypatch, quiet_seconds, cached_when_warned
):
    monkeypatch.setattr(first_warnings, "QUIET_SECONDS", quiet_seconds)
    (tmp_path / "in").mkdir()
    for number in range(3):
        np.savez(tmp_path / f"in/{number}.npz", action=ACTIONS + number)
    cached = []

    def count_cached_runs(record):
        assert record.getMessage().startswith("Run 0.npz: drop=actoin matches nothing.")
        cached.append(len(list(tmp_path.glob("out/*_run/*/1.0.0/run.json"))))

    monkeypatch.setattr(first_warnings.LOGGER, "filters", [count_cached_runs])
    build(tmp_path / "in", tmp_path / "out", kind="episode_columns", options={"drop": "actoin"})
    assert cached == cached_when_warned


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [("files", "runs", ["*"]), ("hdf5", "jsonl", 1.5), ("lerobot", "drop", [["action"]])],
)
def test_an_option_of_text_refuses_other_values_by_name(tmp_path, kind, name, value):
    with pytest.raises(runsets.UsageError, match=f"Option {name}: found .*, expected text"):
        runsets.build(tmp_path, kind=kind, options={name: value}, data_dir=tmp_path / "out")


def test_only_steps_have_another_recipe_than_in_the_first_release():
    released = {
        "clip": "a0fe07c64ddda9753bd1434bb40c1cd4",
        "steps": "b3577b62c360697c5d110b13c59e6299",
    }
    assert Recipe(Hdf5Reader(clip=2), "tfrecord").digest == released["clip"]
    assert Recipe(Hdf5Reader(steps=True), "tfrecord").digest != released["steps"]
