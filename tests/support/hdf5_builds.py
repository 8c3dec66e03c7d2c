"""Building a source in this process, and reading the result with stock TFDS."""

import numpy as np
import pytest

import runsets


def build(source, data_dir, **settings):
    return runsets.build(source, name="made", data_dir=data_dir, workers=0, **settings)


def failure(source, data_dir, **settings):
    """Returns all that a build which must fail says."""
    with pytest.raises(runsets.BuildError) as caught:
        build(source, data_dir, **settings)
    result = caught.value.result
    assert result.path is None
    return "\n".join([*result.errors, *(r.reason for r in result.runs if r.status == "failed")])


def statuses(result):
    return {run.name: run.status for run in result.runs}


def warnings(result):
    return "\n".join([*result.warnings, *(text for run in result.runs for text in run.warnings)])


def load(path, split="all"):
    """Returns the examples as stock TFDS reads them, by (run, key). Steps become lists."""
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(path)
    if builder.info.file_format.value == "array_record":
        splits = builder.info.splits if split == "all" else [split]
        examples = [example for name in splits for example in builder.as_data_source(name)]
    else:
        examples = tfds.as_numpy(builder.as_dataset(split))
    found = {}
    for example in examples:
        if "steps" in example:
            example["steps"] = list(example["steps"])
        origin = example["origin"]
        key = (origin["run"].decode(), origin["key"].decode())
        assert key not in found
        found[key] = example
    return found


def at(example, path):
    for key in path.split("/"):
        example = example[key]
    return example


def assert_same(found, expected):
    """Asserts one dtype, one shape and the same bits."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()
