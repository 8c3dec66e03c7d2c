"""`--table`, with files as people save them."""

import json

import numpy as np
import pytest

from edit_samples import reasons

HEADER = "run,task,score,count,good"
ROWS = [
    'demo.hdf5/demo_0,"lift, then pour",0.5,1,true',
    "demo.hdf5/demo_1,öffnen,1.25,2,false",
    "demo.hdf5/demo_2,push,2,3,true",
]
CLEAN = "\n".join([HEADER, *ROWS, ""])
EXPECTED = [("lift, then pour", 0.5, 1, True), ("öffnen", 1.25, 2, False), ("push", 2.0, 3, True)]
GERMAN = """Run;task;score;count;good
demo.hdf5/demo_0;lift, then pour;0,5;1;TRUE
demo.hdf5/demo_1;öffnen;1,25;2;FALSE
demo.hdf5/demo_2;push;2;3;TRUE
"""
NAMES = ("task", "score", "count", "good")
JSONL = "".join(
    json.dumps({"run": f"demo.hdf5/demo_{n}", **dict(zip(NAMES, row, strict=True))}) + "\n\n"
    for n, row in enumerate(EXPECTED)
)


def table(lab, content, name="table.csv"):
    path = lab.folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "t.csv"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "t.csv"),
        (CLEAN.replace("\n", "\r"), "t.csv"),
        (GERMAN, "t.csv"),
        ("sep=;\n" + GERMAN, "t.csv"),
        (GERMAN.replace(";", "\t"), "t.tsv"),
        ("Tasks of May,,,,\n,,,,\n" + CLEAN + ",,,,\n\n", "t.csv"),
        (CLEAN.replace("\n", ",,\n"), "t.csv"),
        (CLEAN.replace(",push,", ", push ,"), "t.csv"),
        (JSONL, "t.jsonl"),
        ("\ufeff" + JSONL.replace("\n", "\r\n"), "t.JSONL"),
    ],
)
def test_a_table_gives_the_same_values_however_it_is_saved(lab, content, name):
    lab.build(table=table(lab, content, name))
    assert [tuple(example[name] for name in NAMES) for example in lab.examples()] == EXPECTED
    assert [lab.fields()[name].describe() for name in NAMES] == ["text", "float64", "int64", "bool"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), 'save it as "CSV UTF-8"'),
        (CLEAN.encode("cp1252"), 'save it as "CSV UTF-8"'),
        ("", "an empty file"),
        (HEADER, "has no rows"),
        (CLEAN.replace("run,", "episode,"), "expected a header with the column run"),
        (CLEAN.replace("count", "task"), "task more than once"),
        (CLEAN.replace('"', ""), "line 2: found 'true' in a column that has no name"),
        (CLEAN.replace('pour"', "pour"), "broken CSV"),
        (CLEAN.replace("1.25", "#N/A"), "line 3, column score: found '#N/A'"),
        (CLEAN.replace("1.25", "50%"), "line 3, column score: found '50%'"),
        (CLEAN.replace(",2,false", ',"1,234",false'), "line 3, column count: found '1,234'"),
        (GERMAN.replace(";2;FALSE", ";1.234;FALSE"), "a whole number or a fraction"),
        (CLEAN.replace("1.25", ""), "line 3: no value for score"),
        (CLEAN.replace("demo_1", "demo1"), "demo_1 (*) failed: * has no row for it. Did you mean"),
        (CLEAN + ROWS[1], "demo_1 (*) failed: * has 2 rows for it, in lines 3, 5"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(lab, content, message):
    text = lab.refusal(table=table(lab, content))
    assert "table.csv" in text
    assert [part for part in message.split("*") if part not in text] == []


def test_codes_with_leading_zeros_stay_text(lab):
    lab.build(table=table(lab, "run,code\ndemo.hdf5/demo_0,007\ndemo.hdf5,12\n"))
    assert [example["code"] for example in lab.examples()] == ["007", "12", "12"]


def test_editing_one_row_converts_one_run(lab):
    lab.build(table=table(lab, CLEAN))
    table(lab, "\n".join([HEADER, ROWS[2].replace("push", "pull"), *ROWS[:2], "later,x,1,1,true"]))
    result = lab.refresh()
    assert list(reasons(result).values()) == ["unchanged"] * 2 + ["its row in the table changed"]
    assert any("has rows for no run: later" in warning for warning in result.warnings)
    assert lab.examples()[2]["task"] == "pull"


def test_a_failing_run_does_not_keep_a_row_that_has_changed(lab):
    lab.build(table=table(lab, CLEAN), on_error="skip", cast={"count": "uint8"})
    table(lab, CLEAN.replace("push,2,3", "push,2,300"))
    lab.refresh()
    assert [example["count"] for example in lab.examples()] == [1, 2]


def test_a_column_replaces_a_field_and_repeats_in_steps(lab):
    content = "run,steps/reward,steps/note\ndemo.hdf5,1,hi\n"
    lab.build(source={"sim": lab.source}, options={"steps": True}, table=table(lab, content))
    steps = lab.examples()[1]["steps"]
    np.testing.assert_equal((steps["reward"], steps["note"]), ([1] * 5, ["hi"] * 5))
