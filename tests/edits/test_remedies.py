"""When runs differ, each way that the error offers works when pasted, and keeps all the runs."""

import re
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

import edit_samples
from projects import DUMMY_DATA, ROOT
from runsets.cli.build import build


def wider(arrays):
    arrays["obs/state"] = np.zeros((len(arrays["actions"]), 5), np.float32)


def wider_action(arrays):
    arrays["actions"] = np.zeros((len(arrays["actions"]), 9))


def larger(arrays):
    arrays["obs/camera"] = edit_samples.episode(0, len(arrays["actions"]), (20, 24))["obs/camera"]


def single(arrays):
    arrays["actions"] = arrays["actions"].astype(np.float32)


def renamed(arrays):
    arrays["obs/top view"] = arrays.pop("obs/camera")


def without_reward(arrays):
    del arrays["rewards"]


def with_attribute(arrays):
    arrays["@seed"] = 5


def with_scalar(arrays):
    arrays["score"] = np.float32(1)


def with_group(arrays):
    arrays.update({f"extra/{n}": arrays["obs/camera"] for n in range(12)})


def follow(lab, text, source, settings=()):
    """Builds in each way that a message offers. Returns those ways."""
    [line] = {line for line in text.splitlines() if line.startswith("To keep all the runs")}
    assert text.index(line) < text.index("--exclude")
    ways = re.findall("`(.*?)`", line)
    for number, way in enumerate(ways):
        words = [*map(str, source), "--data-dir", str(lab.data_dir), "--name", f"way{number}"]
        done = CliRunner().invoke(build, [*words, "--workers", "0", *settings, *shlex.split(way)])
        assert done.exit_code == 0, (way, done.output)
        assert not re.search(r"\d (failed|removed)", done.output)
    return ways


@pytest.mark.parametrize("steps", [False, True], ids=["arrays", "steps"])
@pytest.mark.parametrize(
    ("change", "flags"),
    [
        (wider, ["--option"]),
        (wider_action, ["--option"]),
        (larger, ["--option", "--resize"]),
        (single, ["--cast"]),
        (renamed, ["--rename"]),
        (without_reward, []),
        (with_attribute, ["--option attributes=json"]),
        (with_scalar, ["--set"]),
        (with_group, ["--drop"]),
    ],
)
def test_the_advice_keeps_every_episode(lab, steps, change, flags):
    change(lab.episodes[2])
    lab.save()
    text = lab.refusal(options={"steps": steps})
    ways = follow(lab, text, [lab.source], ["--option", f"steps={steps}"])
    assert all(way.startswith(flag) for way, flag in zip(ways, flags, strict=False))
    assert len(lab.view("way0")) == 3


@pytest.mark.parametrize(("odd", "value"), [("non_square", "size"), ("one_frame", "length")])
def test_renders_of_two_forms_are_told_of_vary(lab, odd, value):
    source = [DUMMY_DATA / "0", ROOT / "tests/data/kubric_odd" / odd]
    [way, *_] = follow(lab, lab.refusal(source=source), source)
    assert way.startswith("--option vary=") and value in way


def test_runs_that_fail_alike_share_one_message(lab):
    lab.episodes = [edit_samples.episode(seed) for seed in range(9)]
    lab.save()
    text = lab.refusal(preset="vla")
    assert text.count("it has no instruction") == 1
    assert all(f"demo_{number}" in text for number in range(9))


def test_runs_that_differ_in_one_way_share_one_list_of_differences(lab):
    lab.episodes += [edit_samples.episode(number, 4) for number in (3, 4)]
    for arrays in lab.episodes[3:]:
        with_scalar(arrays)
    lab.save()
    text = lab.refusal()
    assert text.count("score: found float32") == 1
    assert re.search(r"The same goes for the run \S+_4\.", text)
