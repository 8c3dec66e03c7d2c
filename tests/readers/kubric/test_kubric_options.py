"""The options that all Kubric kinds share: size, layers, frames, clips and varying runs."""

import math

import numpy as np
import pytest

import kubric_samples as k
import runsets
from kubric_samples import ODD, SMALL, same

RUN = ODD / "moving_camera"
LAYERS = ("video", "segmentations", "forward_flow", "normal", "object_coordinates")
both = pytest.mark.parametrize("kind", ["kubric", "movi_a"])


@both
@pytest.mark.parametrize("factor", [2, 4, 16])
def test_size_follows_movis_rule(kind, factor):
    run, (height, width) = ODD / "non_square", (48 // factor, 64 // factor)
    whole, small = k.example(run, kind), k.example(run, kind, size=f"{height}x{width}")
    for name in {"video", "alpha"} & whole.keys():
        boxes = whole[name].reshape(6, height, factor, width, factor, -1)
        same(small[name], np.round(boxes.mean((2, 4))).astype("uint8"))
    offset = (factor - 1) // 2
    for name in (*LAYERS[1:], *["depth"] * (kind == "kubric")):
        same(small[name], whole[name][:, offset::factor, offset::factor])
    metadata = small["metadata"]
    assert (metadata["height"], metadata["width"]) == (height, width)
    same(metadata["forward_flow_range"], whole["metadata"]["forward_flow_range"] / factor)
    same(small["instances"]["visibility"], whole["instances"]["visibility"])


@both
@pytest.mark.parametrize(
    ("options", "clips"),
    [
        ({"frames": "1:5"}, [range(1, 5)]),
        ({"frames": "-4::2"}, [range(2, 6, 2)]),
        ({"clip": 2}, [range(2), range(2, 4), range(4, 6)]),
        ({"frames": "1::2", "clip": 2, "vary": "length"}, [range(1, 5, 2), range(5, 6, 2)]),
    ],
)
def test_everything_follows_the_frames_kept(tmp_path, kind, options, clips):
    run = k.copy(tmp_path / "run", RUN)
    with k.editing(run) as document:
        hidden = document["instances"][0]
        del hidden["bboxes"][2:4], hidden["bbox_frames"][2:4]
    whole, (examples, _) = k.example(run, kind), k.convert(run, kind, **options)
    assert [int(x["origin"]["key"]) for x in examples] == [clip.start for clip in clips]
    for example, clip in zip(examples, clips, strict=True):
        assert example["metadata"]["num_frames"] == len(clip)
        for name in LAYERS:
            same(example[name], whole[name][clip])
        same(example["camera"]["positions"], whole["camera"]["positions"][clip])
        for key in ("positions", "bboxes_3d", "visibility"):
            same(example["instances"][key], whole["instances"][key][:, clip])
        check_boxes(example["instances"], document["instances"], clip)
        check_collisions(example["events"]["collisions"], clip)


def check_boxes(found, recorded, clip):
    for index, instance in enumerate(recorded):
        boxes = dict(zip(instance["bbox_frames"], instance["bboxes"], strict=True))
        seen = [position for position, frame in enumerate(clip) if frame in boxes]
        assert list(found["bbox_frames"][index]) == seen
        assert np.reshape(found["bboxes"][index], (-1, 4)).tolist() == [
            np.float32(boxes[clip[position]]).tolist() for position in seen
        ]


def check_collisions(found, clip):
    recorded = k.document(RUN, "events.json")["collisions"]
    during = [each for each in recorded if clip.start <= each["frame"] - 1 < clip.stop]
    same(found["force"], np.float32([each["force"] for each in during]))
    frames = [math.floor((each["frame"] - 1 - clip.start) / clip.step) for each in during]
    assert list(found["video_frame"] if "video_frame" in found else found["frame"] - 1) == frames


@both
def test_one_example_per_frame_has_no_frame_axis(kind):
    whole, (frames, _) = k.example(RUN, kind), k.convert(RUN, kind, per_frame=True, stock=True)
    for name in (*LAYERS, "depth"):
        same(np.stack([frame[name] for frame in frames]), whole[name])
    same(frames[4]["camera"]["quaternions"], whole["camera"]["quaternions"][4])
    same(frames[4]["instances"]["visibility"], whole["instances"]["visibility"][:, 4])


def test_a_runs_clips_share_its_split(tmp_path):
    result = k.build(SMALL, tmp_path, split="train=0.5,test=0.5", clip=2, layers="video")
    for split in ("train", "test"):
        examples = runsets.open("scenes", split=split, data_dir=tmp_path)
        names = [run.name for run in result.runs if run.split == split]
        assert names
        assert sorted(k.text(x["origin"]["run"]) for x in examples) == sorted(names * 3)


def test_frames_left_over_by_clips_and_flow_across_skipped_frames_are_reported():
    examples, warnings = k.convert(RUN, clip=4)
    assert len(examples) == 1
    assert "leaves out the last 2 of 6 frames" in warnings
    assert "motion over one rendered frame" in k.convert(RUN, frames="::2")[1]
    assert not k.convert(RUN, frames="::2", layers="video")[1]


@both
def test_runs_of_differing_length_and_size_share_a_dataset_when_asked(tmp_path, kind):
    runs = [k.copy(tmp_path / name, ODD / name) for name in ("non_square", "one_frame")]
    with k.editing(k.copy(tmp_path / "z_empty")) as document:
        document["instances"] = []
    (*examples, empty), _ = k.convert(tmp_path, kind, vary="length,size", stock=True)
    for example, run in zip(examples, runs, strict=True):
        k.same_examples(example, k.example(run, kind, stock=True))
    assert len(empty["instances"]["positions"]) == 0


@pytest.mark.parametrize(
    ("kind", "layers", "features"),
    [
        ("kubric", "rgba,depth", {"video", "alpha", "depth"}),
        ("kubric", "video,segmentations", {"video", "segmentations"}),
        ("movi_a", "rgba,segmentation", {"video", "segmentations"}),
    ],
)
def test_layers_keeps_only_those_and_needs_no_others(tmp_path, kind, layers, features):
    run = k.copy(tmp_path / "run", without=["normal_00001.png", "data_ranges.json"])
    example = k.example(run, kind, layers=layers)
    assert example.keys() - {"metadata", "camera", "instances", "events", "extra", "origin"} == (
        features
    )
    assert not [key for key in example["metadata"] if key.endswith("_range")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "48x48"}, "found frames of 64x64.*Sizes that fit: 64x64, 32x32"),
        ({"size": "32x16"}, "one whole multiple of 32x16"),
        ({"size": "128"}, "one whole multiple of 128x128"),
        ({"frames": "6:"}, "keeps none of the run's 6 frames"),
        ({"clip": 7}, "found 6 frames, expected at least 7"),
        ({"layers": "rgba,uv"}, "found backward_flow, .*expected also uv"),
    ],
)
def test_an_option_that_a_run_cannot_meet_fails_it(options, message):
    assert k.matches(message, k.failure(RUN, **options))


@pytest.mark.parametrize(
    "options",
    [
        *({"size": "0x4"}, {"size": "big"}, {"frames": "3"}, {"frames": "::-1"}, {"clip": 0}),
        *({"clip": 2, "per_frame": True}, {"vary": "colour"}, {"typed": "mass"}),
        *({"typed": "metadata/x:float"}, {"kind": "movi_a", "layers": "uv"}),
    ],
    ids=str,
)
def test_a_wrong_option_is_a_usage_error(tmp_path, options):
    with pytest.raises(runsets.UsageError, match="Option"):
        k.build(RUN, tmp_path, **options)
