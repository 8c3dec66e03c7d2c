"""A kind's display: which one a dataset gets, and what a plug-in's can say."""

import gzip
import json
import pathlib
import subprocess
import sys

import numpy as np
import pytest
from PIL import ImageColor

import runsets
from projects import SAMPLE_RUNS
from report_samples import LAYERS, built, write
from runsets import display
from runsets.readers import registry
from runsets.reports.pictures import panels, scene_panels


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def register_sonar():
    """Registers classes that no worker can import, like those of a script or a notebook."""

    class SonarDisplay(display.Display):
        def recognises(self, fields):
            return "range" in fields

        def role(self, path):
            return "depth" if path == "range" else super().role(path)

        def in_units(self, example, path, values):
            return values / 1000 if path == "range" else values

        def boxes(self, example, layer):
            return display.Boxes("target", [display.Box((0, 0.5, 0.5, 1))])

        def facts(self, example):
            return [("pings", str(example["range"].size))]

        def is_identifier(self, path):
            return path == "serial" or super().is_identifier(path)

        def check(self, example):
            silent = (example["range"] == 0).sum()
            if silent:
                yield display.Finding("no echo", "range", times=silent, frame=np.int64(7))

    @runsets.register_reader
    class Sonar(runsets.Reader):
        kind = "sonar"

        @classmethod
        def make_display(cls):
            return SonarDisplay()

        def find(self, folder):
            return [folder.run(name) for name in folder.files if name.endswith(".sonar")]

        def read(self, run):
            millimetres = int(run.read())
            example = {
                "range": np.full((8, 8), millimetres, np.int32),
                "image": np.full((8, 8, 3), 99, np.uint8),
                "serial": millimetres,
                # Kubric's display would recognise this.
                "metadata": {"num_instances": 0},
            }
            return runsets.Contents([(0, example)])

    return SonarDisplay


def build_sonar(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    (source / "far.sonar").write_text("2500")
    (source / "silent.sonar").write_text("0")
    settings = {"kind": "sonar", "data_dir": tmp_path / "data", "workers": 0, "progress": False}
    return runsets.build(source, **settings).path


def report(path, tmp_path, **options):
    return runsets.report(path, output=tmp_path / "report.html", progress=False, **options)


def captions(picture):
    return {panel.title: panel.caption for panel in picture.panels}


def test_a_plug_in_says_how_its_examples_are_drawn(tmp_path):
    register_sonar()
    view = runsets.open(build_sonar(tmp_path), run="far.sonar")
    picture = runsets.show(view)
    assert captions(picture) == {"image": "", "target": "", "range": "2.5 to 2.5"}
    assert picture.facts[0] == ("pings", "64")
    assert picture.panels[1].frame(0).getpixel((200, 0)) == ImageColor.getrgb(panels.colour(0))
    assert view._repr_html_().count("<img") == 2
    assert runsets.show(view.select("serial")).facts == (("serial", "2500"),)


@pytest.mark.parametrize(
    "execution", [{"workers": 0}, {"workers": 2}, {"runner": "FnApiRunner", "workers": 1}]
)
def test_a_plug_in_measures_and_checks_wherever_runs_are_read(tmp_path, execution):
    register_sonar()
    path = build_sonar(tmp_path)
    done = report(path, tmp_path, **execution)
    assert [(flag.run, flag.kind, flag.message) for flag in done.flags] == [
        ("silent.sonar", "no echo", "No echo in range, 64 times, first at frame 7")
    ]
    page = pathlib.Path(done.path).read_text()
    assert "0 to 2.5, mean 1.25" in page
    assert 'data-path="range"' in page
    assert 'data-path="serial"' not in page
    assert report(path, tmp_path).measured == 0


def test_a_plug_in_recognises_its_fields_in_a_written_dataset(tmp_path):
    register_sonar()
    path = write(tmp_path, {"a": [{"range": np.full((8, 8), 500)}]})
    assert captions(runsets.show(path)) == {"range": "0.5 to 0.5"}


def test_statistics_are_measured_again_when_the_display_changes(tmp_path):
    sonar_display = register_sonar()
    path = build_sonar(tmp_path)
    assert [report(path, tmp_path, examples=0).measured for _ in range(2)] == [2, 0]
    sonar_display.version = 2
    assert [report(path, tmp_path, examples=0).measured for _ in range(2)] == [2, 0]


def test_a_kind_that_is_not_installed_still_gives_a_report(tmp_path, caplog):
    register_sonar()
    path = build_sonar(tmp_path)
    report(path, tmp_path, examples=0)
    registry._registered.clear()
    caplog.clear()
    done = report(path, tmp_path, examples=1)
    assert done.measured == 2
    assert "no echo" not in {flag.kind for flag in done.flags}
    assert not caplog.records


def test_a_broken_display_is_named_and_spoils_no_other_picture(tmp_path, caplog):
    @runsets.register_reader
    class Broken(runsets.Reader):
        kind = "broken"

        @classmethod
        def make_display(cls):
            raise ImportError("No module named 'sonar_plots'")

    assert runsets.show(write(tmp_path, {"a": [{"x": 1}]})).facts == (("x", "1"),)
    assert "kind broken" in caplog.text
    assert "sonar_plots" in caplog.text


def test_a_plug_in_can_give_a_scene_from_above(tmp_path):
    class Above(display.Display):
        def recognises(self, fields):
            return "poses" in fields

        def scene(self, example):
            steps = np.arange(len(example["poses"]))
            return display.Scene(
                length=len(steps),
                boxes=example["poses"],
                steps=steps,
                tracks=np.zeros_like(steps),
                types=np.full_like(steps, display.UserType.EGO),
                signals=[display.Signal(1, x=24, y=0, colour=display.SignalColour.GREEN)],
            )

        def facts(self, example):
            return [("driver", "none")]

    @runsets.register_reader
    class Rover(runsets.Reader):
        kind = "rover"

        @classmethod
        def make_display(cls):
            return Above()

    poses = np.array([(0, 0, 4, 2, 0), (10, 0, 4, 2, 0)], float)
    picture = runsets.show(write(tmp_path, {"a": [{"poses": poses}]}))
    assert captions(picture) == {"whole scene": "1 track", "around the recording car": ""}
    assert picture.facts == (("driver", "none"),)
    near, middle = picture.panels[1].frame(1), panels.WIDE // 2
    ego = scene_panels.USER_STYLES[display.UserType.EGO].colour
    assert near.getpixel((middle - 5, middle - 4)) == ImageColor.getrgb(ego)
    assert near.getpixel((int(0.7 * panels.WIDE), middle)) == ImageColor.getrgb("#3ddc84")


def test_kubrics_fields_are_drawn_alike_in_datasets_of_no_kind_or_another(
    tmp_path, tmp_path_factory
):
    path = built("movi", tmp_path_factory)
    settings = {"data_dir": tmp_path, "workers": 0, "progress": False}
    run = runsets.open(path, run=runsets.open(path).runs[0])
    derived = runsets.derive(run, lambda example: example, name="derived", **settings)
    through_tfds = runsets.build(path, kind="tfds", name="through_tfds", **settings)
    expected = runsets.show(run, frame=1)
    assert list(captions(expected))[: len(LAYERS)] == LAYERS
    for other, kind in ((derived, None), (through_tfds, "tfds")):
        view = runsets.open(other.path)
        index = list(view["metadata/video_name"]).index(run[0]["metadata"]["video_name"])
        picture = runsets.show(view, index, frame=1)
        assert (view.kind, picture.panels, picture.facts) == (kind, expected.panels, expected.facts)


def test_statistics_of_the_first_release_are_measured_again(tmp_path):
    path = write(tmp_path, {"a": [{"metadata": {"num_instances": 0}}]})
    flags = report(path, tmp_path, examples=0).flags
    (file,) = (tmp_path / ".runsets/statistics").iterdir()
    stored = json.loads(gzip.decompress(file.read_bytes()))
    del stored["episodes"], stored["preview"]
    stored |= {"format_version": 1, "faults": []}
    file.write_bytes(gzip.compress(json.dumps(stored).encode()))
    again = report(path, tmp_path, examples=0)
    assert (again.measured, again.flags, len(flags)) == (1, flags, 1)


def test_nothing_that_draws_is_imported_until_a_notebook_asks_for_a_table(tmp_path):
    script = (
        "import sys, runsets\n"
        "done = runsets.build(sys.argv[1], name='a', data_dir=sys.argv[2], workers=0)\n"
        "view = runsets.open(done.path)\n"
        "view[0]\n"
        "drawing = ('matplotlib', 'runsets.display', 'runsets.reports')\n"
        "assert not [name for name in sys.modules if name.startswith(drawing)]\n"
        "assert '<table' in view._repr_html_()\n"
    )
    subprocess.run([sys.executable, "-c", script, SAMPLE_RUNS[2], tmp_path], check=True)
