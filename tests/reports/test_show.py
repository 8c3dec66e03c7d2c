"""The picture of one example, and views and data frames in a notebook."""

import html
import io
import json
import re

import numpy as np
import pytest
from PIL import Image, ImageColor

import l5kit_samples
import runsets
import womd_samples
from report_samples import MARKUP, PANELS, built, write
from runsets import kubric, schema
from runsets.cli import main
from runsets.display import UserType
from runsets.reports.pictures import layer_panels, panels, plot_scales, scene_panels

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:runsets")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return runsets.open(built("kubric", tmp_path_factory))


def tiles(picture):
    return {panel.title: np.array(panel.frame(0)) for panel in picture.panels}


def shown(tmp_path, example, **settings):
    return runsets.show(write(tmp_path, {"a": [example]}, **settings))


def where(pixels, colour):
    """Returns the centre of the pixels of one colour, as fractions (across, down)."""
    rows, columns = np.nonzero((pixels == ImageColor.getrgb(colour)).all(-1))
    return np.array([columns.mean(), rows.mean()]) / len(pixels)


@pytest.mark.parametrize("kind", PANELS)
def test_every_kind_has_a_picture_and_a_table(kind, tmp_path_factory):
    view = runsets.open(built(kind, tmp_path_factory))
    picture = runsets.show(view, frame=0)
    assert [panel.title for panel in picture.panels][: len(PANELS[kind])] == PANELS[kind]
    assert Image.open(io.BytesIO(picture._repr_png_())).format == "PNG"
    assert view._repr_html_().count("<tr>") == 1 + min(len(view), 5)


@pytest.mark.parametrize("kind", PANELS)
def test_tfds_makes_and_shows_a_data_frame_of_every_kind(kind, tmp_path_factory):
    import tensorflow_datasets as tfds

    path = built(kind, tmp_path_factory)
    builder, view = tfds.builder_from_directory(path), runsets.open(path)
    examples = builder.as_dataset("all")
    frame = tfds.as_dataframe(examples, builder.info)
    columns = {re.sub("^steps/.*", "steps", path) for path in schema.fields(view.features)}
    assert set(frame.columns) == columns
    assert sorted(name.decode() for name in frame["origin/run"]) == sorted(view["origin/run"])
    assert view.runs[0] in frame._repr_html_()


def test_objects_have_one_colour_in_the_mask_and_in_their_boxes(scenes):
    example, drawn = scenes[0], tiles(runsets.show(scenes, frame=2))
    np.testing.assert_array_equal(drawn["video"][::4, ::4], example["video"][2])
    ids = example["segmentations"][2, ..., 0]
    assert (drawn["segmentations"][::4, ::4][ids == 0] == layer_panels.BACKGROUND).all()
    last = ids.max()
    colour = ImageColor.getrgb(panels.colour(last - 1))
    assert (drawn["segmentations"][::4, ::4][ids == last] == colour).all()
    outline = np.argwhere((drawn["instances/bboxes"] == colour).all(-1))
    corner = (np.argwhere(ids == last).max(0) + 1) * 4
    assert np.abs(outline.max(0) - corner).max() <= 2


def test_flow_has_the_hue_of_its_direction(scenes):
    assert layer_panels.wheel(np.array([1.0, -1, 0]), np.zeros(3)).tolist() == [
        [255, 0, 0],
        [0, 255, 255],
        [255, 255, 255],
    ]
    flow = kubric.flow(scenes[0])[2]
    row, column = np.unravel_index(np.linalg.norm(flow, axis=-1).argmax(), flow.shape[:2])
    down, right = flow[row, column] / np.linalg.norm(flow[row, column])
    pixel = tiles(runsets.show(scenes, frame=2))["forward_flow"][4 * row, 4 * column]
    np.testing.assert_allclose(
        pixel, layer_panels.wheel(np.array([right]), np.array([down]))[0], atol=3
    )


def test_depth_spreads_its_colours_without_the_sky(tmp_path):
    depth = np.linspace(2, 9, 64, dtype=np.float32).reshape(8, 8, 1)
    depth[0], depth[1, 1] = 1e10, np.nan
    picture = shown(tmp_path, {"depth": depth})
    pixels = tiles(picture)["depth"][::32, ::32]
    assert picture.panels[0].caption == "2.89 to 9, without sky"
    assert (pixels[0] == layer_panels.SKY).all()
    assert tuple(pixels[1, 1]) == panels.NOT_A_NUMBER
    assert len(np.unique(pixels[2:].reshape(-1, 3), axis=0)) == 48


def test_an_l5kit_agent_is_drawn_where_it_is(tmp_path, monkeypatch):
    labels = list(l5kit_samples.LABELS)
    labels[l5kit_samples.CAR] = "PERCEPTION_LABEL_CAR"
    monkeypatch.setattr(l5kit_samples, "LABELS", labels)
    scene = l5kit_samples.scene(frames=2, agents=1)
    scene["frames"]["ego_translation"] = (500, 900, 0)
    scene["agents"]["centroid"] = [(514, 907), (486, 907)]
    store = tmp_path / "a.zarr"
    l5kit_samples.write_store(store, [scene])
    path = runsets.build(store, name="a", data_dir=tmp_path / "data", workers=0).path
    for frame, expected in enumerate([(0.7, 0.4), (0.3, 0.4)]):
        pixels = tiles(runsets.show(path, frame=frame))["around the recording car"]
        found = where(pixels, scene_panels.USER_STYLES[UserType.VEHICLE].colour)
        np.testing.assert_allclose(found, expected, atol=0.01)


def test_a_waymo_scene_has_its_map_and_only_its_valid_agents(tmp_path):
    record = womd_samples.scenario(steps=(1, 1, 1), points=3)
    for name, values in record.items():
        if name.endswith("/valid"):
            values[:] = 0
    record["state/current/valid"][[0, 8]], record["state/type"][:] = 1, 2
    for name, values in {"x": (-14, 0), "y": (0, 0), "length": (2, 2), "width": (2, 2)}.items():
        record[f"state/current/{name}"][[0, 8], 0] = values
    record["roadgraph_samples/xyz"][:] = [(-20, 21, 0), (0, 21, 0), (20, 21, 0)]
    for name, value in {"valid": 1, "id": 4, "type": 15}.items():
        record[f"roadgraph_samples/{name}"][:] = value
    shard = womd_samples.write_shard(tmp_path / womd_samples.shard_name(0, 1), [record])
    path = runsets.build(shard, name="w", data_dir=tmp_path / "data", workers=0).path
    picture = runsets.show(path, frame=1)
    pixels = tiles(picture)["around the recording car"]
    assert picture.panels[0].caption == "2 tracks"
    walker = where(pixels, scene_panels.USER_STYLES[UserType.PEDESTRIAN].colour)
    np.testing.assert_allclose(walker, (0.3, 0.5), atol=0.01)
    assert pixels[: len(pixels) // 3].sum((1, 2)).argmax() == pytest.approx(
        0.2 * len(pixels), abs=1
    )


def test_a_question_is_spelled_out_with_its_right_answer(tmp_path_factory):
    facts = dict(runsets.show(built("vcr", tmp_path_factory), split="train").facts)
    assert facts["question"] == "Why do [person 0] [person 1] avoid [chair 2] ?"
    assert [name for name in facts if "✓" in name] == ["answer 0 ✓", "rationale 1 ✓"]


def test_any_other_example_is_drawn_by_the_forms_of_its_fields(tmp_path):
    rng = np.random.default_rng(0)
    example = {
        "photo": rng.integers(256, size=(3, 10, 20), dtype=np.uint8),
        "signal": np.array([0, 1, np.inf, np.nan, 1e308, 2]),
        "embedding": rng.normal(size=(5, 100)),
        "nothing": np.zeros((0, 3)),
        "name": "two\nlines",
        "blob": b"\xff\x00",
        "score": 0.25,
    }
    picture = shown(tmp_path, example)
    assert set(tiles(picture)) == {"photo", "signal", "embedding"}
    assert tiles(picture)["photo"].shape == (256, 512, 3)
    facts = {"name": "two lines", "blob": "2 bytes", "score": "0.25", "not drawn": "nothing"}
    assert dict(picture.facts) == facts
    assert picture._repr_html_() is None


def places_of(colour, pixels):
    """Returns the rows and columns, as fractions, at which a plot has a colour."""
    rows, columns = np.nonzero((pixels == colour).all(-1))
    return rows / pixels.shape[0], columns / pixels.shape[1]


def test_a_spike_and_a_nan_are_plotted_at_their_steps(tmp_path):
    force = np.zeros(5001)
    force[3751] = 7  # Between the evenly spaced rows.
    force[1250] = np.nan
    pixels = tiles(runsets.show(write(tmp_path, {"a": [{"force": force}]})))["force"]
    rows, columns = places_of(ImageColor.getrgb(panels.colour(0)), pixels)
    start, width = columns.min(), np.ptp(columns)
    assert np.ptp(rows) > 0.6
    assert (columns[rows.argmin()] - start) / width == pytest.approx(0.75, abs=0.005)
    _, marks = places_of(panels.NOT_A_NUMBER, pixels)
    assert (marks.mean() - start) / width == pytest.approx(0.25, abs=0.005)


def test_a_heat_map_has_its_first_dimension_on_top(tmp_path):
    scan = np.zeros((10, 100))
    scan[:, :25] = 3
    scan[0, -1] = 1  # Rows that are all alike get no plot.
    picture = runsets.show(write(tmp_path, {"a": [{"scan": scan}]}))
    assert picture.panels[0].caption == "10 by 100, from 0 in black to 3 in yellow"
    black, yellow = panels.colour_map("magma", np.array([0.0, 1.0]))
    low, high = (places_of(colour, tiles(picture)["scan"])[0] for colour in (black, yellow))
    assert high.max() < low.min()
    assert len(low) / len(high) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    ("values", "note"),
    [
        ([0, np.nan, 6], ""),
        ([0, 6e6], "1e6"),
        ([1e9, 1e9 + 6], "+1e9"),
    ],
)
def test_a_plots_labels_are_short_and_lie_at_their_values(values, note):
    scale = plot_scales.of_values(np.array(values))
    assert (list(scale.labels.values()), scale.note) == (["0", "2", "4", "6"], note)
    places = scale.fractions(np.linspace(values[0], values[-1], 4))
    assert list(scale.labels) == pytest.approx(places)


@pytest.mark.parametrize("width", [2, 61])
def test_extreme_values_are_plotted_without_a_warning(tmp_path, width):
    ends = {
        "none": (np.nan, np.inf),
        "huge": (-9e299, 9e299),
        "largest": (0, 1.7e308),
        "tiny": (0, 5e-324),
        "close": (1, 1 + 2e-16),
        "large": (1e18, 1e18 + 128),
    }
    example = {name: np.resize(pair, (width, 3)).T for name, pair in ends.items()}
    drawn = tiles(runsets.show(write(tmp_path, {"a": [example]})))
    marked = {name for name in ends if len(places_of(panels.NOT_A_NUMBER, drawn[name])[0])}
    assert marked == {"none", "largest"}


def test_declared_boxes_and_images_of_many_sizes_are_drawn(tmp_path):
    features = {"image": schema.Image(), "box": schema.BBox()}
    features["crops"] = schema.Sequence(schema.Image())
    crops = [np.full((side, side, 3), 200, np.uint8) for side in (2, 5)]
    example = {"image": np.zeros((9, 9, 3), np.uint8), "box": (0, 0.5, 0.5, 1), "crops": crops}
    picture = shown(tmp_path, example, features=features)
    drawn = tiles(picture)
    np.testing.assert_allclose(where(drawn["box"], panels.colour(0)), (0.75, 0.25), atol=0.05)
    assert (picture.frames, drawn["crops"].min()) == ((0, 1), 200)


def test_the_command_writes_a_png_or_a_gif(tmp_path, tmp_path_factory, capsys):
    path = built("kubric", tmp_path_factory)
    for name, options, frames in [("a.png", ["--frame", "-1"], [5]), ("a.GIF", [], range(6))]:
        words = ["show", path, "--run", "3", "--output", str(tmp_path / name), "--json", *options]
        assert main.run(words) == 0
        printed = json.loads(capsys.readouterr().out)
        assert (printed["frames"], printed["title"][-5:]) == (list(frames), "run 3")
        with Image.open(printed["path"]) as image:
            assert (image.format, image.n_frames) == (name[2:].upper(), len(frames))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"index": 2}, "only 2 examples"),
        ({"frame": 6}, "has 6 frames"),
        ({"output": "a.jpg"}, "ends in .png or .gif"),
        ({"split": "train"}, "Give those to runsets.open"),
    ],
)
def test_bad_arguments_are_refused(scenes, options, message):
    with pytest.raises(runsets.UsageError, match=message):
        runsets.show(scenes, **options)


def test_narrowed_and_joined_views_are_drawn_too(scenes):
    assert list(tiles(runsets.show(scenes.select("depth")))) == ["depth"]
    assert (
        runsets.show(scenes["video", :, 1:3])._repr_html_().startswith('<img src="data:image/webp')
    )
    assert runsets.concat([scenes] * 3)._repr_html_().count("<img") == 5 * 7
    assert scenes["video"]._repr_html_().count("<img") == 2
    assert "0 of 0 examples" in scenes[:0]._repr_html_()


def test_a_views_table_keeps_text_as_text(tmp_path):
    table = runsets.open(write(tmp_path, {MARKUP: [{MARKUP: MARKUP}]}))._repr_html_()
    assert "<img" not in table
    assert html.unescape(table).count(MARKUP) == 3


def test_an_example_is_refused_with_the_call_to_make(scenes):
    with pytest.raises(runsets.UsageError, match=r"show\(view, index\)"):
        runsets.show(scenes[0])
