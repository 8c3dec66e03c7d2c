"""Frames from lossy video: JPEG under the preset, and the notice of how much room they take."""

import logging
import pathlib
import re

import numpy as np
import pytest

import lerobot_samples as samples
import runsets
import video_samples
from lerobot_samples import build
from runsets import schema
from runsets.store.snapshot import Snapshot

FRONT = "steps/observation/front"


def untouched(example):
    example["steps"]["action"] *= 2
    return example


def darker(example):
    example["steps"]["observation"]["front"] = example["steps"]["observation"]["front"] // 2
    return example


def renamed(example):
    observation = example["steps"]["observation"]
    observation["image"] = observation.pop("front")
    return example


def cropped_and_renamed(example):
    observation = example["steps"]["observation"]
    observation["image"] = observation.pop("front")[:, 4:20, ::-1]
    return example


def with_new_pictures(example):
    observation = example["steps"]["observation"]
    observation["dark"] = observation["front"] // 2
    observation["segmentation"] = observation["front"] // 128
    return example


def formats(result):
    fields = schema.fields(Snapshot(str(result.path)).features)
    return {
        path.rpartition("/")[2]: field.leaf.format == "jpeg"
        for path, field in fields.items()
        if isinstance(field.leaf, schema.Image)
    }


@pytest.mark.parametrize(
    ("edits", "name", "is_jpeg"),
    [
        ({}, "front", True),
        ({"rename": {FRONT: "steps/observation/image"}}, "image", True),
        ({"resize": {"steps/observation/*": "16x16"}}, "front", True),
        ({"map": untouched}, "front", True),
        ({"map": darker}, "front", True),
        ({"map": renamed}, "image", True),
        ({"map": cropped_and_renamed, "resize": {"steps/*/image": "8x8"}}, "image", True),
        ({"encode": {FRONT: "png"}}, "front", False),
    ],
)
def test_the_preset_makes_jpeg_of_video_alone(tmp_path, edits, name, is_jpeg):
    source = samples.write(tmp_path / "source", [3])
    result = build(source, tmp_path / "data", preset="vla", **edits)
    assert formats(result) == {name: is_jpeg, "wrist": False}
    found = runsets.open(result.path)[0]["steps"]["observation"][name]
    decoded = video_samples.decoded(source / samples.VIDEO)
    if not is_jpeg:
        assert np.array_equal(found, decoded)
    elif not edits:
        assert 0 < np.abs(found - decoded.astype(int)).mean() < 8


@pytest.mark.parametrize("has_exact_camera", [False, True])
def test_new_pixels_count_as_video_only_if_they_can_be_nothing_else(tmp_path, has_exact_camera):
    source = samples.write(tmp_path / "source", [3])
    options = {} if has_exact_camera else {"drop": "observation/images/wrist"}
    result = build(source, tmp_path / "data", preset="vla", map=with_new_pictures, options=options)
    found = formats(result)
    assert (found["dark"], found["segmentation"]) == (not has_exact_camera, False)


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    source = tmp_path_factory.mktemp("filmed") / "source"
    return samples.write(source, [14, 42, 14], size=(160, 160))


def notices(result):
    return [text for text in result.warnings if "times their source" in text]


def test_growth_is_announced_once_before_any_run_is_converted(filmed, tmp_path):
    converted = []

    class Listener(logging.Handler):
        def emit(self, record):
            converted.append((record.getMessage(), list(tmp_path.glob("lerobot_run/*"))))

    logger, listener = logging.getLogger("runsets.progress"), Listener()
    logger.addHandler(listener)
    try:
        result = build(filmed, tmp_path, options={"clip": 7})
        build(filmed, tmp_path)
    finally:
        logger.removeHandler(listener)
    [(notice, cached)] = converted
    assert not cached and not notices(result)
    assert "`--encode observation/images/front=jpeg:95`" in notice
    stored = sum(path.stat().st_size for path in pathlib.Path(result.path).glob("*.tfrecord-*"))
    assert float(re.search(r"about ([\d.]+) MiB", notice)[1]) * 2**20 == pytest.approx(stored, 0.1)


def test_a_dry_run_tells_of_growth_and_the_edits_count(filmed, tmp_path):
    assert notices(build(filmed, tmp_path, dry_run=True))
    for edits in ({"resize": {"observation/*/front": "24x24"}}, {"drop": ["observation/*/front"]}):
        assert not notices(build(filmed, tmp_path, dry_run=True, **edits))
