"""The dataset card, in Markdown and in Croissant."""

import hashlib
import json
import pathlib
import re
import socket

import pytest
from markdown_it import MarkdownIt

import notes
import runsets
from report_samples import MARKUP, PANELS, built, write
from runsets import schema
from runsets.cli import main

ABOUT = {"license": "CC-BY-4.0", "citation": "@misc{made, title={Made}}", "url": "gs://b/made"}


@pytest.fixture
def validate(monkeypatch):
    import mlcroissant

    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("went online"))
    return lambda document: mlcroissant.Dataset(json.loads(json.dumps(document)))


def as_html(card):
    return MarkdownIt("commonmark").enable("table").render(card.markdown)


@pytest.mark.parametrize("kind", PANELS)
def test_mlcroissant_accepts_every_kind_without_a_warning(kind, tmp_path_factory, validate, caplog):
    path = built(kind, tmp_path_factory)
    caplog.clear()
    metadata = validate(runsets.card(path, **ABOUT).croissant).metadata
    assert (metadata.ctx.issues.warnings, caplog.messages) == (set(), [])
    (records,) = (each for each in metadata.record_sets if each.id == "records")
    columns = [field.source.extract.column for field in records.fields[1:]]
    assert columns == list(runsets.info(path).features)


def test_the_validator_does_refuse_a_broken_document(tmp_path_factory, validate):
    import mlcroissant

    document = runsets.card(built("notes", tmp_path_factory)).croissant
    del document["distribution"][1]
    with pytest.raises(mlcroissant.ValidationError):
        validate(document)


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_croissant_describes_the_files_that_are_there(tmp_path, validate, file_format):
    runs = {"a": [{"split": 1}, {"split": 2}], "test": [{"split": 3}]}
    folder = pathlib.Path(write(tmp_path, runs, file_format=file_format))
    document = runsets.card(folder).croissant
    manifest, shards = document["distribution"]
    data = (folder / manifest["contentUrl"]).read_bytes()
    assert manifest["sha256"] == hashlib.sha256(data).hexdigest()
    pattern = document["recordSet"][1]["field"][0]["source"]["transform"]["regex"]
    names = [path.name for path in sorted(folder.glob(shards["includes"]))]
    assert [re.match(pattern, name)[1] for name in names] == ["test", "train"]
    rows = validate(document).records("splits")
    assert sorted(row["splits/examples"] for row in rows) == [1, 2]


def test_croissant_gives_types_and_shapes(tmp_path_factory):
    fields = runsets.card(built("kubric", tmp_path_factory)).croissant["recordSet"][1]["field"]
    forms = {field["@id"]: (field["dataType"], field.get("arrayShape")) for field in fields}
    assert forms["records/video"] == ("sc:ImageObject", "6")
    assert forms["records/forward_flow"] == ("cr:UInt16", "6,64,64,2")
    assert forms["records/instances/positions"] == ("cr:Float32", "-1,6,3")
    assert forms["records/origin/run"] == ("sc:Text", None)


def test_the_card_tells_the_snapshots_facts_and_no_local_path(project, monkeypatch):
    project.add("a", "b").build()
    project.add("c", "bad")
    (project.source / "bad/depth_00001.tiff").unlink()
    project.build(on_error="skip", kind="movi_a", yes=True)
    card = runsets.card("scenes", data_dir=project.data_dir)
    assert "`runset/scenes:2.0.0` holds 3 examples from 3 runs" in card.markdown
    assert "| `instances/shape_label` | `label[?]` | cube, cylinder, sphere |" in card.markdown
    assert re.search(r"\| 2\.0\.0 \| .* \| 3 \| 3 \| 1 added, 2 changed \|", card.markdown)
    assert re.search(r"1 run could not be converted.*: bad\.", card.markdown)
    assert str(project.source.parent) not in card.markdown + json.dumps(card.croissant)
    monkeypatch.setenv("TFDS_DATA_DIR", str(project.data_dir))
    names = {}
    exec(re.findall(r"```python\n(.*?)```", card.markdown, re.DOTALL)[1], names)
    assert names["example"]["video"].shape == (6, 64, 64, 3)


def test_the_card_names_a_users_kind_without_its_folder(tmp_path):
    (tmp_path / "mine.py").write_text("import notes\nclass Mine(notes.Notes): kind = 'mine'\n")
    source = notes.write(tmp_path / "source", "a")
    done = runsets.build(source, kind=f"{tmp_path}/mine.py", data_dir=tmp_path / "data", workers=0)
    assert "| kind | `mine.py` |" in runsets.card(done.path).markdown


def test_licence_and_citation_come_from_the_metadata_unless_given(tmp_path):
    path = write(tmp_path, {"a": [{"x": 1}]}, description="Some *cubes*.", metadata=ABOUT)
    card = runsets.card(path, license="MIT")
    assert (card.croissant["license"], card.croissant["citeAs"]) == ("MIT", ABOUT["citation"])
    assert card.croissant["distribution"][0]["contentUrl"] == "gs://b/made/manifest.json"
    assert "<p>Some <em>cubes</em>.</p>" in as_html(card)
    assert ("Licence: MIT" in card.markdown, "CC-BY" in card.markdown) == (True, False)


def test_users_text_stays_text(tmp_path, validate):
    name = f"a|`b {MARKUP}"
    features = {name: schema.Label([MARKUP, "x|*y*"])}
    about = {"description": MARKUP, "metadata": {"note": f"```\n{MARKUP}"}}
    path = write(tmp_path, {"a": [{name: 0}]}, features=features, **about)
    card = runsets.card(path, license=MARKUP, citation=f"```\n{MARKUP}")
    assert "<img" not in as_html(card)
    assert "<td><code>a|`b &lt;img" in as_html(card)
    assert "x|*y*</td>" in as_html(card)
    assert validate(card.croissant).metadata.license == [MARKUP]


def test_the_command_prints_or_writes_either_form(tmp_path, capsys):
    card = runsets.card(write(tmp_path, {"a": [{"x": 1}]}))

    def run(*words):
        status = main.run(["card", "made", "--data-dir", str(tmp_path), *map(str, words)])
        return status, capsys.readouterr().out

    assert run() == (0, card.markdown)
    assert json.loads(run("--croissant")[1]) == card.croissant
    assert json.loads(run("--json")[1])["markdown"] == card.markdown
    statuses = [run("--output", tmp_path / name)[0] for name in ("c.md", "c.jsonld", "c.txt")]
    assert statuses == [0, 0, 2]
    assert run("--croissant", "--output", tmp_path / "c.md")[0] == 2
    assert (tmp_path / "c.md").read_text() == card.markdown
    assert json.loads((tmp_path / "c.jsonld").read_text()) == card.croissant
