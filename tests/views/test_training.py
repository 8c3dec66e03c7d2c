"""Views in PyTorch, Grain and tf.data, and the training loops in scripts/examples/."""

import itertools
import runpy

import numpy as np
import pytest

import runsets
from projects import DUMMY_DATA, ROOT
from runsets import schema
from view_checks import assert_same, from_tf, numbers, write_numbers


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    return write_numbers(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def scenes_path(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("data")
    return runsets.build(DUMMY_DATA, name="scenes", data_dir=data_dir, workers=0).path


def script(name):
    return runpy.run_path(str(ROOT / "scripts" / "examples" / name))["main"]


def test_collate_pads_and_marks_what_is_real():
    def box(count):
        return np.ones((count, 4), "float32")

    examples = [
        {"n": np.int8(1), "a": {"ids": np.array([7, 8]), "boxes": [box(1), box(2)]}, "t": "x"},
        {
            "n": np.int8(2),
            "a": {"ids": np.array([9]), "boxes": np.empty((0, 0, 4), "f4")},
            "t": "y",
        },
    ]
    real = np.array([[[True, False], [True, True]], [[False, False], [False, False]]])
    expected = {
        "n": np.array([1, 2], "int8"),
        "a": {
            "ids": np.array([[7, 8], [9, -1]]),
            "boxes": np.where(real[..., None], box(1), np.float32(-1)),
        },
        "t": ["x", "y"],
        "_mask": {"a/ids": np.array([[True, True], [True, False]]), "a/boxes": real},
    }
    assert_same(runsets.collate(examples, pad=-1, numpy=True), expected)


def test_a_views_collate_gives_the_same_masks_for_every_batch(counted):
    for example in counted[:4]:
        batch = counted.collate([example], numpy=True)
        assert list(batch["_mask"]) == ["deep/tokens"]
        assert batch["_mask"]["deep/tokens"].sum() == example["n"] % 4
    assert counted["n"].collate([counted["n", 0]], numpy=True)["value"].shape == (1,)


def test_collate_changes_no_value_to_make_it_fit():
    with pytest.raises(runsets.UsageError, match="pad for x: found -1"):
        runsets.collate([{"x": np.ones(n, "uint8")} for n in (1, 2)], pad=-1)
    with pytest.raises(runsets.DataError, match="x: the examples differ in rank or dtype"):
        runsets.collate([{"x": np.ones(1, dtype)} for dtype in ("uint8", "float32")])


def test_collate_gives_dtypes_that_pytorch_can_compute_with():
    highest = {"uint8": 2**8 - 2, "uint16": 2**16 - 1, "uint32": 2**32 - 1, "uint64": 2**62}
    batch = runsets.collate([{dtype: np.array([n], dtype) for dtype, n in highest.items()}])
    assert {dtype: (tensor + 1).max().item() - 1 for dtype, tensor in batch.items()} == highest
    assert runsets.collate([np.uint64(2**64 - 1)])["value"].item() == 2**64 - 1


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader_with_workers_gives_every_example(scenes_path, method):
    import torch

    scenes = runsets.open(scenes_path)
    expected = list(scenes)  # Starts the decoding threads, which a fork does not inherit.
    loader = torch.utils.data.DataLoader(
        scenes,
        batch_size=3,
        num_workers=2,
        multiprocessing_context=method,
        collate_fn=scenes.collate,
        timeout=300,
    )
    found = [(batch, i) for batch in loader for i in range(len(batch["video"]))]
    for (batch, i), example in zip(found, expected, strict=True):
        assert batch["origin"]["run"][i] == example["origin"]["run"]
        assert_same(batch["normal"][i].numpy(), example["normal"].astype("int32"))
        boxes = batch["instances"]["bboxes"][i][batch["_mask"]["instances/bboxes"][i]]
        assert_same(boxes.numpy(), np.concatenate(example["instances"]["bboxes"]))


def test_the_default_collate_takes_fields_of_fixed_shape(counted):
    import torch

    (batch,) = torch.utils.data.DataLoader(counted.select("n", "text"), batch_size=25)
    assert batch["n"].tolist() == numbers(counted) == numbers(counted[torch.arange(25)])


def grain_batches(view, workers=0):
    import grain

    sampler = grain.samplers.IndexSampler(len(view), shuffle=True, num_epochs=1, seed=3)
    return iter(grain.DataLoader(data_source=view, sampler=sampler, worker_count=workers))


@pytest.mark.parametrize("workers", [0, 1])
def test_grain_resumes_in_mid_epoch(tmp_path, workers):
    from absl import flags

    flags.FLAGS.mark_as_parsed()  # Grain's workers read absl's flags.
    write_numbers(tmp_path)

    def opened():
        view = runsets.open("numbers", data_dir=tmp_path)
        return view.filter(lambda example: example["n"] != 3, fields=["n"]).select("n")

    first = grain_batches(opened(), workers)
    seen = [int(example["n"]) for example in itertools.islice(first, 10)]
    state, rest = first.get_state(), [int(example["n"]) for example in first]
    resumed = grain_batches(opened(), workers)
    resumed.set_state(state)
    assert [int(example["n"]) for example in resumed] == rest
    assert sorted(seen + rest) == [n for n in range(25) if n != 3] != seen + rest


def test_grain_refuses_to_resume_on_other_data(counted, tmp_path):
    state = grain_batches(counted).get_state()
    for other in (counted[::-1], write_numbers(tmp_path, start=1)):
        with pytest.raises(ValueError, match="DataSource in checkpoint does not match"):
            grain_batches(other).set_state(state)


def test_a_view_is_a_source_for_grains_datasets(counted):
    import grain

    def batch(examples):
        return counted.collate(examples, numpy=True)

    batches = grain.MapDataset.source(counted).shuffle(seed=1).batch(10, batch_fn=batch)
    assert sorted(n for each in batches.to_iter_dataset() for n in each["n"]) == list(range(25))


def test_as_dataset_gives_any_view_in_the_order_asked_for(scenes_path):
    import tensorflow as tf

    view = runsets.open(scenes_path)[::-2].select("video", "instances", "origin")
    assert_same([from_tf(example) for example in view.as_dataset()], list(view))
    frames = view["video", :, 1:3]
    dataset = frames.as_dataset(tf.data.Dataset.range(4).shard(2, 1))
    assert (len(dataset), dataset.element_spec.shape) == (2, (2, 64, 64, 3))
    assert_same([from_tf(each) for each in dataset], [frames[1], frames[3]])


def test_as_dataset_takes_a_list_or_a_mask_and_rounds_no_index(counted):
    column = counted["n"][:4]
    for indices in ([2, 3], [2.0, -1.0], [False, False, True, True]):
        assert [int(n) for n in column.as_dataset(indices)] == list(column[2:])
    with pytest.raises(IndexError, match=r"indices: found 1\.5"):
        column.as_dataset([0, 1.5])
    with pytest.raises(IndexError, match="The mask has length 1"):
        column.as_dataset([True])


def test_as_dataset_names_a_field_that_no_tensor_can_hold(tmp_path):
    import tensorflow as tf

    frames = [np.zeros((n, 2, 3), "uint8") for n in (1, 2)]
    features = {"x": schema.Sequence(schema.Image())}
    view = runsets.open(
        runsets.write("a", [{"x": frames}], features=features, data_dir=tmp_path).path
    )
    assert_same(view["x", 0], frames)
    with pytest.raises(tf.errors.OpError, match="x: its items differ in shape"):
        list(view.as_dataset())


@pytest.mark.parametrize("command", [["train_tf.py"], ["train_torch.py", "--workers=1"]])
def test_a_training_loop_learns(scenes_path, command):
    losses = script(command[0])([scenes_path, "--epochs=4", *command[1:]])
    assert losses[-1] < 0.8 * losses[0]


def test_the_grain_loop_learns_and_resumes_exactly(scenes_path, tmp_path):
    main, checkpoint = script("train_grain.py"), f"--checkpoint={tmp_path / 'state.json'}"
    losses = main([scenes_path, "--steps=6"])
    assert losses[-1] < 0.8 * losses[0]
    assert [x for _ in range(2) for x in main([scenes_path, "--steps=3", checkpoint])] == losses
