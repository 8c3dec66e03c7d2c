"""Edits work on every built-in kind, and leave the other fields as they were."""

import numpy as np
import pytest

import kind_suites
import runsets
from runsets import schema
from runsets.features.rewriting import without_encodings
from runsets.testing import ReaderContract
from view_checks import assert_same

SUITES = [
    each
    for name, each in vars(kind_suites).items()
    if name.startswith("Test") and issubclass(each, ReaderContract)
]


def value(example, field):
    for key in field.keys:
        example = example[key]
    return example


def unchanged(example):
    return example


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.__name__)
@pytest.mark.parametrize("mapped", [False, True], ids=["plain", "mapped"])
def test_only_the_named_fields_change(lab, suite, mapped):
    source = lab.folder / "runs"
    source.mkdir()
    suite().write_source(source, 2)
    settings = {"source": source, "kind": suite.kind, "options": dict(suite.options)}
    lab.build(**settings, name="plain")
    before = {p: f for p, f in lab.fields("plain").items() if not p.startswith("origin/")}
    number = next(p for p, f in before.items() if isinstance(f.leaf, schema.Tensor))
    moved = next(p for p in reversed(before) if p != number)
    edits = {"rename": {moved: f"{moved}_2"}, "set": {"note": "x"}, "cast": {number: "float64"}}
    lab.build(**settings, **edits, map=unchanged if mapped else None)
    after = lab.fields()
    assert after[number].leaf.dtype == "float64"
    for old, new in zip(lab.examples("plain"), lab.examples(), strict=True):
        assert new["note"] == "x"
        for path, field in before.items():
            edited = after[f"{moved}_2" if path == moved else path]
            np.testing.assert_equal(value(new, edited), value(old, field))
            assert edited.shape == field.shape
            assert path == number or edited.leaf.dtype == field.leaf.dtype


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.__name__)
def test_a_function_that_changes_nothing_gives_the_same_dataset(lab, suite):
    source = lab.folder / "runs"
    source.mkdir()
    suite().write_source(source, 2)
    settings = {"source": source, "kind": suite.kind, "options": dict(suite.options)}
    lab.build(**settings, name="plain")
    lab.build(**settings, name="mapped", map=unchanged)
    runsets.derive(lab.view("plain"), unchanged, name="derived", workers=0, progress=False)
    for name in ("mapped", "derived"):
        found, expected = (without_encodings(lab.view(each).features) for each in (name, "plain"))
        assert not schema.differences(found, expected)
        for old, new in zip(lab.examples("plain"), lab.examples(name), strict=True):
            assert_same(new | {"origin": ""}, old | {"origin": ""})
