"""Promises that hold where two features meet."""

import pytest

import notes
import runsets


@runsets.register_reader
class Chapters(runsets.Reader):
    """A file holds a run on each line."""

    kind = "chapters"
    detected = False

    def find(self, folder):
        return [folder.run(name) for name in folder.files]

    def divide(self, run):
        lines = run.read().decode().splitlines()
        return [run.piece(f"{i}", detail=(i, line)) for i, line in enumerate(lines)]

    def fingerprint(self, run):
        return {"line": repr(run.detail)}

    def read(self, run):
        return runsets.Contents([(0, {"line": run.detail[1]})])


@runsets.register_reader
class Unlisted(Chapters):
    kind = "unlisted"

    def divide(self, run):
        return [run.piece("0", detail={1, 2})]


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


def build(source=None, *, name="d", **settings):
    if source:
        settings.setdefault("kind", "notes")
    return runsets.build(source, name=name, workers=0, progress=False, **settings)


def derive(function, **settings):
    view = runsets.open("d")
    return runsets.derive(view, function, name="e", workers=0, progress=False, **settings)


def splits(name="d"):
    return {run["name"]: run["split"] for run in runsets.info(name).runs}


def letters(example):
    if example["word"] == "bad":
        raise ValueError("a bad word")
    return {"letters": list(example["word"].encode())}


def test_a_run_inside_a_file_has_one_uuid_in_its_own_builder_and_the_master(tmp_path, data_dir):
    from runsets.builders import single_run
    from runsets.pipeline.recipe import Recipe

    (book := tmp_path / "book").write_text("one\ntwo")
    uuids = {run.name: run.uuid for run in build(book, kind="chapters").runs}
    alone = single_run.find(Recipe(Chapters(), "tfrecord"), str(book), str(data_dir), part="1")
    assert alone.identity.uuid == uuids["book/1"]


def test_a_detail_that_is_not_json_fails_its_run(tmp_path):
    (book := tmp_path / "book").write_text("one")
    with pytest.raises(runsets.BuildError, match=r"Run book .* not JSON serializable"):
        build(book, kind="unlisted")


def test_a_run_can_be_excluded_while_its_file_cannot_be_read(tmp_path):
    (book := tmp_path / "book").write_text("one\ntwo")
    (sequel := tmp_path / "sequel").write_text("three")
    build([book, sequel], kind="chapters", on_error="skip")
    book.write_bytes(b"\xff")
    build(exclude="book/1")
    assert list(splits()) == ["book/0", "sequel/0"]


def test_a_namesake_in_another_source_does_not_bring_an_excluded_run_back(tmp_path):
    a, b = notes.write(tmp_path / "a", "1", "bad"), notes.write(tmp_path / "b", "2")
    build([a, b], exclude="bad.note")
    notes.write(b, "bad")
    build()
    assert list(splits()) == ["1.note", "2.note"]


def test_reset_keeps_the_labels_of_the_sources_that_it_keeps(tmp_path):
    folder = notes.write(tmp_path / "a", "1")
    build({"x": folder})
    assert not build(reset=True, kind="notes").published
    build(folder, reset=True, yes=True)
    assert list(splits()) == ["1.note"]


def test_a_written_run_does_not_stop_an_empty_split_from_being_filled(tmp_path):
    runsets.write("d", [{"word": "first"}], run="written")
    assert list(build(notes.write(tmp_path / "a", "1", "2")).splits) == ["train", "test"]


@pytest.mark.parametrize(
    "change",
    [
        lambda: runsets.annotate("d", description="Notes."),
        lambda: runsets.write("d", [{"word": "extra"}], run="written"),
    ],
)
def test_writing_after_rm_does_not_apply_the_removed_snapshots_settings(tmp_path, change):
    build(notes.write(tmp_path / "a", "1", "2", "3"))
    before = splits()
    build(split="all_else", exclude="1.note", yes=True)
    runsets.rm("d:2.0.0")
    assert change().dataset == "runset/d:3.0.0"
    assert before.items() <= splits().items()
    assert runsets.info("d").settings["exclude"] == ()


def test_writing_after_rm_keeps_settings_that_were_given_since(tmp_path):
    build(notes.write(tmp_path / "a", "1"))
    runsets.annotate("d", description="Wrong.")
    runsets.rm("d:2.0.0")
    runsets.annotate("d", description="")
    assert not build(exclude="later.note").published
    runsets.write("d", [{"word": "extra"}])
    assert runsets.info("d").settings["exclude"] == ("later.note",)


@pytest.mark.parametrize("other", ["xy", "much_longer"])
@pytest.mark.parametrize("first", ["ab", "abc"])
def test_a_derived_run_that_now_fails_keeps_its_last_good_result(tmp_path, first, other):
    folder = tmp_path / "a"
    folder.mkdir()
    (folder / "1.note").write_text(first)
    (folder / "2.note").write_text("cd")
    build(folder, split="train")
    derive(letters, on_error="skip")
    (folder / "1.note").write_text("bad")
    (folder / "2.note").write_text(other)
    build(assign="test=1.note", yes=True)
    for _ in range(2):
        failed = derive(letters, yes=True).runs[0]
        assert (failed.status, failed.split) == ("failed", "test")
        assert "a bad word" in failed.reason
        words = [bytes(each["letters"].tolist()).decode() for each in runsets.open("e")]
        assert words == [other, first]


def test_rearranging_a_derived_dataset_keeps_the_record_of_what_was_left_out(tmp_path):
    folder = notes.write(tmp_path / "a", "1", "2")
    (folder / "1.note").write_text("bad")
    build(folder)
    derive(letters, on_error="skip")
    assert build(name="e", layout="pack").published
    assert [run["name"] for run in runsets.info("e").left_out] == ["1.note"]
