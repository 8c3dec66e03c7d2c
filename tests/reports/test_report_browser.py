"""The report in headless Chromium. Each test also fails on a console error or any request."""

import shutil

import numpy as np
import pytest

import notes
import robot_samples
import runsets
from report_samples import MARKUP, PANELS, built, write


def names(page):
    return page.locator("#runs td.name").all_text_contents()


def frames_shown(page):
    return page.locator(".exhibit img:visible").evaluate_all("all => all.map(img => img.src)")


@pytest.mark.parametrize("kind", PANELS)
def test_every_kind_shows_its_panels(visit, kind, tmp_path_factory):
    page = visit(built(kind, tmp_path_factory))
    titles = page.locator(".exhibit:visible figcaption b").all_text_contents()
    assert titles[: len(PANELS[kind])] == PANELS[kind]
    assert len(frames_shown(page)) == len(titles)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_slider_moves_every_layer_and_tabs_change_the_example(visit, tmp_path_factory):
    page = visit(built("kubric", tmp_path_factory), examples=2)
    slider, label = page.locator("input[type=range]:visible"), page.locator("output:visible")
    before = frames_shown(page)
    assert label.inner_text() == "frame 3"
    slider.press("Home")
    assert label.inner_text() == "frame 0"
    assert [a != b for a, b in zip(before, frames_shown(page), strict=True)] == [True] * 8
    page.locator(".play:visible").click()
    page.locator("output:visible", has_not_text="frame 0").wait_for()
    first = page.locator("h3:visible").inner_text()
    page.locator(".tabs button").last.click()
    assert {first, page.locator("h3:visible").inner_text()} == {"Run 2", "Run 3"}
    assert page.locator(".play").all_text_contents() == ["Play", "Play"]


def test_the_slider_moves_the_cursor_along_an_episodes_curves(visit, tmp_path_factory):
    page = visit(built("aloha", tmp_path_factory))
    places = []
    for key in ("Home", "End"):
        page.locator("input[type=range]").press(key)
        places.append(page.locator(".cursor").first.evaluate("line => line.style.left"))
    assert places == ["9%", "98%"]


def test_runs_are_searched_sorted_and_paged(visit, tmp_path):
    source = notes.write(tmp_path / "notes", *(f"run{i}" for i in range(45)))
    (source / "run7.note").write_text("three words here")
    (source / "broken.note").write_bytes(b"\xff")
    options = {"kind": "notes", "on_error": "skip", "workers": 0, "data_dir": tmp_path / "data"}
    page = visit(runsets.build(source, **options).path)
    assert names(page)[:4] == ["broken.note", "run0.note", "run1.note", "run2.note"]
    assert (len(names(page)), page.inner_text("#run-count")) == (20, "46 of 46")
    page.click("#more-runs")
    assert len(names(page)) == 46
    for _ in range(2):
        page.click("[data-sort=examples]")
    assert names(page)[0] == "run7.note"
    page.fill("#run-search", "RUN4 .note")
    assert names(page) == [f"run{i}.note" for i in (4, 40, 41, 42, 43, 44)]
    page.fill("#run-search", "")
    page.select_option("#run-state", "left out")
    assert names(page) == ["broken.note"]
    assert "decode" in page.inner_text("#left-out")


def test_the_all_clear_names_only_what_was_looked_for(visit, tmp_path):
    def lines(name, runs):
        page = visit(write(tmp_path, runs, name), examples=0)
        return page.locator("#suspects p").all_text_contents()

    assert lines("plain", {f"r{i}": [{"n": i}] for i in range(8)}) == [
        "No single run stands out for NaNs, far outliers or damage."
    ]
    assert lines("short", robot_samples.episodes(1, steps=7)) == [
        "No single run stands out for black frames, NaNs or damage.",
        "Frozen cameras, still arms and spikes were not looked for: that takes episodes of 8 "
        "steps. Outliers were not looked for: that takes 8 runs.",
    ]
    assert "a spike in an action" in lines("long", robot_samples.episodes(1, steps=9))[0]


def test_the_table_of_features_tells_ends_apart_and_says_what_is_converted(
    visit, tmp_path, tmp_path_factory
):
    def values(page, path):
        return page.inner_text(f"#features td:has(:text-is('{path}')) ~ .text")

    page = visit(write(tmp_path, {"a": [{"timestamp": 1.5e18}, {"timestamp": 1.501e18}]}), 0)
    assert values(page, "timestamp") == "1.5e+18 to 1.501e+18"
    page = visit(built("movi", tmp_path_factory), examples=0)
    assert values(page, "forward_flow").endswith("(in real units, not as stored)")
    assert "units" not in values(page, "video")


def test_history_features_and_charts_are_there(visit, tmp_path):
    runs = {run: [{"mass": 1.5 * i, "speed": np.arange(i, i + 5)}] for i, run in enumerate("ab")}
    page = visit(write(tmp_path, runs))
    changes = page.locator("#history td.text").all_text_contents()
    assert changes == ["1 added: b", "first snapshot"]
    assert page.locator("#features td").all_inner_texts()[:3] == [
        "mass",
        "float64",
        "0 to 1.5, mean 0.75",
    ]
    page.fill("#field-search", "spe")
    assert page.locator(".chart:visible b").all_text_contents() == ["speed"]


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_the_load_line_loads_the_snapshot_from_where_it_lies(
    visit, tmp_path, file_format, is_moved
):
    import tensorflow_datasets as tfds

    path = write(tmp_path / 'my "data"', {"a": [{"n": 7}]}, file_format=file_format)
    if is_moved:
        path = shutil.move(path, tmp_path / "moved")
    examples = eval(visit(path, examples=0).inner_text(".load"), {"tfds": tfds})
    assert [int(example["n"]) for example in examples] == [7]


def test_the_load_line_does_without_tensorflow_where_that_cannot_read(visit, servers):
    path = write(servers.url("s3"), {"a": [{"n": 7}]})
    examples = eval(visit(path, examples=0).inner_text(".load"), {"runsets": runsets})
    assert list(examples["n"]) == [7]


def test_users_text_stays_text(visit, tmp_path):
    nasty = f"</script><script>alert(2)</script><!--{MARKUP}"
    examples = [{MARKUP: np.full(9, np.nan), "text": word} for word in (MARKUP, MARKUP, "<b>")]
    about = {"description": nasty, "metadata": {nasty: nasty}}
    page = visit(write(tmp_path, {nasty: examples}, **about), examples=3)
    assert names(page) == [nasty]
    assert page.text_content(".description") == page.text_content("#suspects .name") == nasty
    assert MARKUP in page.locator(".classes span").all_text_contents()
    assert page.locator("img[src=x]").count() == 0
    assert page.locator("script").count() == 2
    page.click("#suspects .name a")
    assert page.text_content("h3:visible").startswith(f"Run {nasty}")
    page.locator(".class span", has_text="img").hover()
    assert page.text_content("#tip b") == MARKUP
