"""In headless Chromium: where runs and suspects lead, and what is said of their health."""

import os
import pathlib
import shlex
import shutil

import numpy as np
import pytest

import hdf5_samples
import kubric_samples
import notes
import runsets
from report_samples import write
from runsets import schema
from runsets.cli import main
from runsets.reports.page import gallery
from runsets.store.snapshot import Snapshot


def click_run(page, name):
    page.fill("#run-search", name)
    page.locator("#runs tr.run .uuid").first.click()


def heading_in_view(page):
    heading = page.locator("h3:visible")
    assert 0 < heading.bounding_box()["y"] < page.viewport_size["height"]
    return heading.text_content()


def suspects(page):
    names, texts = (
        page.locator(f"#suspects .{each}").all_inner_texts() for each in ("name", "text")
    )
    return dict(zip(names, texts, strict=True))


def marked_as_faulty(page):
    return page.locator(".exhibit:visible :is(figure.faulty b, dt.faulty)").all_text_contents()


def test_a_row_leads_to_its_pictures_or_to_a_command_that_draws_them(
    visit, project, tmp_path, monkeypatch
):
    names = ["-it's $(odd)", "-two words"]
    page = visit(project.add(*names).build().path)
    drawn = page.get_attribute(".tabs button", "title")
    (other,) = set(names) - {drawn}
    hints = {drawn: "drawn above ↑", other: "how to see it ↓"}
    assert page.locator("#runs .leads").all_text_contents() == [hints[name] for name in names]
    click_run(page, drawn)
    assert heading_in_view(page) == f"Run {drawn}"
    click_run(page, other)
    page.wait_for_function("() => document.querySelector('.way img').naturalWidth > 4 * 64")
    monkeypatch.chdir(tmp_path)
    for line in page.locator(".way code").all_text_contents():
        assert main.run(shlex.split(line)[1:]) == 0
    assert (tmp_path / "example.png").exists()
    page.reload()
    assert page.locator("h3").all_text_contents() == [f"Run {other}"]


def test_named_runs_share_the_examples_and_each_gets_one(visit, tmp_path):
    path = write(tmp_path, {name: [{"n": n} for n in range(3)] for name in "abc"})
    page = visit(path, examples=3, run=["c", "a"])
    expected = ["Run c, example 0", "Run a, example 0", "Run c, example 1"]
    assert page.locator("h3").all_text_contents() == expected
    assert visit(path, examples=0, run=["c", "a"]).locator("h3").all_text_contents() == expected[:2]
    assert page.inner_text("#run-count") == "3 of 3"


def test_every_drawn_suspect_is_marked_and_one_not_drawn_leads_to_its_command(visit, tmp_path):
    runs = {f"r{i}": [{"x": np.nan if i else 1.0}] for i in range(18)}
    page = visit(write(tmp_path, runs), examples=3)
    read = "all => all.map(tab => [tab.title, tab.querySelector('.badge')?.textContent ?? null])"
    tabs = dict(page.locator(".tabs button").evaluate_all(read))
    assert len(tabs) > 12
    assert tabs == {name: None if name == "r0" else "NaN" for name in tabs}
    absent = min(suspects(page).keys() - tabs.keys())
    page.click(f"#suspects [data-run={absent}]")
    assert page.locator(".way code").first.inner_text().endswith(f"--run {absent}")


def test_a_suspect_leads_to_its_example_with_the_faulty_field_drawn(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "_MOST_FRAMES", 1)

    def example(seed):
        rng = np.random.default_rng(seed)
        curves = {f"curve{i}": rng.normal(size=12) for i in range(7)}
        cameras = {f"cam{i:02}": np.full((4, 8, 8, 3), 99, np.uint8) for i in range(13)}
        return curves | cameras | {"depth": np.ones((9, 8, 8, 1)), "mass": rng.random()}

    runs = {f"r{i}": [example(2 * i), example(2 * i + 1)] for i in range(8)}
    runs["r1"][1]["curve6"][3] = np.inf
    runs["r1"][1]["cam12"][2] = 0
    runs["r1"][1]["depth"][7, 0, 0] = np.nan
    runs["r2"].append(example(99) | {"mass": 1e6})
    page = visit(write(tmp_path, runs), run="r1")
    page.click("#suspects [data-run=r2]")
    assert (heading_in_view(page), marked_as_faulty(page)) == ("Run r2, example 2", ["mass"])
    page.click("#suspects [data-run=r1]")
    assert heading_in_view(page) == "Run r1, example 1"
    assert marked_as_faulty(page) == ["cam12", "depth", "curve6"]
    assert page.inner_text("output:visible") == "frame 2"
    assert page.get_attribute(".exhibit:visible", "data-frames").split() == ["2", "7"]


def test_a_faulty_field_is_shown_where_the_kind_draws_no_arrays(visit, project):
    project.add("a")
    with kubric_samples.editing(project.source / "a") as document:
        document["instances"][0]["mass"] = float("nan")
        document["instances"][0]["velocities"][2][0] = float("nan")
    page = visit(project.build().path)
    assert set(marked_as_faulty(page)) == {"instances/mass", "instances/velocities"}


def test_an_odd_length_and_a_lack_of_objects_are_shown(visit, tmp_path):
    features = {"objects": schema.Sequence({"size": schema.Tensor((), "float64")})}
    lengths = {f"r{i}": 3 + i % 2 for i in range(8)} | {"long": 900, "none": 0}
    runs = {name: [{"objects": {"size": np.ones(n)}}] for name, n in lengths.items()}
    page = visit(write(tmp_path, runs, features=features))
    for name, text in {"long": "900 rows", "none": "0 rows"}.items():
        page.click(f"#suspects [data-run={name}]")
        assert page.inner_text(".exhibit:visible dt.faulty + dd") == text


@pytest.mark.parametrize("on_error", ["fail", "skip"])
def test_a_published_run_is_suspect_while_its_source_fails(visit, tmp_path, on_error):
    source = notes.write(tmp_path / "notes", "a", "b")
    options = {"kind": "notes", "on_error": on_error, "workers": 0, "data_dir": tmp_path / "data"}
    path = runsets.build(source, **options).path
    good = (source / "a.note").read_bytes()
    (source / "a.note").write_bytes(b"\xff")
    if on_error == "fail":
        with pytest.raises(runsets.BuildError):
            runsets.build(source, **options)
    else:
        assert runsets.build(source, **options).path == path
    page = visit(path)
    assert list(suspects(page)) == ["a.note"]
    assert "source failed" in suspects(page)["a.note"]
    assert "decode" in page.inner_text("#runs tbody")
    (source / "a.note").write_bytes(good)
    assert suspects(visit(runsets.build(source, **options).path)) == {}


def test_the_runs_of_a_file_that_now_fails_are_all_suspect(visit, tmp_path):
    hdf5_samples.write_robomimic(tmp_path / "in/lift.hdf5", lengths=(3, 4))
    options = {"workers": 0, "data_dir": tmp_path / "data"}
    path = runsets.build(tmp_path / "in", **options).path
    (tmp_path / "in/lift.hdf5").write_bytes(b"cut")
    with pytest.raises(runsets.BuildError):
        runsets.build(tmp_path / "in", **options)
    assert list(suspects(visit(path, examples=0))) == ["lift.hdf5/demo_0", "lift.hdf5/demo_1"]


@pytest.mark.parametrize("layout", ["link", "pack"])
def test_a_repeat_report_finds_every_run_that_verify_does(visit, tmp_path, layout):
    runs = {f"r{i}": [{"x": np.full(500, float(i))}] for i in range(5)}
    snapshot = Snapshot(write(tmp_path, runs, layout=layout))
    assert suspects(visit(snapshot.path)) == {}
    shards = [pathlib.Path(paths.data) for paths, _ in snapshot.all_shards()]
    data = bytearray(shards[0].read_bytes())
    data[100] ^= 1
    shards[0].write_bytes(data)
    if layout == "link":
        os.truncate(shards[1], 50)
        shards[2].unlink()
    damaged = list(runsets.verify(snapshot.path, workers=0).damaged_runs)
    assert len(damaged) == (3 if layout == "link" else 1)
    for _ in range(2):
        page = visit(snapshot.path)
        assert list(suspects(page)) == damaged
    page.click(f"#suspects [data-run={damaged[0]}]")
    assert page.inner_text(".way code") == f"runsets verify {snapshot.path} --repair"


def test_history_names_the_runs_and_leads_to_them(visit, tmp_path):
    source = notes.write(tmp_path / "notes", "a", "b", "c")
    options = {"kind": "notes", "workers": 0, "data_dir": tmp_path / "data", "yes": True}
    runsets.build(source, split="train=1", **options)
    notes.write(source, *(f"new{i}" for i in range(7)))
    (source / "a.note").write_text("other words")
    shutil.move(source / "c.note", tmp_path)
    page = visit(runsets.build(source, assign={"test": "b.note"}, **options).path, examples=0)
    page.click("#history summary")
    added, *others = page.locator("#history td.text > div").all_inner_texts()
    assert added.startswith("7 added: new0.note, new1.note")
    assert added.endswith("new6.note")
    assert others == ["1 changed: a.note", "1 moved to test: b.note", "1 removed: c.note"]
    page.click("#history [data-run='a.note']")
    assert page.locator(".way code").first.inner_text().endswith("--run a.note")


def test_long_names_stay_apart_and_are_never_cut(visit, tmp_path):
    stem = "square_proficient_human_demonstrations_low_dim_v141_with_two_cameras"
    hdf5_samples.write_robomimic(tmp_path / f"in/{stem}.hdf5", lengths=(3, 4))
    page = visit(runsets.build(tmp_path / "in", workers=0, data_dir=tmp_path / "data").path, 2)
    assert sorted(page.locator(".tabs b").all_inner_texts()) == ["…/demo_0", "…/demo_1"]
    assert page.locator("#runs .name").all_inner_texts() == [f"{stem}.hdf5/demo_{i}" for i in "01"]
    names = page.locator(":is(.tabs b, h3, .name, .name > *, figcaption b):visible")
    assert not names.evaluate_all("all => all.some(it => it.scrollWidth > it.clientWidth)")
