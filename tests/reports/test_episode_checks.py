"""Which robot episodes are flagged, and above all which healthy ones are not."""

import io
import os
import pathlib

import av
import numpy as np
import pytest

import runsets
from report_samples import write
from robot_samples import GRIPPER, UNUSED, episode
from runsets import schema

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:runsets")


@pytest.fixture
def report(tmp_path):
    """Reports on episodes, which lie in two runs, or on a snapshot."""

    def run(episodes, **settings):
        if isinstance(episodes, list):
            runs = {"a": episodes[:-1], "b": episodes[-1:]}
            episodes = write(tmp_path, {n: each for n, each in runs.items() if each}, **settings)
        return runsets.report(episodes, output=tmp_path / "r.html", examples=0, workers=0)

    return run


def found(done):
    return {(flag.kind, flag.field, flag.example) for flag in done.flags}


def healthy(count=8):
    return [episode(seed) for seed in range(count)]


def gripper_blips(episodes):
    for each in episodes:
        each["action"][:, GRIPPER] = 0
    episodes[1]["action"][9, GRIPPER] = 1


def gripper_in_percent_closes_late_or_never(episodes):
    for each in episodes:
        each["action"][:, GRIPPER] *= 100
        each["observation"]["state"][:, GRIPPER] = np.linspace(0, 100, 40)
    episodes[1]["action"][:, GRIPPER] = 100 * (np.arange(40) == 20)
    episodes[2]["observation"]["state"][:, GRIPPER] = 0


def state_is_a_placeholder(episodes):
    for each in episodes:
        each["observation"]["state"][:] = 0


def second_arm_rests_in_some(episodes):
    for number, each in enumerate(episodes):
        each["observation"]["left_pos"] = each["action"][:, :3] * (number % 2)


def simulator_waits_before_it_starts(episodes):
    for values in (episodes[1]["action"], *episodes[1]["observation"].values()):
        values[:25] = values[25]


def angle_wraps_around(episodes):
    for each in episodes:
        each["action"][:, 2] = 3.1 + each["action"][:, 2] / 50
    episodes[1]["action"][9, 2] *= -1


def last_action_is_filler(episodes):
    for each in episodes:
        each["action"] += 50
    episodes[1]["action"][-1] = 0


def first_action_is_always_zero(episodes):
    for each in episodes:
        each["action"][1:] += 50


def keys_drive_the_arm(episodes):
    for number, each in enumerate(episodes):
        each["action"][:] = 0
        each["action"][10:20, number % 3] = 1


def actions_are_noise(episodes):
    for number, each in enumerate(episodes):
        each["action"][:] = np.random.default_rng(number).laplace(size=(40, 7))


def live_camera_sees_nothing_move(episodes):
    noise = np.random.default_rng(0).integers(2, size=(40, 24, 32, 3), dtype=np.uint8)
    episodes[1]["observation"]["front"][:] = 99 + noise


def goal_image_is_repeated(episodes):
    for each in episodes:
        each["goal_image"] = each["observation"]["front"][[-1] * 40]


@pytest.mark.parametrize(
    "change",
    [
        gripper_blips,
        gripper_in_percent_closes_late_or_never,
        state_is_a_placeholder,
        second_arm_rests_in_some,
        simulator_waits_before_it_starts,
        angle_wraps_around,
        last_action_is_filler,
        first_action_is_always_zero,
        keys_drive_the_arm,
        actions_are_noise,
        live_camera_sees_nothing_move,
        goal_image_is_repeated,
    ],
)
def test_healthy_episodes_are_left_alone(report, change):
    episodes = healthy()
    change(episodes)
    done = report(episodes)
    assert (done.flags, done.warnings) == ((), ())


@pytest.mark.parametrize(
    "sample", ["hdf5/robosuite", "hdf5/robomimic", "hdf5/aloha", "npy/rlds_template"]
)
def test_the_samples_are_left_alone(report, tmp_path, sample):
    if "RUNSETS_SAMPLES" not in os.environ:
        pytest.skip("RUNSETS_SAMPLES is not set")
    source = pathlib.Path(os.environ["RUNSETS_SAMPLES"]) / sample
    done = report(runsets.build(source, data_dir=tmp_path, workers=0).path)
    assert (done.flags, done.warnings) == ((), ())
    assert 'id="dimensions"' in pathlib.Path(done.path).read_text()


def test_each_bad_episode_of_a_run_is_named_in_the_form_of_rlds(report):
    episodes = healthy()
    episodes[1]["action"][5:7, 0] = -30
    episodes[2]["action"][0, UNUSED] = 1e30
    episodes[3]["action"][:] = 0
    episodes[5]["observation"]["front"][:] = episodes[5]["observation"]["front"][0]
    episodes[6]["action"][3, 1] = np.nan
    done = report([{"steps": each} for each in episodes])
    assert found(done) == {
        ("spike", "steps/action", 1),
        ("spike", "steps/action", 2),
        ("no motion", "steps/action", 3),
        ("frozen camera", "steps/observation/front", 5),
        ("NaN", "steps/action", 6),
    }


def test_a_still_arm_is_seen_among_many_joints_that_only_ever_show_noise(report):
    rng = np.random.default_rng(0)
    episodes = [{"state": rng.normal(0, 0.001, (40, 44))} for _ in range(5)]
    for number in (0, 1, 3, 4):
        episodes[number]["state"][:, :7] += episode(number)["action"]
    assert found(report(episodes)) == {("no motion", "state", 2)}


def test_a_single_episode_is_judged_by_itself(report):
    only = episode(0)
    only["action"][17, 3] = 9
    assert found(report([only])) == {("spike", "action", 0)}


def test_a_simulators_clock_is_no_motion(report):
    states = np.column_stack([np.arange(20) / 20, np.ones((20, 5))])
    done = report([{"actions": np.zeros((20, 4)), "states": states}])
    assert found(done) == {("no motion", "actions", 0), ("no motion", "states", 0)}


def test_episodes_of_any_length_and_whole_numbers_have_figures(report):
    features = {"action": schema.Tensor((None, 2), "int64")}
    episodes = [{"action": np.arange(2 * n).reshape(n, 2)} for n in (0, 1, 3, 12, 30)]
    done = report(episodes, features=features)
    assert done.flags == ()
    assert '<td class="n">59</td>' in pathlib.Path(done.path).read_text()


def test_a_camera_that_is_still_in_most_episodes_is_one_warning(report):
    episodes = healthy(4)
    for each in episodes[:3]:
        each["observation"]["front"][:] = each["observation"]["front"][0]
    done = report(episodes)
    assert done.flags == ()
    assert "observation/front repeats a frame while the robot moves in 3 of 4" in done.warnings[0]


def test_a_freeze_is_seen_through_a_video_codec(report):
    ground = np.random.default_rng(0).integers(256, size=(32, 80, 3), dtype=np.uint8)
    ground = ground.repeat(8, 0).repeat(8, 1)
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", 30, {"g": "5"}, width=256, height=256)
        for step in range(40):
            pixels = np.ascontiguousarray(ground[:, 3 * min(step, 10) :][:, :256])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file) as container:
        video = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode()])
    assert (video[11:] != video[11]).any()
    done = report([{"action": episode(0)["action"], "video": video}])
    assert found(done) == {("frozen camera", "video", 0)}
