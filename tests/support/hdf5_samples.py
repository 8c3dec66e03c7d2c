"""Made-up HDF5 sources in the layouts of robomimic, robosuite, ALOHA and VCR."""

import json
import pathlib

import h5py
import imagecodecs
import numpy as np

OBJECTS = ["person", "person", "chair"]
CAMERAS = ("cam_high", "cam_low")


def frames(rng, count, height, width):
    """Returns smooth, slightly noisy RGB frames, which compress about as renders do."""
    y, x = np.mgrid[:height, :width]
    ramp = np.stack([x * 2, y * 2, x + y], -1) + rng.integers(0, 60, 3)
    moving = ramp + np.arange(count)[:, None, None, None]
    return (moving + rng.integers(0, 4, moving.shape, np.uint8)).astype(np.uint8)


def robomimic_episode(length, *, seed=0, image_size=8):
    """Returns one episode's arrays by path. With `image_size=0` it has no camera."""
    rng = np.random.default_rng(seed)
    arrays = {
        "actions": rng.normal(size=(length, 7)),
        "states": rng.normal(size=(length, 32)),
        "rewards": rng.normal(size=length),
        "dones": (np.arange(length) == length - 1).astype(np.int64),
    }
    for group in ("obs", "next_obs"):
        arrays[f"{group}/robot0_eef_pos"] = rng.normal(size=(length, 3))
        arrays[f"{group}/robot0_joint_pos"] = rng.normal(size=(length, 7))
        if image_size:
            arrays[f"{group}/agentview_image"] = frames(rng, length, image_size, image_size)
    return arrays


def add_episode(path, name, arrays):
    """Adds an episode to a robomimic file, and updates the file's total as robomimic does."""
    with h5py.File(path, "a") as file:
        _add_episode(file, name, arrays)


def write_robomimic(path, lengths=(3, 5, 4), *, masks=None, image_size=8, seed=0):
    """Writes `data/demo_0`, `data/demo_1`, ... Each of `masks` is a list of episode names."""
    path = _with_folder(path)
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps({"env_name": "MadeUp"})
        for index, length in enumerate(lengths):
            arrays = robomimic_episode(length, seed=seed + index, image_size=image_size)
            _add_episode(file, f"demo_{index}", arrays)
        for name, members in (masks or {}).items():
            file[f"mask/{name}"] = np.array(members, "S")
    return path


def write_aloha(path, length=4, *, jpeg=False, seed=0, size=(16, 24)):
    """Writes one episode. Returns each camera's frames, as an array or as JPEG files."""
    rng = np.random.default_rng(seed)
    cameras = {name: frames(rng, length, *size) for name in CAMERAS}
    with h5py.File(_with_folder(path), "w") as file:
        file.attrs["sim"] = not jpeg
        for name in ("action", "observations/qpos", "observations/qvel"):
            file[name] = rng.normal(size=(length, 14)).astype(np.float32)
        stored = cameras
        if jpeg:
            file.attrs["compress"] = True
            cameras = {
                k: [bytes(imagecodecs.jpeg8_encode(f)) for f in v] for k, v in cameras.items()
            }
            # The rows follow the recorder's order of cameras, which is not the sorted one.
            sizes = np.array([[len(row) for row in cameras[name]] for name in CAMERAS[::-1]])
            file["compress_len"] = sizes.astype(np.float32)
            stored = {
                name: np.array([list(row.ljust(sizes.max() + 3, b"\0")) for row in rows], np.uint8)
                for name, rows in cameras.items()
            }
        for name, array in stored.items():
            chunks = (1, *array.shape[1:])
            file.create_dataset(f"observations/images/{name}", data=array, chunks=chunks)
    return cameras


def vcr_line(split, index):
    """Returns a line. Neighbouring lines differ in length, and three share an image."""
    line = {
        "annot_id": f"{split}-{index}",
        "img_id": f"{split}-{index // 3}",
        "question_number": index % 3,
        "movie": "film",
        "img_fn": f"film/{split}.clip@{index // 3}.jpg",
        "metadata_fn": f"film/{split}.clip@{index // 3}.json",
        "objects": OBJECTS,
        "question": ["Why", "do", [0, 1], *["still"] * (index % 5), "avoid", [2], "?"],
        "answer_choices": [[[c % 2], "finds", "it", *["very"] * c, "wobbly"] for c in range(4)],
        "rationale_choices": [
            ["The", "café's", [2], "has", *["only"] * ((c + index) % 4), "three", "legs", "."]
            for c in range(4)
        ],
    }
    if split == "test":
        return line
    return line | {
        "answer_label": index % 4,
        "rationale_label": (index + 1) % 4,
        "question_orig": "Why do 1 and 2 avoid 3?",
        "answer_orig": "1 finds it wobbly",
        "rationale_orig": "It has three legs.",
        "answer_match_iter": [(c - index) % 4 for c in range(4)],
        "rationale_match_iter": [(c - index - 1) % 4 for c in range(4)],
        "answer_sources": [index + c for c in range(4)],
        "rationale_sources": [index + 2 * c for c in range(4)],
        "match_fold": f"{split}-0",
        "match_index": index,
        "interesting_scores": [-1, 1][: index % 3],
        "answer_likelihood": "possible",
    }


def vcr_lengths(line, mode):
    """Returns the datasets that r2c writes for a line, with the length of each."""

    def length(sentence):
        return sum(len(item) if isinstance(item, list) else 1 for item in sentence)

    question = length(line["question"])
    answers = [length(sentence) for sentence in line["answer_choices"]]
    if mode == "answer":
        contexts = {"": question}
    elif "answer_label" in line:
        contexts = {"": question + answers[line["answer_label"]]}
    else:
        contexts = {str(a): question + answers[a] for a in range(4)}
    found = {}
    for assumed, context in contexts.items():
        for c, choice in enumerate(line[f"{mode}_choices"]):
            found[f"ctx_{mode}{assumed}{c}"] = context
            found[f"answer_{mode}{assumed}{c}"] = length(choice)
    return found


def write_jsonl(path, lines):
    text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    pathlib.Path(path).write_bytes(text.encode())


def write_vcr_features(path, lines, mode, *, width=8, context=True):
    """Writes a group for each line. Element [0, 0] of each array is the line's index."""
    pool = np.random.default_rng(len(lines)).normal(size=(512, width)).astype(np.float16)
    with h5py.File(path, "w") as file:
        groups = [file.create_group(str(index)).name for index in range(len(lines))]
        for index, (group, line) in enumerate(zip(groups, lines, strict=True)):
            for place, (name, length) in enumerate(vcr_lengths(line, mode).items()):
                if context or not name.startswith("ctx"):
                    array = pool[(index + 7 * place) % 450 :][:length].copy()
                    array[0, 0] = index % 2048
                    file[f"{group}/{name}"] = array


def write_vcr(folder, counts=None, *, width=8, image_size=(12, 16), name="bert_da"):
    """Writes a VCR folder with `counts` lines in each split. Returns the lines, by split."""
    folder = pathlib.Path(folder)
    (folder / "vcr1images/film").mkdir(parents=True, exist_ok=True)
    counts = counts or {"train": 12, "val": 3, "test": 2}
    splits = {split: [vcr_line(split, i) for i in range(n)] for split, n in counts.items()}
    for split, lines in splits.items():
        write_jsonl(folder / f"{split}.jsonl", lines)
        for mode in ("answer", "rationale"):
            write_vcr_features(folder / f"{name}_{mode}_{split}.h5", lines, mode, width=width)
        for seed, line in enumerate(lines[::3]):
            pixels = frames(np.random.default_rng(seed), 1, *image_size)[0]
            (folder / "vcr1images" / line["img_fn"]).write_bytes(imagecodecs.jpeg8_encode(pixels))
            detections = json.dumps(vcr_detections(*image_size))
            (folder / "vcr1images" / line["metadata_fn"]).write_text(detections)
    return splits


def vcr_detections(height, width):
    return {
        "boxes": [[1.1 * i, 2.0, 9.7, 10.0, 0.987654321] for i in range(len(OBJECTS))],
        "segms": [[[[1, 2], [3, 4], [5, 6]], [[7, 8], [9, 1], [2, 3], [4, 5]]], [], [[[6, 7]]]],
        "names": OBJECTS,
        "width": width,
        "height": height,
    }


def _add_episode(file, name, arrays):
    data = file["data"]
    for key, array in arrays.items():
        data[f"{name}/{key}"] = array
    data[name].attrs["num_samples"] = len(arrays["actions"])
    data.attrs["total"] = data.attrs.get("total", 0) + len(arrays["actions"])


def _with_folder(path):
    path = pathlib.Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
