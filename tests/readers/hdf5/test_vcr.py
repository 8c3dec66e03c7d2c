"""VCR: JSONL lines joined to token features, images and detections."""

import json
import shutil

import h5py
import imagecodecs
import numpy as np
import pytest

from hdf5_builds import assert_same, build, failure, load, statuses
from hdf5_samples import vcr_detections, vcr_line, write_jsonl, write_vcr, write_vcr_features

ANSWERS = "bert_da_answer_train.h5"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vcr")
    write_vcr(folder)
    return folder


@pytest.fixture
def source(clean, tmp_path):
    """The train split alone, free to be damaged."""
    others = shutil.ignore_patterns("*val*", "*test*")
    return shutil.copytree(clean, tmp_path / "source", ignore=others)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def train_lines(count=12):
    return [vcr_line("train", index) for index in range(count)]


def listed(value):
    if hasattr(value, "to_list"):
        return value.to_list()
    if isinstance(value, bytes):
        return value.decode()
    return [listed(item) for item in value] if np.iterable(value) else int(value)


def sentence(word, objects, items):
    """Puts tokens together again as the JSONL has them."""
    parts = {}
    for text, index, item in zip(word, objects, items, strict=True):
        parts[item] = listed(text) if index < 0 else [*parts.get(item, []), index]
    return list(parts.values())


def restored_line(example, keys):
    line = {}
    for key in keys:
        if isinstance(example[key], dict):
            columns = [listed(example[key][name]) for name in ("word", "object", "item")]
            columns[0] = encoded(columns[0])
            line[key] = sentence(*columns) if key == "question" else list(map(sentence, *columns))
        else:
            line[key] = listed(example[key])
    return line


def encoded(words):
    if isinstance(words, list):
        return [encoded(word) for word in words]
    return words.encode() if isinstance(words, str) else words


def assert_nothing_is_dropped(folder, result):
    examples = load(result.path)
    for (run, key), example in examples.items():
        split = run.partition(".")[0]
        line = json.loads((folder / f"{split}.jsonl").read_text().splitlines()[int(key)])
        assert restored_line(example, line) == line
        arrays = {}
        for mode in ("answer", "rationale"):
            with h5py.File(folder / f"bert_da_{mode}_{split}.h5") as file:
                arrays |= {name: dataset[()] for name, dataset in file[key].items()}
        assert len(arrays) == (40 if split == "test" else 16)
        for name, array in arrays.items():
            assert_same(example["bert_da"][name], array)
        assert {name for name, found in example["bert_da"].items() if len(found)} == set(arrays)
        boxes = json.loads((folder / "vcr1images" / line["metadata_fn"]).read_text())["boxes"]
        assert_same(example["detections"]["boxes"], boxes)
        pixels = imagecodecs.imread(folder / "vcr1images" / line["img_fn"]).astype(int)
        assert np.abs(example["image"] - pixels).mean() < 2
    return examples


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_all_three_splits_make_one_dataset_with_nothing_dropped(clean, out, file_format):
    result = build(clean, out, options={"block": 5}, file_format=file_format)
    assert result.splits == {"train": 12, "val": 3, "test": 2}
    examples = assert_nothing_is_dropped(clean, result)
    test, train = examples["test.jsonl/0", "1"], examples["train.jsonl/10", "11"]
    assert (test["answer_label"], test["rationale_label"], test["answer_orig"]) == (-1, -1, b"")
    assert "answer_label" in listed(test["absent"])
    assert listed(train["absent"]) == []
    assert listed(train["question"]["word"])[:4] == ["Why", "do", "person", "person"]
    segms = train["detections"]["segms"]
    assert (listed(segms["polygon_object"]), listed(segms["polygon_size"])) == (
        [0, 0, 2],
        [3, 4, 1],
    )
    expected = [p for each in vcr_detections(0, 0)["segms"] for polygon in each for p in polygon]
    assert segms["points"].tolist() == expected


def test_the_sample_needs_no_settings(samples, out):
    result = build(samples / "hdf5/vcr", out)
    assert result.splits == {"train": 12, "val": 3, "test": 2}
    assert_nothing_is_dropped(samples / "hdf5/vcr", result)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("too_few_groups", "found no group for 9 of the 12 lines of train.jsonl: lines 4-12"),
        ("empty_groups", "found an empty group for"),
        ("truncated", "the file is truncated: found 519,196 bytes, expected 1,038,392"),
        ("zero_tail", "found a damaged group for"),
    ],
)
def test_the_broken_samples_are_named(samples, tmp_path, out, name, fault):
    source = shutil.copytree(samples / "hdf5/vcr", tmp_path / "vcr", copy_function=shutil.copyfile)
    shutil.copyfile(samples / f"hdf5/vcr_broken/{name}.h5", source / ANSWERS)
    assert f"{ANSWERS}: {fault}" in failure(source, out)


def test_missing_groups_name_the_file_and_the_lines_before_any_conversion(source, out):
    write_vcr_features(source / ANSWERS, train_lines(9), "answer")
    with h5py.File(source / ANSWERS, "a") as file:
        del file["4"]
    message = failure(source, out, options={"block": 2})
    assert (
        f"{ANSWERS}: found no group for 4 of the 12 lines of train.jsonl: lines 5, 10-12" in message
    )
    assert "At line 5, there is no group 4" in message
    assert not list(out.rglob("*.tfrecord*"))


def test_groups_without_a_line_are_named(source, out):
    write_jsonl(source / "train.jsonl", train_lines(10))
    fault = "found 12 groups for the 10 lines of train.jsonl; no line belongs to 10, 11"
    assert f"{ANSWERS}: {fault}" in failure(source, out)


def test_empty_and_half_filled_groups_are_named(source, out):
    with h5py.File(source / ANSWERS, "a") as file:
        del file["7/ctx_answer3"]
        for index in range(8, 12):
            file[str(index)].clear()
    message = failure(source, out)
    assert f"{ANSWERS}: found an empty group for 4 of the 12 lines" in message
    assert "train.jsonl: lines 9-12" in message
    assert "At line 8, the group lacks ctx_answer3" in message


def test_a_truncated_file_is_named(source, out):
    data = (source / ANSWERS).read_bytes()
    (source / ANSWERS).write_bytes(data[:9000])
    fault = f"the file is truncated: found 9,000 bytes, expected {len(data):,}"
    assert f"{ANSWERS}: {fault}" in failure(source, out)


def test_a_file_whose_second_half_is_zeros_names_the_lines(source, out):
    data = (source / ANSWERS).read_bytes()
    (source / ANSWERS).write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    message = failure(source, out)
    assert f"{ANSWERS}: found a damaged group for" in message
    assert "-12. At line" in message


def test_a_file_whose_writer_never_closed_it_is_named(source, out):
    with h5py.File(source / "open.tmp", "w") as file:
        file["0/ctx_answer0"] = np.zeros((8, 8), np.float16)
        shutil.copyfile(source / "open.tmp", source / ANSWERS)
    fault = "the file is damaged, or its writer ended without closing it"
    assert f"{ANSWERS}: {fault}" in failure(source, out)


def test_reordered_lines_are_caught_by_their_lengths(source, out):
    lines = train_lines()
    lines[2], lines[9] = lines[9], lines[2]
    write_jsonl(source / "train.jsonl", lines)
    message = failure(source, out)
    assert f"{ANSWERS}: found other lengths than the sentences for 2 of the 12 lines" in message
    assert "lines 3, 10. At line 3, ctx_answer0 has 9 rows for 11 tokens" in message


@pytest.mark.parametrize(
    ("stand_in", "fault"),
    [
        (np.zeros((10, 8), np.float32), "ctx_answer0 is float32[10, 8], expected float16[10, 8]"),
        (np.zeros((10, 4), np.float16), "ctx_answer0 is float16[10, 4], expected float16[10, 8]"),
        (h5py.ExternalLink("other.h5", "/x"), "found an external link to other.h5"),
    ],
)
def test_an_odd_array_is_neither_cast_nor_followed(source, out, stand_in, fault):
    with h5py.File(source / ANSWERS, "a") as file:
        del file["3/ctx_answer0"]
        file["3/ctx_answer0"] = stand_in
    assert f"At line 4, {fault}" in failure(source, out)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: (text + "\n").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", "\r\n \r\n").encode("utf-16"),
        lambda text: text.replace('"answer_label": 1', '"answer_label": 1.0').encode(),
    ],
    ids=["byte-order mark", "Windows", "blank line", "no last line end", "UTF-16 and gaps", "1.0"],
)
def test_how_the_jsonl_was_saved_changes_nothing(source, tmp_path, save):
    def made(name):
        result = build(source, tmp_path / name, options={"block": 5})
        shards = sorted((tmp_path / name).glob("runset/*/*/*.tfrecord-*-of-00003"))
        assert len(shards) == 3
        return [run.uuid for run in result.runs], [shard.read_bytes() for shard in shards]

    expected = made("clean")
    path = source / "train.jsonl"
    path.write_bytes(save(path.read_bytes().decode()))
    assert made("saved") == expected


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"question": ["Who", [3]]}, "line 6: question: found [3], expected a word or a list"),
        ({"answer_label": 4}, "line 6: answer_label: found 4, expected 0 to 3"),
        ({"answer_label": "1"}, "line 6: answer_label: found '1', expected a whole number"),
        ({"answer_choices": [["a"]]}, "line 6: answer_choices: found 1 sentences, expected 4"),
        ({"answer_sources": [0.5]}, "line 6: answer_sources: found [0.5], expected whole numbers"),
        ({"objects": [1, 2, 3]}, "line 6: objects: found [1, 2, 3], expected names"),
        ({"img_fn": "../train.jsonl"}, "line 6. At line 6, there is no ../train.jsonl in it"),
        ({"objects": ["a"] * 4}, "found 3 boxes, expected one for each of the 4 objects"),
    ],
)
def test_a_bad_line_is_named(source, out, change, fault):
    lines = train_lines()
    lines[5] |= change
    write_jsonl(source / "train.jsonl", lines)
    assert fault in failure(source, out)


def test_a_cut_line_is_named(source, out):
    path = source / "train.jsonl"
    path.write_bytes(path.read_bytes()[:-30])
    assert "train.jsonl, line 12: found broken JSON" in failure(source, out)


def test_a_split_that_lacks_lines_or_features_is_not_passed_over(source, out):
    shutil.copyfile(source / "train.jsonl", source / "val.jsonl")
    shutil.copyfile(source / ANSWERS, source / "bert_da_answer_test.h5")
    message = failure(source, out)
    assert "val.jsonl: found no HDF5 file of features beside it" in message
    assert "test.jsonl: no such file beside bert_da_answer_test.h5" in message


def test_images_must_be_whole_unless_they_are_dropped(source, out):
    image = source / "vcr1images/film/train.clip@1.jpg"
    image.write_bytes(image.read_bytes()[:-20])
    assert "vcr1images/film/train.clip@1.jpg: the JPEG is cut off" in failure(source, out)
    shutil.rmtree(source / "vcr1images")
    assert "vcr1images: found no file for 12 of the 12 lines" in failure(source, out)
    assert build(source, out, options={"drop": "image,detections"}).splits == {"train": 12}


def test_unknown_keys_grey_images_and_ending_only_features_are_kept(source, out):
    lines = [line | {"votes": {"yes": 3}} for line in train_lines()]
    write_jsonl(source / "train.jsonl", lines)
    write_vcr_features(source / "endingonly_answer_train.h5", lines, "answer", context=False)
    grey = imagecodecs.jpeg8_encode(np.full((12, 16), 90, np.uint8))
    (source / "vcr1images" / lines[0]["img_fn"]).write_bytes(grey)
    detections = json.dumps(vcr_detections(12, 16) | {"model": "x"})
    (source / "vcr1images" / lines[0]["metadata_fn"]).write_text(detections)
    example = load(build(source, out, file_format="array_record").path)["train.jsonl/0", "0"]
    assert json.loads(example["extra"]) == {"votes": {"yes": 3}}
    assert json.loads(example["detections"]["extra"]) == {"model": "x"}
    assert sorted(example["endingonly"]) == [f"answer_answer{c}" for c in range(4)]
    assert_same(example["image"], np.full((12, 16, 3), 90, np.uint8))


def test_a_change_converts_only_its_block(source, out):
    build(source, out, options={"block": 3})
    with h5py.File(source / ANSWERS, "a") as file:
        file["4/ctx_answer0"][1, 1] = 9
    detections = json.dumps(vcr_detections(12, 16) | {"model": "x"})
    (source / "vcr1images/film/train.clip@3.json").write_text(detections)
    assert list(statuses(build(source, out)).values()) == ["reused", "built", "reused", "built"]
