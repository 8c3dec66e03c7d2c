"""The report: what it flags, what it reads, and how large it gets."""

import contextlib
import dataclasses
import errno
import json
import os
import pathlib
import re
import shutil
import uuid

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import kubric_samples
import notes
import runsets
import womd_samples
from report_samples import write
from runsets import schema
from runsets.cli import main
from runsets.fs import files
from runsets.fs.disk import Disk
from runsets.reports import displays
from runsets.reports.flags import Flag
from runsets.reports.page import gallery, rendering, samples
from runsets.reports.statistics import previews, summary
from runsets.reports.statistics.meter import Meter
from runsets.reports.statistics.survey import Survey
from runsets.store import integrity
from runsets.store.snapshot import Snapshot


@pytest.fixture
def report(tmp_path):
    def run(dataset, **options):
        defaults = {"output": tmp_path / "report.html", "examples": 0, "progress": False}
        return runsets.report(dataset, **defaults | options)

    return run


@pytest.fixture
def shards_read(monkeypatch):
    """The shards that this process reads, by path."""
    paths, read_ranges = set(), Disk.read_ranges

    def spy(self, path, ranges):
        if ".tfrecord-" in path:
            paths.add(path)
        return read_ranges(self, path, ranges)

    monkeypatch.setattr(Disk, "read_ranges", spy)
    return paths


def noise(runs, size=50):
    rng = np.random.default_rng(0)
    return {f"r{i}": [{"x": rng.normal(size=size)}] for i in range(runs)}


def flagged(done):
    return {(flag.run, flag.kind, flag.field) for flag in done.flags}


def measured(path):
    snapshot = Snapshot(path)
    fields = schema.fields(snapshot.features)
    display = displays.find(fields, None)
    survey, meter = Survey(fields, display), Meter(snapshot.features, display)
    for run in snapshot.manifest.runs:
        survey.add(run, meter(snapshot.picks(run.name).records()))
    survey.finish()
    return survey


def test_spoilt_renders_are_flagged_and_sound_ones_are_not(project, report):
    assert report(project.add(*range(10)).build().path).flags == ()
    black = np.zeros((64, 64, 4), np.uint8)
    black[..., 3] = 255
    (project.source / "1/rgba_00002.png").write_bytes(imagecodecs.png_encode(black))
    depth = tifffile.imread(project.source / "2/depth_00001.tiff")
    depth[0, :3] = np.nan
    tifffile.imwrite(project.source / "2/depth_00001.tiff", depth)
    with kubric_samples.editing(project.source / "3") as document:
        document["instances"][0]["mass"] = 1e6
    done = report(project.build().path)
    assert flagged(done) == {
        ("1", "black frames", "video"),
        ("2", "NaN", "depth"),
        ("3", "outlier", "instances/mass"),
    }
    assert [flag.message for flag in done.flags[:2]] == [
        "1 all-black frame in video, first at frame 2",
        "3 NaNs in depth",
    ]


def test_a_scene_without_objects_is_flagged(project, report):
    project.add("full", "empty")
    with kubric_samples.editing(project.source / "empty") as document:
        document["instances"], document["metadata"]["num_instances"] = [], 0
    with kubric_samples.editing(project.source / "empty", "events.json") as document:
        document["collisions"] = []
    done = report(project.build().path, examples=1)
    assert flagged(done) == {("empty", "no objects", "metadata/num_instances")}


def test_a_flag_names_the_first_example_at_fault(tmp_path, report):
    values = [1.0, 2.0, np.inf, np.nan, -np.inf]
    done = report(write(tmp_path, {"a": [{"x": value} for value in values]}))
    assert {(flag.example, flag.message) for flag in done.flags} == {
        (2, "2 infinite values in x, first at example 2"),
        (3, "1 NaN in x, first at example 3"),
    }


def test_what_every_run_has_is_said_once(tmp_path, report):
    done = report(write(tmp_path, {f"r{i}": [{"blur": np.nan, "n": i}] for i in range(8)}))
    assert (done.flags, done.warnings) == ((), ("Every run has NaN in blur.",))


def test_identifiers_and_second_classes_of_runs_are_no_outliers(tmp_path, report):
    runs = {f"r{i}": [{"seed": 10**9 * (i == 0) + i, "won": int(i < 2)}] for i in range(12)}
    assert report(write(tmp_path, runs)).flags == ()


def test_an_overlong_run_is_an_outlier(tmp_path, report):
    runs = {f"r{i}": [{"x": np.ones(10 + i)}] for i in range(9)} | {"long": [{"x": np.ones(900)}]}
    path = write(tmp_path, runs, features={"x": schema.Tensor((None,), "float64")})
    assert flagged(report(path)) == {("long", "outlier", "len(x)")}


def test_splits_are_compared_on_the_same_bins_without_the_outliers(tmp_path):
    runs = noise(9) | {"test": [{"x": np.linspace(1, 2, 50)}], "far": [{"x": np.full(50, 1e9)}]}
    numbers = measured(write(tmp_path, runs)).numbers["x"]
    train = np.concatenate([runs[f"r{i}"][0]["x"] for i in range(9)])
    assert (numbers.outliers, numbers.whole.high, numbers.whole.size) == (1, 1e9, 550)
    assert numbers.splits["train"].mean == pytest.approx(train.mean())
    assert numbers.splits["train"].deviation == pytest.approx(train.std())
    whole = summary.merge(list(numbers.splits.values()))
    edges = (whole.first + np.arange(len(whole.counts) + 1)) * 2.0**whole.exponent
    for split, values in (("train", train), ("test", runs["test"][0]["x"])):
        expected = np.histogram(values, edges)[0].tolist()
        assert summary.counts_within(numbers.splits[split], whole) == expected


def test_labels_are_counted_by_split_and_drawn_by_name(tmp_path, report):
    features = {"pet": schema.Label(["cat", "dog"]), "essay": schema.Text()}
    runs = {
        run: [{"pet": pet, "essay": "word " * 20} for pet in pets]
        for run, pets in {"a": [0, 0, 0], "b": [1], "test": [1]}.items()
    }
    path = write(tmp_path, runs, features=features)
    assert measured(path).words == {"pet": {"train": {"0": 3, "1": 1}, "test": {"1": 1}}}
    text = pathlib.Path(report(path).path).read_text()
    assert re.findall(r'data-name="(cat|dog)".*?<em>(.*?)<', text, re.DOTALL) == [
        ("cat", "75 / 0%"),
        ("dog", "25 / 100%"),
    ]


def test_sky_and_padding_stay_out_of_the_statistics(tmp_path):
    depth = np.full((8, 8, 1), 5, np.float32)
    depth[0] = 1e10
    example = {"depth": depth, "state": {"x": np.array([3.0, -1]), "valid": np.array([1, 0])}}
    numbers = measured(write(tmp_path, {"a": [example]})).numbers
    assert (numbers["depth"].whole.high, numbers["state/x"].whole.low) == (5, 3)


def test_a_driving_scenario_without_agents_is_flagged(tmp_path, report):
    records = [womd_samples.scenario(0), womd_samples.scenario(1)]
    records[1]["state/current/valid"][:] = 0
    shard = womd_samples.write_shard(tmp_path / womd_samples.shard_name(0, 1), records)
    done = report(runsets.build(shard, name="w", data_dir=tmp_path / "data", workers=0).path)
    assert [(flag.kind, flag.example) for flag in done.flags] == [("no objects", 1)]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), min_size=1))
def test_merged_summaries_count_as_one_summary_of_everything_does(groups):
    merged = summary.merge([summary.summarize(np.array(group)) for group in groups])
    direct = summary.summarize(np.concatenate(groups))
    without_moments = {"mean": 0, "deviation": 0}
    assert merged._replace(**without_moments) == direct._replace(**without_moments)
    assert merged.mean == pytest.approx(direct.mean, abs=1e-9 * max(-direct.low, direct.high, 1))
    assert np.isfinite([merged.deviation, direct.deviation]).all()


def test_a_large_array_is_sampled_across_its_channels():
    found = summary.summarize(np.tile(np.array([0, 10, 20], np.uint8), 2**16))
    assert (found.size, found.mean) == (3 * 2**16, pytest.approx(10, abs=0.01))


@pytest.mark.parametrize("examples", [0, 2])
def test_after_adding_a_run_only_it_and_the_samples_are_read(
    project, report, shards_read, examples
):
    assert report(project.add(*range(6)).build().path).measured == 6
    snapshot = Snapshot(project.add("new").build().path)
    shards_read.clear()
    done = report(snapshot.path, examples=examples)
    drawn = {sample.run.name for sample in samples.choose(snapshot, (), examples)}
    assert (done.runs, done.measured, len(drawn)) == (7, 1, examples)
    assert shards_read == {snapshot.linked_shards(name)[0][0].data for name in {"new", *drawn}}


@pytest.mark.parametrize("execution", [{"workers": 2}, {"runner": "FnApiRunner", "workers": 1}])
def test_the_page_is_the_same_wherever_the_runs_were_measured(tmp_path, report, execution):
    path = write(tmp_path, noise(3), layout="pack", file_format="array_record")
    pages = [pathlib.Path(report(path, **execution).path).read_bytes()]
    stored = report(path)
    assert stored.measured == 0
    pages.append(pathlib.Path(stored.path).read_bytes())
    shutil.rmtree(tmp_path / ".runsets/statistics")
    pages.append(pathlib.Path(report(path, workers=0).path).read_bytes())
    assert len(set(pages)) == 1


def test_damaged_statistics_are_measured_again(tmp_path, report):
    path = write(tmp_path, noise(3))
    report(path)
    first, second, _ = (tmp_path / ".runsets/statistics").iterdir()
    first.write_bytes(first.read_bytes()[:-9])
    second.write_bytes(b"")
    assert (report(path).measured, report(path).measured) == (2, 0)


def test_a_read_only_data_directory_still_gives_a_report(tmp_path, report, monkeypatch):
    path, replace = write(tmp_path / "data", noise(2)), os.replace

    def refuse(draft, path):  # Permissions would not stop root.
        if str(path).startswith(str(tmp_path / "data")):
            raise OSError(errno.EROFS, "Read-only file system")
        replace(draft, path)

    monkeypatch.setattr(os, "replace", refuse)
    assert [report(path, examples=1).measured for _ in range(2)] == [2, 2]


def test_a_moved_snapshot_gives_a_report_and_makes_no_data_directory(tmp_path, report):
    moved = shutil.move(write(tmp_path / "data", noise(2)), tmp_path / "moved")
    assert report(str(moved), data_dir=tmp_path / "absent", examples=1).runs == 2
    assert not (tmp_path / "absent").exists()


def test_a_bucket_keeps_statistics_and_takes_the_page(servers, report):
    data_dir = servers.url("gs")
    path, output = write(data_dir, noise(2)), f"{data_dir}/report.html"
    assert [report(path, output=output, examples=1).measured for _ in range(2)] == [2, 0]
    assert files.read(output).startswith(b"<!doctype html>")


def test_gc_removes_the_statistics_of_runs_that_no_snapshot_lists(project, report):
    report(project.add("a", "b").build().path)
    project.edit("b")
    latest = Snapshot(project.build().path)
    report(latest.path)
    folder = project.data_dir / ".runsets/statistics"
    runsets.gc(data_dir=project.data_dir)
    assert len(list(folder.iterdir())) == 3
    runsets.gc(data_dir=project.data_dir, keep=1)
    kept = {path.name for path in folder.iterdir()}
    assert kept == {f"{run.uuid}.json.gz" for run in latest.manifest.runs}


@pytest.mark.parametrize("measured_before", [False, True])
def test_a_damaged_run_is_flagged_and_the_rest_is_shown(tmp_path, report, measured_before):
    snapshot = Snapshot(write(tmp_path, noise(2)))
    if measured_before:
        report(snapshot.path)
    pathlib.Path(snapshot.linked_shards("r1")[0][0].data).write_bytes(b"cut")
    done = report(snapshot.path, examples=2)
    assert flagged(done) == {("r1", "unreadable", "")}
    assert pathlib.Path(done.path).read_text().count("<article") == 1


def test_damage_that_only_drawing_finds_is_one_flag_for_its_run(tmp_path, report):
    snapshot = Snapshot(write(tmp_path, {"a": [{"n": 1}, {"n": 2}]}))
    report(snapshot.path)
    shard = pathlib.Path(snapshot.linked_shards("a")[0][0].data)
    before = shard.stat()
    shard.write_bytes(bytes(before.st_size))
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    done = report(snapshot.path, examples=2)
    assert [(flag.run, flag.kind) for flag in done.flags] == [("a", "unreadable")]


def test_examples_give_up_frames_to_keep_the_page_small(tmp_path, report, monkeypatch):
    video = np.random.default_rng(0).integers(256, size=(24, 64, 64, 3), dtype=np.uint8)
    path = write(tmp_path, {"a": [{"video": video}]})
    whole = report(path, examples=1).bytes
    monkeypatch.setattr(gallery, "BYTES", whole // 4)
    assert whole // 8 < report(path, examples=1).bytes - report(path).bytes < whole // 3


def test_frames_that_must_stay_shrink_to_keep_the_page_small(tmp_path, report, monkeypatch):
    image = np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype=np.uint8)
    path = write(tmp_path, {"a": [{"image": image}]})
    bare = report(path).bytes
    assert report(path, examples=1).bytes - bare > 50_000
    monkeypatch.setattr(gallery, "BYTES", 10_000)
    assert report(path, examples=1).bytes - bare < 20_000


def test_previews_stop_at_their_limit_whatever_their_order(monkeypatch):
    monkeypatch.setattr(previews, "BYTES", 8)
    kept = previews.Previews(["r10", "r2", "r1"])
    for name in ("r10", "r2", "r1"):
        kept.add(name, "1234")
    assert list(kept.within_limit()) == ["r1", "r2"]


def test_a_run_gets_its_preview_once_it_is_among_the_first(project, report, monkeypatch):
    def measured_and_previewed(path):
        done = report(path)
        table = pathlib.Path(done.path).read_text().partition('id="run-data">')[2]
        return done.measured, list(dict(json.loads(table.partition("</script>")[0])["previews"]))

    monkeypatch.setattr(previews, "_MOST_RUNS", 1)
    path = project.add("a", "b", "c").build().path
    assert [measured_and_previewed(path) for _ in range(2)] == [(3, ["a"]), (0, ["a"])]
    project.remove("a")
    assert measured_and_previewed(project.build(yes=True).path) == (1, ["b"])


def test_a_repeat_report_reads_no_shard_that_it_has_found_sound(tmp_path, report, monkeypatch):
    path = write(tmp_path, {"a": [{"n": n} for n in range(99)]}, layout="pack")
    checked, problem = [], integrity.problem
    monkeypatch.setattr(integrity, "problem", lambda *a: checked.append(a[0]) or problem(*a))
    report(path)
    assert len(checked) == 2  # Columns do not vouch for the shard and its index.
    report(path)
    assert len(checked) == 2


def test_a_build_with_other_settings_does_not_blame_the_sources(project, report):
    path = project.add("a").build().path
    (project.source / "a/rgba_00002.png").write_bytes(b"cut")
    for options in ({"options": {"layers": "rgba"}}, {"dry_run": True}):
        with contextlib.suppress(runsets.BuildError):
            project.build(**options)
        assert report(path).flags == ()


def test_the_rows_of_ten_thousand_suspect_runs_leave_room_for_the_examples(tmp_path):
    source = notes.write(tmp_path / "notes", "a")
    built = Snapshot(runsets.build(source, kind="notes", data_dir=tmp_path, workers=0).path)
    manifest, names = built.manifest, [f"{'folder/' * 12}{i}" for i in range(10_000)]
    runs = [dataclasses.replace(manifest.runs[0], name=n, uuid=str(uuid.uuid4())) for n in names]
    shards = {split: infos * len(runs) for split, infos in manifest.shards.items()}
    left_out = {f"bad{i}": f"{i} <é> " * 500 for i in range(2000)}
    manifest = dataclasses.replace(manifest, runs=tuple(runs), shards=shards, left_out=left_out)
    survey = Survey({}, displays.GeneralDisplay())
    survey.flags = [Flag(name, "NaN", "x", name * 10) for name in names]
    text = rendering.render(Snapshot(built.path, manifest), survey, [], dict.fromkeys(names, 9), [])
    assert all(f'"{name}"' in text for name in names[::1000])
    assert len(text.encode()) + gallery.BYTES + previews.BYTES < 20 * 10**6


def test_the_command_prints_a_summary_or_json(tmp_path, capsys):
    write(tmp_path, {"a": [{"x": np.nan}], "b": [{"x": 1.0}]})
    words = ["report", "made", "--data-dir", str(tmp_path), "--output", str(tmp_path / "r.html")]
    assert main.run(words) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["runset/made:2.0.0: 2 runs, 2 read, 1 suspect", "  a  1 NaN in x"]
    assert main.run([*words, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["measured"], printed["flags"][0]["kind"]) == (0, "NaN")
    assert printed["bytes"] == (tmp_path / "r.html").stat().st_size


def test_bad_arguments_are_refused_with_the_remedy(tmp_path, report):
    path = write(tmp_path, noise(1))
    for options, message in [
        ({"examples": -1}, "expected 0 to 32"),
        ({"run": [f"r{i}" for i in range(33)]}, "expected at most 32"),
        ({"output": tmp_path}, "is a folder"),
        ({"output": f"{path}/manifest.json"}, "never changes"),
    ]:
        with pytest.raises(runsets.UsageError, match=message):
            report(path, **options)
    with pytest.raises(runsets.NotFoundError, match="Did you mean r0"):
        report(path, run="r00")
    (tmp_path / "file").touch()
    with pytest.raises(runsets.StorageError, match="Choose another --output"):
        report(path, output=tmp_path / "file/report.html")
