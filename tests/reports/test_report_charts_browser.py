"""In headless Chromium: what charts and plots show, and what is said of robots' episodes."""

import base64
import collections
import io
import os
import pathlib

import numpy as np
import pytest
from PIL import Image, ImageColor

import l5kit_samples
import robot_samples
import runsets
from report_samples import built, write
from runsets import schema
from runsets.reports.pictures import panels


@pytest.fixture(scope="module")
def faulty_robots(tmp_path_factory):
    return write(tmp_path_factory.mktemp("robots"), robot_samples.faulty_episodes())


def chart(page, path):
    return page.locator(f".chart[data-path='{path}']")


def tip_at(page, plot, across):
    box = plot.bounding_box()
    plot.hover(position={"x": across * box["width"], "y": box["height"] / 2})
    return page.locator("#tip:visible > *").all_text_contents()


def classes(found):
    read = "all => all.map(row => [row.dataset.name, row.querySelector('em').textContent])"
    return dict(found.locator(".class:visible").evaluate_all(read))


def shifted_runs(test_runs):
    rng = np.random.default_rng(0)
    means = {f"r{i}": 0 for i in range(18)} | {f"test{i}": 50 for i in range(test_runs)}
    return {name: [{"a": rng.random(), "x": rng.normal(m, 0.1, 20)}] for name, m in means.items()}


def test_a_split_that_lies_far_away_is_charted_first_and_is_no_suspect(visit, tmp_path):
    runs = shifted_runs(2) | {"wild": [{"a": 0.5, "x": np.full(20, 1e6)}]}
    page = visit(write(tmp_path, runs), examples=0)
    first = page.locator(".chart").first
    assert first.locator("figcaption > *").all_text_contents() == ["x", "differs by split"]
    assert first.locator(".means .split").all_text_contents()[1] == "test 50"
    assert tip_at(page, first.locator("svg"), 0.99)[:2] == ["50 to 52", "train: 0%"]
    assert "without 1 far outlier" in first.inner_text()
    assert page.locator("#suspects .name").all_text_contents() == ["wild"]
    assert page.inner_text("#suspects .notice").startswith("The split test lies far")


def test_the_only_run_of_a_split_stays_in_the_chart_though_it_is_suspect(visit, tmp_path):
    page = visit(write(tmp_path, shifted_runs(1)), examples=0)
    assert chart(page, "x").locator(".means .split").last.inner_text() == "test 50"
    assert page.locator("#suspects .name").all_text_contents() == ["test0"]


@pytest.mark.parametrize("as_text", [False, True])
def test_held_out_labels_show_however_rare_and_the_rest_add_up(visit, tmp_path, as_text):
    names = [f"class{i:02}" for i in range(40)]
    labels = {"a": [*range(38)] * 5, "test": [*range(12)] * 4 + [38, 39]}
    runs = {run: [{"y": names[i] if as_text else i} for i in each] for run, each in labels.items()}
    features = {"y": schema.Text() if as_text else schema.Label(names)}
    page = visit(write(tmp_path, runs, features=features), examples=0)
    found = chart(page, "y")
    assert classes(found)["class38"] == classes(found)["class39"] == "0 / 2%"
    assert "not in train: class38, class39" in found.inner_text()
    found.locator("summary").click()
    assert (len(classes(found)), classes(found)["16 other values"]) == (25, "42 / 0%")
    found.locator(".class span", has_text="class00").hover()
    assert page.locator("#tip > *").all_text_contents() == ["class00", "train: 5", "test: 4"]


def test_a_histogram_has_a_scale_and_gives_each_bins_shares(visit, tmp_path):
    runs = {"a": [{"n": n} for n in (0, 0, 0, 2)], "test": [{"n": n} for n in (1, 2)]}
    page = visit(write(tmp_path, runs), examples=0)
    found = chart(page, "n")
    assert found.locator(".scale span").all_text_contents() == ["80%", "40%", "0"]
    height = found.locator("path.tint0").evaluate("path => path.getBBox().height")
    assert height / 80 == pytest.approx(75 / 80)
    assert tip_at(page, found.locator("svg"), 0.1) == ["0", "train: 75%", "test: 0%"]
    assert tip_at(page, found.locator("svg"), 0.9) == ["2", "train: 25%", "test: 50%"]
    page.hover("h1")
    assert page.locator("#tip").is_hidden()


def test_l5kit_counts_each_agent_once_under_its_label(visit, tmp_path):
    scene = l5kit_samples.scene(frames=4, agents=4)
    probabilities = scene["agents"]["label_probabilities"]
    probabilities[::4] = np.eye(17)[14]
    probabilities[1] = np.eye(17)[2]  # One frame's doubt does not change a track's label.
    l5kit_samples.write_store(tmp_path / "a.zarr", [scene])
    path = runsets.build(tmp_path / "a.zarr", data_dir=tmp_path / "data", workers=0).path
    page = visit(path, examples=0)
    assert classes(chart(page, "agents by label")) == {"LABEL_3": "75%", "LABEL_14": "25%"}
    assert chart(page, "labels").count() == 0


def test_the_agents_of_a_real_scene_are_counted(visit, tmp_path):
    if "RUNSETS_SAMPLES" not in os.environ:
        pytest.skip("RUNSETS_SAMPLES is not set")
    store = pathlib.Path(os.environ["RUNSETS_SAMPLES"]) / "l5kit/single_scene.zarr"
    path = runsets.build(store, data_dir=tmp_path, workers=0).path
    scene = runsets.open(path)[0]
    sums = collections.defaultdict(float)
    for track, row in zip(
        *map(scene["agents"].get, ("track_id", "label_probabilities")), strict=True
    ):
        sums[track] += row
    cars = sum(scene["labels"][row.argmax()] == "PERCEPTION_LABEL_CAR" for row in sums.values())
    found = classes(chart(visit(path, examples=0), "agents by label"))
    assert found["PERCEPTION_LABEL_CAR"] == f"{cars / len(sums):.0%}"


def test_waymo_counts_its_valid_agents_by_type(visit, tmp_path_factory):
    path = built("womd", tmp_path_factory)
    state = runsets.open(path)[0]
    valid = np.hstack([state[f"state/{each}/valid"] for each in ("past", "current", "future")]) == 1
    page = visit(path, examples=0)
    assert page.locator("#dimensions").count() == 0  # A traffic light's `state` is no robot's.
    rows = chart(page, "agents by type").locator(".class")
    counts = rows.evaluate_all("all => all.map(row => JSON.parse(row.dataset.counts)[0][1])")
    assert sum(counts) == valid.any(1).sum()


def test_each_curve_has_a_colour_of_its_own_in_the_key(visit, tmp_path):
    page = visit(write(tmp_path, {"a": [{"joints": np.zeros((20, 14))}]}))
    assert page.locator(".exhibit figcaption span").all_text_contents() == [
        "20 by 14, dimensions 0 to 6",
        "20 by 14, dimensions 7 to 13",
    ]
    source = page.locator(".exhibit img").first.get_attribute("src")
    image = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    key = np.asarray(image.convert("RGB"), int)[: 2 * panels.KEY_HEIGHT]
    places = []
    for colour in panels.COLOURS[:7]:
        columns = np.nonzero(np.abs(key - ImageColor.getrgb(colour)).max(-1) < 15)[1]
        assert len(columns) > 20
        places.append(np.median(columns))
    assert places == sorted(places)


def test_a_frozen_camera_a_still_arm_and_a_spike_lead_to_their_fields(visit, faulty_robots):
    page = visit(faulty_robots, run="ep2")
    expected = {
        "ep2": ("frozen camera", "observation/wrist", "frame 15"),
        "ep4": ("no motion", "observation/state", "frame 20"),
        "ep6": ("spike", "action", "frame 17"),
    }
    assert page.locator("#suspects .name").all_text_contents() == list(expected)
    for name, shown in expected.items():
        page.click(f"#suspects [data-run={name}]")
        parts = ("[aria-pressed=true] .badge", "figure.faulty:visible b", "output:visible")
        assert tuple(map(page.inner_text, parts)) == shown
    assert "dimension 3 is 9 at step 17" in page.inner_text(".exhibit:visible .notice")


def test_no_plot_is_spent_on_the_flags_of_steps(visit, faulty_robots):
    page = visit(faulty_robots, examples=0, run="ep0")
    titles = page.locator(".exhibit figcaption b").all_text_contents()
    assert titles == ["observation/front", "observation/wrist", "action", "observation/state"]
    assert page.inner_text("dt:text-is('is_first') + dd") == "[True, False (39 times)]"
    assert chart(page, "is_first").count() == chart(page, "is_last").count() == 0


def test_the_next_observation_has_no_chart_beside_the_observation(visit, tmp_path_factory):
    page = visit(built("robomimic", tmp_path_factory), examples=0)
    assert chart(page, "obs/robot0_eef_pos").count() == 1
    assert chart(page, "next_obs/robot0_eef_pos").count() == 0


def test_each_dimension_has_its_figures_by_split(visit, tmp_path):
    runs = robot_samples.episodes(2) | {
        "test": [robot_samples.episode(i, offset=5) for i in (7, 8)]
    }
    rows = visit(write(tmp_path, runs), examples=0).locator(
        "#dimensions [data-path=action] tbody tr"
    )
    assert rows.count() == 7
    assert rows.nth(robot_samples.UNUSED).locator("td").inner_text() == "always 0"
    expected = []
    for episodes in (runs["ep0"] + runs["ep1"], runs["test"]):
        values = np.concatenate([episode["action"][:, 2] for episode in episodes])
        expected += [values.min(), values.max(), values.mean(), values.std()]
    found = list(map(float, rows.nth(2).locator("td.n").all_text_contents()))
    assert found == pytest.approx(expected, rel=0.01)
