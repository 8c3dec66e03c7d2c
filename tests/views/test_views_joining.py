"""Concatenating and mixing views."""

import collections
import pickle
import random

import numpy as np
import pytest

import runsets
from runsets import schema
from view_checks import assert_same, numbers, write_numbers


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    packed = write_numbers(folder, "b", start=100, layout="pack", file_format="array_record")
    linked = write_numbers(folder, "a")
    return [linked, packed, runsets.open("b", split="test+train[25%:]", data_dir=folder)]


def random_step(rng, view, items, pool):
    """Returns a view and a plain list after the same random operation."""
    size, choice = len(items), rng.randrange(6)
    if choice == 0:
        start, stop = (rng.choice([None, rng.randint(-size - 2, size + 2)]) for _ in range(2))
        cut = slice(start, stop, rng.choice([None, 1, 2, 3, -1, -2]))
        return view[cut], items[cut]
    if choice == 1:
        picks = [rng.randrange(-size, size) for _ in range(rng.randrange(30) if size else 0)]
        return view[picks], [items[i] for i in picks]
    if choice == 2:
        mask = [rng.random() < 0.8 for _ in items]
        return view[mask], [n for n, keep in zip(items, mask, strict=True) if keep]
    if choice == 3:
        by = rng.randint(2, 5)
        return view.filter(lambda e: e["n"] % by, fields=["n"]), [n for n in items if n % by]
    if choice == 4:
        return pickle.loads(pickle.dumps(view)), items
    pairs = [(view, items), *rng.choices(pool, k=rng.randrange(3))]
    rng.shuffle(pairs)
    return runsets.concat(v for v, _ in pairs), [n for _, each in pairs for n in each]


@pytest.mark.parametrize("seed", range(25))
def test_chains_of_operations_match_a_plain_list(roots, seed):
    rng, pool = random.Random(seed), [(view, numbers(view)) for view in roots]
    view, items = rng.choice(pool)
    for _ in range(12):
        view, items = random_step(rng, view, items, pool)
        pool.append((view, items))
        assert (len(view), numbers(view)) == (len(items), items)
        assert numbers(view.root[view.indices]) == items
        for i in rng.sample(range(len(items)), min(2, len(items))):
            assert (view[i]["n"], view.origin(i).run) == (items[i], view["origin/run", i])


def test_views_of_one_root_keep_their_indices(roots):
    joined = runsets.concat([roots[0][5:7], roots[0][:0], roots[0][[6, 1]]])
    assert joined.indices.tolist() == [5, 6, 6, 1]


def test_joining_in_a_loop_does_not_nest(roots):
    joined = roots[0][:1]
    for _ in range(1100):
        joined = runsets.concat([joined, roots[1][:1]])
    assert joined[0]["n"] == roots[0][0]["n"] and len(repr(joined)) < 400


def test_different_cuts_of_one_field_can_be_joined(roots):
    halves = runsets.concat([roots[0]["deep/x", :2, :1], roots[1]["deep/x", :1, 1:]])
    expected = [roots[0][0], roots[0][1], roots[1][0]]
    assert_same(list(halves), [example["deep"]["x"][:1] for example in expected])


BASE = {"x": np.zeros((2, 3), "float32"), "in": {"y": 1}}


@pytest.mark.parametrize(
    ("other", "lines"),
    [
        (
            BASE | {"x": np.zeros((2, 4), "float32")},
            ["x: found float32[2,4], expected float32[2,3]"],
        ),
        (BASE | {"x": np.zeros(6, "float32")}, ["x: found float32[6], expected float32[2,3]"]),
        (BASE | {"x": np.zeros((2, 3))}, ["x: found float64[2,3], expected float32[2,3]"]),
        ({"z": BASE["x"], "in": {"y": 1}}, ["x: found nothing", "z: found float32[2,3]"]),
        (BASE | {"in": {"w": 1}}, ["in/w: found int64, expected nothing", "in/y: found nothing"]),
    ],
)
def test_differing_features_are_refused_field_by_field(tmp_path, other, lines):
    views = [
        runsets.open(runsets.write(name, [example], data_dir=tmp_path).path)
        for name, example in (("a", BASE), ("b", other))
    ]
    for join in (runsets.concat, runsets.mix):
        with pytest.raises(runsets.DataError, match=r"View 1 \(runset/b:1.0.0\)") as error:
            join(views)
        assert all(line in str(error.value) for line in lines)
        assert str(error.value).count("found") == len(lines)


def test_encodings_may_differ_but_label_names_may_not(tmp_path):
    def written(name, encoding, names):
        features = {"x": schema.Tensor((2,), "int32", encoding), "y": schema.Label(names)}
        examples = [{"x": [1, 2], "y": 0}]
        return runsets.open(
            runsets.write(name, examples, features=features, data_dir=tmp_path).path
        )

    a, b, c = written("a", "none", "pq"), written("b", "zlib", "pq"), written("c", "none", "qp")
    assert np.asarray(runsets.concat([a, b])["x"]).tolist() == [[1, 2], [1, 2]]
    with pytest.raises(runsets.DataError, match="y: found label"):
        runsets.concat([a, c])


def test_a_mix_has_exact_shares_and_repeats_evenly(roots):
    mixed = runsets.mix([roots[0], roots[1], roots[1][:0]], [3, 1, 0], length=80, seed=5)
    counts = collections.Counter(numbers(mixed))
    assert sorted(counts[n] for n in range(25)) == [2] * 15 + [3] * 10
    assert sorted(counts[n] for n in range(100, 125)) == [0] * 5 + [1] * 20
    assert [mixed[i]["n"] for i in range(80)] == numbers(mixed)


def test_a_mix_depends_on_its_seed_alone(roots):
    first, second = (numbers(runsets.mix(roots[:2], seed=seed, length=8)) for seed in (0, 1))
    assert first == [7, 116, 0, 115, 11, 110, 123, 17]
    assert set(first) != set(second)


@pytest.mark.parametrize(
    "options",
    [{"weights": w} for w in ([1], [0, 0], [1, -1], [1, float("nan")], "ab")] + [{"length": -1}],
)
def test_bad_weights_and_lengths_are_refused(roots, options):
    with pytest.raises(runsets.UsageError, match=next(iter(options))):
        runsets.mix(roots[:2], **options)


def test_nothing_is_drawn_from_nothing(roots):
    with pytest.raises(runsets.UsageError, match="View 1 is empty"):
        runsets.mix([roots[0], roots[0][:0]])
    with pytest.raises(runsets.UsageError, match="one or more views"):
        runsets.concat([])
