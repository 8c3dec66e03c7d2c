"""Damaged input gives the package's own error or the right value. scripts/fuzz goes further."""

import contextlib
import io
import pathlib
import subprocess
import sys

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from projects import ROOT
from runsets.codecs import example_parsing, example_writing
from runsets.errors import DataError, NewerFormatError
from runsets.fs import documents
from runsets.shards import array_records, tfrecord
from runsets.shards.shard import ShardPaths
from runsets.shards.shard_reader import ShardReader
from runsets.shards.shard_writer import ShardWriter
from runsets.store import layout
from runsets.store.dataset import State
from runsets.store.manifest import Manifest, Settings
from runsets.store.receipts import Receipt

quick = hypothesis.settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
FEATURES = st.dictionaries(
    st.text(max_size=5),
    st.lists(st.binary(max_size=200), max_size=4)
    | st.lists(st.integers(-(2**63), 2**63 - 1), max_size=40).map(lambda v: np.array(v, np.int64))
    | st.lists(st.floats(width=32, allow_nan=False), max_size=9).map(np.float32),
    max_size=4,
)


@st.composite
def damaged(draw, data):
    """Some of the bytes replaced, dropped or added."""
    start = draw(st.integers(0, len(data)))
    end = draw(st.sampled_from([start, start + 1, start + 1, start + 8, len(data)]))
    return data[:start] + draw(st.binary(max_size=8)) + data[end:]


def parsed(record):
    return {
        key: list(example_parsing.values(record, span))
        for key, span in example_parsing.scan(record).items()
    }


def parsed_by_protobuf(record):
    from tensorflow_datasets.proto import tf_example_pb2

    features = tf_example_pb2.Example.FromString(record).features.feature.items()
    return {k: list(getattr(f, f.WhichOneof("kind") or "bytes_list").value) for k, f in features}


@quick
@given(st.lists(st.binary(max_size=30), max_size=4), st.data())
def test_tfrecord_framing_gives_only_records_that_were_written(records, data):
    framed = b"".join(r.join(tfrecord.frame(len(r), tfrecord.crc32c(r))) for r in records)
    assert list(tfrecord.read_records(io.BytesIO(framed), "x")) == records
    with contextlib.suppress(DataError):
        for i, record in enumerate(
            tfrecord.read_records(io.BytesIO(data.draw(damaged(framed))), "x")
        ):
            assert record == records[i]


@quick
@given(FEATURES, st.data())
def test_protobuf_framing_agrees_with_protobuf_or_refuses(features, data):
    from google.protobuf.message import DecodeError

    record = example_writing.serialize(features)
    assert parsed(record) == parsed_by_protobuf(record) == {k: list(v) for k, v in features.items()}
    broken = data.draw(damaged(record))
    with contextlib.suppress(DataError, DecodeError):
        ours = parsed(broken)
        for key, values in parsed_by_protobuf(broken).items():
            np.testing.assert_array_equal(ours[key], values)


@quick
@pytest.mark.parametrize("file_format", layout.FILE_FORMATS)
@given(sizes=st.lists(st.integers(0, 70_000), min_size=1, max_size=3), data=st.data())
def test_a_damaged_index_or_shard_never_gives_another_record(tmp_path, file_format, sizes, data):
    records = [example_writing.serialize({"x": [bytes([i]) * n] * 2}) for i, n in enumerate(sizes)]
    paths = ShardPaths("shard", "index", file_format).inside(str(tmp_path))
    with ShardWriter(paths.data, paths.index, file_format=file_format) as writer:
        for record in records:
            writer.write(record)
        writer.finish()
    assert list(ShardReader(paths).records()) == records
    if file_format == "array_record":
        assert list(array_records.read_records(paths.data, len(records))) == records
    path = pathlib.Path(data.draw(st.sampled_from([paths.index, paths.data])))
    path.write_bytes(data.draw(damaged(path.read_bytes())))
    for i, size in enumerate(sizes):
        with contextlib.suppress(DataError, NewerFormatError):
            (record,) = ShardReader(paths).lazy_records([i])
            assert record.read({"x": [1]}) == {"x": [bytes([i]) * size]}
        with contextlib.suppress(DataError, NewerFormatError):
            assert list(ShardReader(paths).records([i])) == [records[i]]


@quick
@pytest.mark.parametrize(
    ("cls", "name"), [(Manifest, "manifest.json"), (Receipt, "run.json"), (State, ".state.json")]
)
@given(data=st.data())
def test_a_damaged_document_is_refused_or_says_the_same(tmp_path, cls, name, data):
    sound = min((ROOT / "tests/data/format_1").rglob(name))
    (path := tmp_path / name).write_bytes(data.draw(damaged(sound.read_bytes())))
    with contextlib.suppress(DataError, NewerFormatError):
        assert documents.read(cls, str(path), version=1) == documents.read(
            cls, str(sound), version=1
        )


@quick
@given(st.text(st.characters(exclude_categories=["Cs"]) | st.just("\udcff")), st.floats(0, 1))
def test_any_text_and_ratio_survives_being_stored(tmp_path, text, ratio):
    state = State(Settings(exclude=(text,), split={"a": ratio}, metadata={text: [text, 2**70]}))
    (path := tmp_path / "state").write_bytes(documents.to_bytes(state, version=1))
    assert documents.read(State, str(path), version=1) == state


@pytest.mark.skipif(sys.platform != "linux", reason="its caps need Linux")
def test_a_short_run_of_the_fuzz_script_finds_nothing(tmp_path):
    command = [sys.executable, ROOT / "scripts/fuzz/fuzz.py", "--cases=150", "--failures", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(done.stdout.splitlines()) >= 20
