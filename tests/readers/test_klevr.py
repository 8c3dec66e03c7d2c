"""The `klevr` kind, and the unpickler that admits only plain containers and arrays."""

import collections
import json
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import kubric_samples as k
from runsets.errors import DataError
from runsets.readers import unpickling

SEEDS = [("0012", 0), ("1234e56", 2)]
quick = settings(max_examples=200, deadline=None, derandomize=True, database=None)


def frame(seed, *, upper=False, size=4):
    random = np.random.default_rng(seed)
    return {
        "RGBA" if upper else "rgba": random.integers(256, size=(size, 5, 4), dtype="uint8"),
        "segmentation": random.integers(2**32, size=(size, 5, 1), dtype="uint32"),
        "flow": random.random((size, 5, 3 if upper else 4), "float32"),
        "depth": random.random((size, 5, 1), "float32"),
        "UV" if upper else "uv": random.random((size, 5, 3), "float32"),
    }


def write(run, frames, start=1):
    run.mkdir(exist_ok=True)
    for number, content in enumerate(frames, start):
        (run / f"frame_{number:04}.pkl").write_bytes(pickle.dumps(content))
    return run


def check_frames(source, runs):
    examples, _ = k.convert(source, stock=True)
    expected = [(run, n, x) for run, frames in runs.items() for n, x in enumerate(frames, 1)]
    for example, (run, number, content) in zip(examples, expected, strict=True):
        assert (example["origin"]["run"].decode(), example["frame"]) == (run, number)
        assert example.keys() == {*map(str.lower, content), "frame", "origin"}
        for key, array in content.items():
            k.same(example[key.lower()], array)


@pytest.mark.parametrize("upper", [False, True])
def test_runs_with_the_same_file_names_each_keep_their_frames(tmp_path, upper):
    runs = {name: [frame(seed + n, upper=upper) for n in (0, 1)] for name, seed in SEEDS}
    for name, frames in runs.items():
        write(tmp_path / name, frames)
    check_frames(tmp_path, runs)


@pytest.mark.parametrize("spelling", ["lower_case_keys", "upper_case_keys"])
def test_real_frames_equal_what_pickle_reads(samples, spelling):
    source = samples / "klevr" / spelling
    runs = {
        run.name: [pickle.loads(path.read_bytes()) for path in sorted(run.iterdir())]
        for run in sorted(source.iterdir())
    }
    check_frames(source, runs)


def test_metadata_comes_with_every_frame_as_json(tmp_path):
    animation = collections.defaultdict(dict, position={1: (0.0, np.float32(0.5), 2.0)})
    objects = [{"asset_id": "Cube", "color": np.array([0.1, 1.0]), "animation": animation}]
    (write(tmp_path, [frame(0), frame(1)]) / "metadata.pkl").write_bytes(pickle.dumps(objects))
    expected = [
        {"asset_id": "Cube", "color": [0.1, 1], "animation": {"position": {"1": [0, 0.5, 2]}}}
    ]
    assert [json.loads(x["metadata"]) for x in k.convert(tmp_path)[0]] == [expected] * 2


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_bad_runs_are_named_and_nothing_in_them_runs(tmp_path):
    trap = tmp_path / "made_by_the_pickle"
    write(tmp_path / "good", [frame(0)])
    write(tmp_path / "code", [{"rgba": Call(os.mkdir, (str(trap),))}])
    write(tmp_path / "objects", [{"rgba": np.array([None])}])
    write(tmp_path / "list", [[1]])
    write(tmp_path / "no_arrays", [{}])
    write(tmp_path / "resized", [frame(0), frame(1, size=3)])
    write(write(tmp_path / "gap", [frame(0)]), [frame(1)], start=3)
    (write(tmp_path / "empty", [frame(0)]) / "frame_0002.pkl").write_bytes(b"")
    (write(tmp_path / "cut", []) / "frame_0001.pkl").write_bytes(pickle.dumps(frame(0))[:-40])
    expected = {
        "code": f"frame_0001.pkl: found {os.name}.mkdir, expected only plain containers",
        "objects": r"rgba: found \[None\], expected an array of numbers",
        "list": "expected a dict of arrays",
        "no_arrays": "expected a dict of arrays",
        "resized": r"frame_0002.pkl differs .*depth: found float32\[3,5,1\], expected float32\[4,",
        "gap": "frame_0002.pkl: missing",
        "empty": "frame_0002.pkl: found an empty file",
        "cut": "frame_0001.pkl: the pickle is cut off",
    }
    found = k.failures(tmp_path)
    assert found.keys() == expected.keys()
    for name, message in expected.items():
        assert k.matches(message, found[name]), found[name]
    assert not trap.exists()


def comparable(value):
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.name, value.shape, value.astype(value.dtype.name).tobytes()
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    return list(map(comparable, value)) if isinstance(value, list | tuple) else value


keys = st.none() | st.booleans() | st.integers() | st.text() | st.binary()
dtypes = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes()
numbers = arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0))
leaves = keys | st.floats(allow_nan=False) | st.sets(keys) | numbers | numbers.map(np.transpose)
values = st.recursive(
    leaves | st.integers(0, 9).map(np.int16),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(keys | st.tuples(keys), inner).map(collections.OrderedDict)
    ),
    max_leaves=6,
)


@quick
@given(values, st.integers(0, pickle.HIGHEST_PROTOCOL))
def test_plain_values_come_back_in_every_protocol(value, protocol):
    assert comparable(unpickling.load(pickle.dumps(value, protocol), "x")) == comparable(value)


def load_within_bounds(data):
    tracemalloc.start()
    try:
        return unpickling.load(data, "x.pkl")
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**24


@quick
@given(
    st.integers(0, 5), st.lists(st.tuples(st.integers(0, 999), st.binary(max_size=4)), max_size=3)
)
def test_a_damaged_pickle_gives_a_data_error_or_plain_values(protocol, edits):
    data = bytearray(pickle.dumps({"a": np.arange(3), "b": [{1}, np.float32(2), "c"]}, protocol))
    for at, replacement in edits:
        data[at % len(data) : at % len(data) + 1] = replacement
    try:
        value = load_within_bounds(bytes(data))
    except DataError as error:
        assert edits
        assert str(error).startswith("x.pkl: ")
    else:
        assert b"runsets" not in pickle.dumps(value)


def declared(shape, dtype, data):
    function, arguments, _ = np.empty(0).__reduce__()
    return pickle.dumps(Call(function, arguments, (1, shape, np.dtype(dtype), False, data)))


def doubled(levels, wrap):
    value = wrap([])
    for _ in range(levels):
        value = wrap([value, value])
    return pickle.dumps(value, 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (declared((2**20, 2**20), "float32", b"1234"), "found 4 bytes .* expected 4398046511104"),
        (declared((-1,), "uint8", b"1"), "impossible shape"),
        (declared((1,), object, b"12345678"), "corrupt"),
        (pickle.dumps(np.zeros(1, [("a", object)])), "dtype record"),
        (pickle.dumps(Call(np.ndarray, ((2**40,),))), "a call of numpy.ndarray"),
        (pickle.dumps(Call(bytes, (2**40,))), "corrupt"),
        (pickle.dumps(collections.defaultdict(print)), "builtins.print"),
        (pickle.dumps(dict), "class or function builtins.dict"),
        (b"\x80\x04\x8e" + (2**50).to_bytes(8, "little") + b".", "cut off"),
        (b"\x80\x02\x82\x01.", "opcode EXT1"),
        (b"\x80\x02]q\x00h\x00a.", "levels of nesting"),
        (b"\x80\x02})" + b"\x85" * 20_000 + b"Ns.", "corrupt"),
        (doubled(60, list), "expands to"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_absurd_pickles_are_refused_before_memory_is_spent(data, message):
    with pytest.raises(DataError, match=message):
        load_within_bounds(data)
