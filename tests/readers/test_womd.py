"""The womd kind: shapes come from the records, and each known failure is named at build time."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bucket_servers
import womd_samples as made
from driving_builds import Builds, statuses, texts, warnings
from runsets import schema
from runsets.codecs import example_parsing
from runsets.errors import DataError, UsageError
from runsets.readers.womd.records import Converter
from womd_samples import scenario, shard_name, write_shard

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
SMALL = scenario(agents=3, points=5, signals=2, car=1, paths=(45, 2))


@pytest.fixture
def build(tmp_path):
    return Builds(tmp_path / "data")


@pytest.fixture
def shard(tmp_path):
    return lambda *records: write_shard(tmp_path / "womd" / shard_name(0, 1), records)


def assert_holds(example, expected):
    assert example.keys() - {"origin"} == expected.keys()
    for name, values in expected.items():
        if values.dtype == object:
            assert texts(example[name]) == texts(values), name
        else:
            np.testing.assert_array_equal(example[name], values, strict=True, err_msg=name)


def assert_both_readers_give(build, expected):
    import tensorflow_datasets as tfds

    stock = tfds.as_numpy(tfds.load("runset/logs", split="training", data_dir=build.data_dir))
    for found in (build.examples(), stock):
        for example, values in zip(found, expected, strict=True):
            assert_holds(example, values)


def without(features, *prefixes):
    return {name: values for name, values in features.items() if not name.startswith(prefixes)}


def only(features, *prefixes):
    return {name: values for name, values in features.items() if name.startswith(prefixes)}


@pytest.mark.parametrize(
    "sizes",
    [
        {"agents": 128, "points": 20_000, "signals": 16},
        {"agents": 128, "points": 30_000, "signals": 16, "paths": (45, 800)},
        {"agents": 32, "steps": (4, 1, 7), "paths": (10, 300)},
        {"agents": 256, "steps": (10, 1, 0), "signals": 0},
    ],
    ids=["1.1", "1.3.1", "regenerated", "empty axes"],
)
def test_features_keep_their_names_and_true_shapes_without_a_setting(build, shard, sizes):
    records = [scenario(seed, **sizes) for seed in range(2)]
    assert len(without(records[0], "path_samples")) == 72
    records[0]["state/current/x"][:3, 0] = np.nan, np.inf, -0.0
    records[0]["state/past/timestamp_micros"][0, :2] = -(2**63), 2**63 - 1
    build(shard(*records))
    assert_both_readers_give(build, records)


def test_numbers_that_are_not_packed_and_other_types_are_read(build, shard):
    record = scenario() | {"state/type": np.arange(12)}
    build(shard(made.serialize(record, packed=False), record))
    assert_both_readers_give(build, [record, record])
    assert not warnings(build.result)


def test_unknown_features_are_kept_and_may_vary_in_length(build, shard):
    records = [
        scenario(seed)
        | {"state/past/jerk": np.ones((12, 10), np.float32), "weather": np.arange(seed)}
        | {"weather/notes": np.array([b"wet"] * (2 - seed), object)}
        for seed in range(3)
    ]
    build(shard(*records[:2], records[2] | {"weather/notes": None}))
    assert_both_readers_give(build, records)
    assert "flat lists, since their shape is unknown: weather, weather/notes" in warnings(
        build.result
    )


@quick
@given(st.sets(st.sampled_from(sorted(SMALL)), min_size=1))
def test_any_subset_of_the_features_has_its_true_shapes(names):
    record = made.serialize({name: SMALL[name] for name in sorted(names)})
    convert = Converter(record, patterns=(), max_agents=None)
    found = {name: field.shape for name, field in schema.fields(convert.features()).items()}
    assert found == {name: SMALL[name].shape for name in names}
    assert convert(record) == record


def test_a_size_that_no_feature_tells_is_reported_as_assumed(build, shard):
    record = only(scenario(), "state/future")
    assert_holds(build.examples(shard(record))[0], record)
    assert "so Waymo's are used: 80 future steps" in warnings(build.result)


def test_a_record_without_the_map_needs_no_setting(build, shard):
    record = without(scenario(), "roadgraph")
    assert_holds(build.examples(shard(record))[0], record)


@pytest.mark.parametrize(
    ("sizes", "line"),
    [
        ({"points": 75}, "roadgraph_samples/dir: found float32[75,3], expected float32[50,3]"),
        ({"agents": 32}, "found float32[32,1], expected float32[12,1]"),
    ],
)
def test_a_shard_of_another_size_is_named_with_both_sizes(build, tmp_path, sizes, line):
    for number in range(3):
        record = scenario(number, **(sizes if number == 0 else {}))
        write_shard(tmp_path / "womd" / shard_name(number, 3), [record])
    reasons = build.failures(tmp_path / "womd")
    assert list(reasons) == [shard_name(0, 3)]
    assert line in reasons[shard_name(0, 3)]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (
            [scenario(), scenario(points=75)],
            "record 1: roadgraph_samples/dir: found 225 values, expected 150 (50 map points x 3",
        ),
        (
            [scenario() | {"state/id": np.ones(32, np.float32)}],
            "record 0: state/id: found 32 values, expected 12 (12 agents",
        ),
        (
            [scenario(), scenario() | {"state/type": np.arange(12)}],
            "record 1: state/type: found int64, expected float32 as in record 0",
        ),
        (
            [scenario(), without(scenario(), "state/future")],
            "record 1: only record 0 has state/future/bbox_yaw",
        ),
        ([scenario(), scenario(paths=(2, 2))], "record 1: record 0 lacks path_samples/arc_length"),
        ([{"image": np.arange(3)}], "record 0: found the features image, expected some of Waymo's"),
        ([b""], "record 0: found no features"),
        ([b"\xff\xff"], "record 0: The record is not a valid tf.Example"),
        ([], "found an empty file"),
    ],
)
def test_a_record_that_does_not_fit_is_named(build, shard, records, message):
    (reason,) = build.failures(shard(*records)).values()
    assert message in reason and shard_name(0, 1) in reason


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-100], "record 1: cut off; found"),
        (lambda data: data[:-100] + bytes(100), "record 1: wrong checksum"),
        (gzip.compress, "found a gzip file. Decompress it first"),
    ],
)
def test_a_damaged_file_is_named(build, shard, damage, message):
    path = shard(scenario(0), scenario(1))
    path.write_bytes(damage(path.read_bytes()))
    assert message in build.failures(path)[path.name]


@quick
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 127)), min_size=1), st.booleans())
def test_integers_are_counted_as_decoding_would_count_them(numbers, cut):
    payload = b"".join(b"\x81" * more + bytes([last]) for more, last in numbers[:9]) + b"\x80" * cut
    feature = bytes([0x1A, len(payload) + 2, 0x0A, len(payload)]) + payload
    if cut or max(more for more, _ in numbers[:9]) > 9:
        with pytest.raises(DataError, match="not a valid tf"):
            example_parsing.undecoded(feature, (0, len(feature)))
    else:
        assert example_parsing.undecoded(feature, (0, len(feature))) == (
            "int64",
            len(numbers[:9]),
            feature,
        )


def test_a_scenario_file_is_recognised_and_the_right_download_named(build, tmp_path):
    path = tmp_path / "scenario/training.tfrecord-00000-of-00001"
    reason = build.failures(write_shard(path, [made.scenario_proto()]).parent)[path.name]
    assert "found a Scenario protocol buffer, expected a tf.Example" in reason
    assert "download it from uncompressed/tf_example/" in reason


@pytest.mark.parametrize("padded", [True, False])
def test_a_testing_split_is_reported_as_having_no_future(build, tmp_path, padded):
    record = without(scenario(), "state/future")
    if padded:
        record |= {
            name: np.full_like(v, -1) for name, v in only(scenario(), "state/future").items()
        }
        record["state/future/valid"][:] = 0
    path = write_shard(tmp_path / "womd" / shard_name(0, 1, "testing"), [record])
    assert_holds(build.examples(path)[0], record)
    assert build.result.splits == {"testing": 1}
    assert "No agent has a valid future step, as in Waymo's testing split" in warnings(build.result)


@pytest.mark.parametrize("spelling", ["", "*-of-00003", "training_tfexample.tfrecord@3"])
def test_shards_are_given_as_a_folder_a_glob_or_a_count(build, tmp_path, spelling):
    folder = tmp_path / "waymo@2"
    for number in range(3):
        write_shard(folder / shard_name(number, 3), [scenario(number)] * 2)
    result = build(folder / spelling)
    assert statuses(result) == {shard_name(number, 3): "built" for number in range(3)}
    assert result.splits == {"training": 6}
    assert not warnings(result)


def test_missing_shards_of_a_counted_set_fail_and_gaps_in_a_folder_warn(build, tmp_path):
    for number in (0, 2):
        write_shard(tmp_path / "womd" / shard_name(number, 4), [scenario(number)])
    reasons = build.failures(tmp_path / "womd/training_tfexample.tfrecord@4")
    assert list(reasons) == [shard_name(1, 4), shard_name(3, 4)]
    assert "lacks 2 of its 4 shards: 00001, 00003." in warnings(build(tmp_path / "womd"))


def test_waymos_splits_are_kept_also_under_a_browsers_names(build, tmp_path):
    interactive = shard_name(0, 1, "validation_interactive")
    names = [
        f"uncompressed_tf_example_training_{shard_name(0, 1)}",
        f"uncompressed_tf_example_validation_interactive_{interactive}",
        "validation/renamed.tfrecord",
    ]
    for seed, name in enumerate(names):
        write_shard(tmp_path / "womd" / name, [scenario(seed)])
    expected = {"training": 1, "validation": 1, "validation_interactive": 1}
    assert list(build(tmp_path / "womd").splits.items()) == list(expected.items())


@pytest.mark.parametrize(
    ("most", "car", "slots"),
    [(4, 8, [0, 1, 2, 8]), (4, 1, [0, 1, 2, 3]), (1, 8, [8]), (50, 8, list(range(12)))],
)
def test_capping_the_agents_always_keeps_the_recording_car(build, shard, most, car, slots):
    record = scenario(car=car) | {"state/name": np.array([b"%d" % i for i in range(12)], object)}
    build(shard(record), max_agents=most)
    expected = record | {name: values[slots] for name, values in only(record, "state/").items()}
    assert_both_readers_give(build, [expected])
    assert warnings(build.result).count("left out 3 tracks to predict") == (most == 1)


def test_capping_says_when_it_cannot_find_the_recording_car(build, shard):
    with pytest.raises(UsageError, match="max_agents: found 0, expected at least 1"):
        build(shard(scenario()), max_agents=0)
    (reason,) = build.failures(shard(without(scenario(), "state/is_sdc")), max_agents=4).values()
    assert "state/is_sdc is missing, so `max_agents` cannot find the recording car" in reason
    result = build(shard(scenario(car=-1)), max_agents=4)
    assert "No agent is marked as the recording car in 1 of the records" in warnings(result)


def test_choosing_features_joins_releases_that_differ_in_the_others(build, tmp_path):
    records = [scenario(0), scenario(1, points=75, paths=(3, 4))]
    for number, record in enumerate(records):
        write_shard(tmp_path / "womd" / shard_name(number, 2), [record])
    found = build.examples(tmp_path / "womd", features="state/past/*,state/id", max_agents=4)
    for example, record in zip(found, records, strict=True):
        kept = only(record, "state/past/", "state/id")
        assert_holds(example, {name: values[[0, 1, 2, 8]] for name, values in kept.items()})
    reason = build.failures(tmp_path / "womd", features="state/tipe")[shard_name(0, 2)]
    assert "state/tipe matches no feature. Did you mean state/type" in reason


def test_a_counted_set_is_read_from_a_bucket(build, shard, servers):
    url = f"{servers.url('gs')}/womd"
    bucket_servers.upload(shard(scenario(0), scenario(1)).parent, url)
    for seed, example in enumerate(build.examples(f"{url}/training_tfexample.tfrecord@1")):
        assert_holds(example, scenario(seed))
    assert build.result.splits == {"training": 2}
