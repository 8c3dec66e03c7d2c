"""The zarr metadata and chunk decoders give the right value or a DataError, in bounded memory."""

import json
import struct
import tracemalloc

import numcodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import l5kit_samples as made
from runsets.errors import DataError
from runsets.readers.l5kit import arrays, metadata

ROWS = made.scene()["agents"]
GOOD = made.zarray(ROWS, 64)
CODECS = [made.BLOSC, {"id": "zlib"}, {"id": "gzip"}, {"id": "zstd"}, None]
quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
words = st.sampled_from(["<f8", "|O", "<U16", "<U999999", "<f1", "|V8", "a", "id", "blosc"])
values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2**70) | st.floats() | words | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=2),
    max_leaves=6,
)
fields = st.tuples(
    st.sampled_from("abcd"),
    st.sampled_from(["<f2", ">f8", "|u1", "<u8", "|b1", "<U3", "|S5"]),
    st.lists(st.integers(1, 4), max_size=3).map(tuple),
)


def parse(**changes):
    return metadata.parse(json.dumps(GOOD | changes).encode(), "agents/.zarray")


def bounded(call):
    """Returns the call's value, or None for a DataError that names the file."""
    tracemalloc.start()
    try:
        return call()
    except DataError as error:
        assert str(error).startswith("agents/")
        return None
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**23


@quick
@given(st.lists(fields, min_size=1, unique_by=lambda field: field[0]), st.integers(0, 2**62))
def test_any_plain_row_type_is_read_as_declared(declared, rows):
    layout = parse(dtype=np.dtype(declared).descr, shape=[rows])
    assert layout == metadata.Layout(rows, 64, np.dtype(declared), "blosc")


@quick
@given(st.sampled_from(sorted(GOOD)), values)
def test_any_value_under_any_key_is_refused_or_kept(key, value):
    if layout := bounded(lambda: parse(**{key: value})):
        meta = GOOD | {key: value}
        assert ([layout.rows], [layout.chunk_rows]) == (meta["shape"], meta["chunks"])
        assert layout.dtype.names == tuple(field[0] for field in meta["dtype"])


@quick
@given(words, words | values, st.lists(st.integers(-1, 2**64), max_size=70) | values)
def test_any_field_is_refused_or_holds_no_objects(name, kind, shape):
    if layout := bounded(lambda: parse(dtype=[[name, kind, shape]])):
        assert layout.dtype == np.dtype([(name, kind, tuple(shape))])
        assert not layout.dtype.hasobject


@quick
@given(st.integers(0, 500), st.integers(0, 500), st.binary(max_size=3))
def test_damaged_text_is_refused_or_read_as_it_stands(start, length, inserted):
    text = json.dumps(GOOD).encode()
    text = text[:start] + inserted + text[start + length :]
    if layout := bounded(lambda: metadata.parse(text, "agents/.zarray")):
        assert [layout.rows] == json.loads(text)["shape"]


@quick
@given(st.sampled_from(CODECS), st.data())
def test_a_damaged_chunk_is_refused_or_has_the_declared_size(codec, data):
    layout, chunk = parse(compressor=codec), made.chunk(ROWS, 64, codec)
    assert arrays.decode(chunk, layout, "agents/0")[: len(ROWS)].tobytes() == ROWS.tobytes()
    at = data.draw(st.integers(0, 24) | st.integers(0, len(chunk) - 1))
    assert bounded(lambda: arrays.decode(chunk[:at], layout, "agents/0")) is None
    changed = chunk[:at] + bytes([data.draw(st.integers(0, 255))]) + chunk[at + 1 :]
    rows = bounded(lambda: arrays.decode(changed, layout, "agents/0"))
    assert rows is None or len(rows) == 64


@pytest.mark.parametrize("codec", CODECS[:-1], ids=lambda codec: codec["id"])
def test_a_chunk_that_unpacks_to_too_much_is_not_unpacked(codec):
    chunk = bytes(numcodecs.get_codec(codec).encode(np.zeros(2**24, np.uint8)))
    layout = parse(compressor=codec)
    assert bounded(lambda: arrays.decode(chunk, layout, "agents/0")) is None


def test_a_blosc_header_is_checked_before_it_is_trusted():
    chunk = bytearray(made.chunk(ROWS, 64))
    struct.pack_into("<I", chunk, 4, 2**31 - 100)
    with pytest.raises(DataError, match="holds 2,147,483,548 bytes of rows, expected 7,424"):
        arrays.decode(bytes(chunk), parse(), "agents/0")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"compressor": {"id": "pickle"}}, "compressor: found {'id': 'pickle'}, expected null or"),
        ({"filters": [{"id": "pickle"}]}, r"filters: found \[{'id': 'pickle'}\], expected none"),
        ({"dtype": [["a", "|O"]]}, r"dtype: found \['a', '\|O'\]"),
        ({"dtype": [["a", "<f4"], ["a", "<f4"]]}, "expected distinct names"),
        ({"dtype": [["a", "<f8", [2**40, 2**40]]]}, "bytes in one row: .* the limit is"),
        ({"chunks": [2**40]}, "bytes in one chunk: .* the limit is 4,294,967,296"),
        ({"chunks": [0]}, r"chunks: found \[0\]"),
        ({"shape": [5, 2]}, r"shape: found \[5, 2\]"),
        ({"zarr_format": 3}, "zarr_format: found 3, expected 2"),
    ],
)
def test_what_is_refused_is_named(changes, message):
    with pytest.raises(DataError, match=message):
        parse(**changes)
