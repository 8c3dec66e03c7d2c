"""`view.batch`, and all that shares its path, against plain Python on a list."""

import pickle
import random

import numpy as np
import pytest

import runsets
from runsets import schema
from runsets.codecs import example_writing
from runsets.codecs.example_block import ExampleBlock
from runsets.views.projection import Projection, Projector
from view_checks import STORES, assert_same, write_numbers

FEATURES = {
    "n": schema.Tensor((), "int64"),
    "flag": schema.Tensor((), "bool"),
    "label": schema.Label(num_classes=300),
    "x": schema.Tensor((2, 40), "float32"),
    "half": schema.Tensor((3,), "float16"),
    "wide": schema.Tensor((3,), "int64"),
    "exact": schema.Tensor((2,), "float64"),
    "zipped": schema.Tensor((None, 2), "uint16", "zlib"),
    "text": schema.Text(),
    "picture": schema.Image((4, 5, 3)),
    "deep": {
        "tokens": schema.Tensor((None,), "int32"),
        "points": schema.Sequence(schema.Tensor((3,), "float32")),
        "words": schema.Sequence(schema.Text()),
    },
}


def example_of(n, rng):
    def some():
        return rng.integers(4)

    return {
        "n": np.int64(n),
        "flag": np.bool_(n % 3),
        "label": np.int64(rng.integers(-1, 300)),
        "x": rng.random((2, 40), "float32"),
        "half": rng.random(3).astype("float16"),
        "wide": rng.integers(-(2**63), 2**63 - 1, 3) >> rng.integers(64, size=3),
        "exact": rng.random(2),
        "zipped": rng.integers(2**16, size=(some(), 2), dtype="uint16"),
        "text": b"\xff" if n % 17 == 5 else "é" * int(rng.choice([0, 1, 70, 200])),
        "picture": rng.integers(256, size=(4, 5, 3), dtype="uint8"),
        "deep": {
            "tokens": rng.integers(-5, 999, 20 * some(), dtype="int32"),
            "points": rng.random((some(), 3), "float32"),
            "words": np.array(["a"] * some(), object),
        },
    }


@pytest.fixture(scope="module", params=STORES, ids=str)
def stored(tmp_path_factory, request):
    """A view, and the examples that were written, in its order."""
    data_dir, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    examples = [example_of(n, rng) for n in range(260)]
    for run, part in enumerate([examples[:1], examples[1:180], examples[180:]]):
        options = {"features": FEATURES, "split": "train", **request.param}
        runsets.write("a", part, run=f"r{run}", data_dir=data_dir, **options)
    view = runsets.open("a", data_dir=data_dir).select(*FEATURES)
    return view, [examples[view["n", i]] for i in range(len(view))]


def some_indices(rng, length):
    start = rng.randrange(length)
    scattered = rng.choices(range(-length, length), k=rng.choice([1, 3, 40, 150]))
    return rng.choice([scattered, list(range(start, min(start + 90, length)))])


@pytest.mark.parametrize("seed", range(12))
def test_a_batch_is_the_collated_list(stored, seed):
    (view, examples), rng = stored, random.Random(seed)
    if seed % 3 == 0:
        view, examples = runsets.concat([view[::-2], view[:9]]), examples[::-2] + examples[:9]
    names = sorted(rng.sample(list(FEATURES), rng.randint(1, len(FEATURES))))
    view, indices = view.select(*names), some_indices(rng, len(view))
    chosen = [{name: examples[i][name] for name in names} for i in indices]
    assert_same(list(view[indices]), chosen)
    assert_same(list(view.__getitems__(indices)), chosen)
    expected = runsets.collate(chosen, features=view.features, pad=1, numpy=True)
    assert_same(view.batch(indices, pad=1), expected)
    assert_same(view.collate(view.__getitems__(indices), pad=1, numpy=True), expected)


def test_columns_and_parts_of_fields_are_those_of_the_list(stored):
    view, examples = stored
    x = np.stack([example["x"] for example in examples])
    assert_same(np.asarray(view["x"][30:200]), x[30:200])
    assert_same(view["x", :, 1, ::-3].batch(slice(None))["value"], x[:, 1, ::-3])
    assert_same(list(view["deep/points", :, 1:]), [e["deep"]["points"][1:] for e in examples])
    assert view.batch(x[:, 0, 0] > 0.5)["x"].flags.writeable


def test_a_join_of_datasets_is_batched_in_its_own_order(tmp_path):
    views = [write_numbers(tmp_path, name, (40, 9), start) for name, start in [("a", 0), ("b", 50)]]
    mixed = runsets.mix(views, seed=1)
    one_by_one = [mixed[i] for i in range(len(mixed))]
    assert_same(mixed.batch(range(len(mixed))), mixed.collate(one_by_one, numpy=True))


def test_small_records_are_not_decoded_one_by_one(stored, monkeypatch):
    view, _ = stored
    monkeypatch.delattr(Projector, "read")
    plain = view.select("deep/tokens", "deep/points", *(FEATURES.keys() - {"deep"}))
    assert len(plain.batch(range(260))["n"]) == 260


def test_records_may_order_and_repeat_their_keys_as_they_like():
    def record(*pairs):
        return b"".join(example_writing.serialize({key: np.array([n])}) for key, n in pairs)

    projector = Projector(dict.fromkeys("ab", schema.Tensor((), "int64")), Projection())
    usual = record(("a", 1), ("b", 2))
    for other in (record(("b", 4), ("a", 3)), record(("a", 9), ("b", 4), ("a", 3))):
        ends = np.cumsum([len(usual), len(other)])
        block = ExampleBlock(usual + other, np.array([0, len(usual)]), ends)
        assert projector.read_block(block).examples() == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_a_batch_notices_damage_in_any_record(tmp_path, file_format):
    rows = [{"x": np.full(4, n, "float32"), "y": "z" * (n % 3)} for n in range(50)]
    runsets.write("a", rows, data_dir=tmp_path, file_format=file_format)
    (shard,) = tmp_path.glob("runset/a/1.0.0/*-of-*")
    sound, view = shard.read_bytes(), runsets.open("a", data_dir=tmp_path).select("x")
    shard.chmod(0o644)
    places = [sound.index(rows[n]["x"].tobytes()) for n in (1, 20, 49)]
    for flipped in [*([place] for place in places), places[:2]]:
        damaged = bytearray(sound)
        for place in flipped:
            damaged[place] ^= 1
        shard.write_bytes(damaged)
        with pytest.raises(runsets.DataError, match="is damaged near byte"):
            view.batch(range(50))
    shard.write_bytes(sound[: places[1]])
    with pytest.raises(runsets.DataError, match="is damaged near byte"):
        view.batch(range(50))


def test_what_a_loader_hands_to_collate_works_as_a_list(stored):
    view = stored[0].select("n")
    handed = view.__getitems__(range(20))
    handed.sort(key=lambda example: -example["n"])
    handed[0]["n"] = np.int64(-1)
    expected = [-1, *sorted(np.asarray(view["n"][:20]), reverse=True)[1:]]
    assert view.collate(handed, numpy=True)["n"].tolist() == expected
    assert pickle.loads(pickle.dumps(handed[:5])) == list(handed)[:5]


def test_padding_to_fixed_sizes_gives_every_batch_one_shape(stored):
    view, examples = stored
    batch = view.batch([3, 4], pad_to={"deep": 64, "deep/points": 5})
    assert batch["deep"]["tokens"].shape == batch["_mask"]["deep/tokens"].shape == (2, 64)
    assert batch["deep"]["points"].shape == (2, 5, 3)
    real = batch["deep"]["tokens"][batch["_mask"]["deep/tokens"]]
    assert_same(real, np.concatenate([example["deep"]["tokens"] for example in examples[3:5]]))
    ragged = [{"boxes": [np.ones((2, 4)), np.ones((1, 4))]}]
    assert runsets.collate(ragged, pad_to={"boxes": (3, 6)}, numpy=True)["boxes"].shape[1:3] == (
        3,
        6,
    )


@pytest.mark.parametrize(
    ("indices", "options", "error", "message"),
    [
        ([], {}, runsets.UsageError, "at least one example"),
        (3, {}, IndexError, r"expected a list such as \[3\]"),
        ([260], {}, IndexError, "260 is out of range"),
        (range(99), {"pad_to": 50}, runsets.UsageError, "deep/tokens: .* 60 .* at most 50"),
        ([0], {"pad_to": {"deep/token": 9}}, runsets.UsageError, "Did you mean deep/tokens"),
        ([0], {"pad_to": 2.5}, runsets.UsageError, "expected whole numbers"),
    ],
)
def test_a_bad_batch_is_refused(stored, indices, options, error, message):
    with pytest.raises(error, match=message):
        stored[0].batch(indices, **options)
