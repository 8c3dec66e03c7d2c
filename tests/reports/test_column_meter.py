"""A report's figures are the same from columns as from examples."""

import shutil

import numpy as np
import pytest

import runsets
from runsets import schema
from runsets.reports.displays import GeneralDisplay
from runsets.reports.statistics import cache, column_meter, meter
from runsets.store.snapshot import Snapshot
from runsets.views.columns import run_columns

FEATURES = {
    "n": schema.Tensor((), "uint64"),
    "half": schema.Tensor((), "float16"),
    "flag": schema.Tensor((), "bool"),
    "kind": schema.Label(["cube", "ball"]),
    "word": schema.Text(),
    "free": schema.Text(),
    "raw": schema.Text(),
    "objects": schema.Sequence(
        {"at": schema.Tensor((3,), "float32"), "name": schema.Text()},
    ),
    "paths": schema.Sequence(schema.Sequence(schema.Tensor((2,), "float64"))),
}


def example(n, rng):
    def spoilt(values):
        return np.where(rng.random(values.shape) < 0.01, rng.choice([np.nan, np.inf]), values)

    size = rng.integers(30) % 13
    return {
        "n": n,
        "half": np.float16(rng.normal()),
        "flag": rng.random() < 0.3,
        "kind": int(rng.integers(2)),
        "word": "abc"[n % 3],
        "free": str(n),
        "raw": b"\xff" if n == 40 else b"a",
        "objects": {"at": spoilt(rng.normal(size=(size, 3))).astype("f4"), "name": ["x"] * size},
        "paths": [spoilt(rng.normal(size=(k, 2))) for k in rng.integers(4, size=n % 4)],
    }


@pytest.mark.parametrize("layout", ["link", "pack"])
def test_columns_give_the_figures_and_flags_of_examples(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(run_columns, "BLOCK_BYTES", 9000)
    rng = np.random.default_rng(0)
    for _ in range(2):
        examples = [example(n, rng) for n in range(150)]
        result = runsets.write("t", examples, features=FEATURES, layout=layout, data_dir=tmp_path)
    runs = Snapshot(result.path).manifest.runs

    def reported():
        shutil.rmtree(tmp_path / ".runsets/statistics", ignore_errors=True)
        found = runsets.report("t", output=tmp_path / "t.html", examples=0, data_dir=tmp_path)
        return found.flags, [
            each for _, each in cache.stored(str(tmp_path), runs, GeneralDisplay())
        ]

    with monkeypatch.context() as patch:
        patch.delattr(meter.Meter, "__call__")
        flags, statistics = reported()
    monkeypatch.setattr(column_meter, "applies", lambda *_: False)
    expected_flags, expected_statistics = reported()
    assert flags == expected_flags
    assert {flag.kind for flag in flags} == {"NaN", "infinity", "no objects"}
    assert len(statistics) == 2
    for found, expected in zip(statistics, expected_statistics, strict=True):
        assert (found.words, set(found.faults)) == (expected.words, set(expected.faults))
        assert found.numbers.keys() == expected.numbers.keys()
        for name, row in expected.numbers.items():
            close = {key: pytest.approx(getattr(row, key)) for key in ("mean", "deviation")}
            assert found.numbers[name] == row._replace(**close), name


def test_a_damaged_run_is_flagged(tmp_path):
    result = runsets.write("t", [{"n": n} for n in range(99)], run="a", data_dir=tmp_path)
    runsets.write("t", [{"n": -n} for n in range(99)], run="b", data_dir=tmp_path)
    (shard,) = (tmp_path / result.path).glob("*.tfrecord*")
    shard.write_bytes(shard.read_bytes()[:-30])
    found = runsets.report(
        "t", output=tmp_path / "t.html", examples=0, data_dir=tmp_path, workers=1
    )
    assert [(flag.run, flag.kind) for flag in found.flags] == [("a", "unreadable")]


@pytest.mark.parametrize(
    "features",
    [
        {"picture": schema.Image((8, 8, 3))},
        {"tiny": schema.Tensor((8, 8, 3), "uint8")},
        {"depth": schema.Tensor((8, 8), "float32")},
        {"state": {"valid": schema.Tensor((4,), "int64")}},
    ],
)
def test_fields_that_need_whole_examples_are_measured_so(features):
    assert not column_meter.applies(features, GeneralDisplay())
