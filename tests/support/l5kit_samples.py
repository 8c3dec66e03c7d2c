"""Made-up l5kit stores, written as zarr 2 writes them."""

import base64
import json

import numcodecs
import numpy as np

BLOSC = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0}
LABELS = [f"LABEL_{index}" for index in range(17)]
FACES = "traffic_light_faces"
CAR = 3
SCENE = [("frame_index_interval", "<i8", (2,)), ("host", "<U16")]
SCENE += [("start_time", "<i8"), ("end_time", "<i8")]
FACE = [("face_id", "<U16"), ("traffic_light_id", "<U16")]
FACE += [("traffic_light_face_status", "<f4", (3,))]
POINTERS = {
    "frames": ("scenes", "frame_index_interval"),
    "agents": ("frames", "agent_index_interval"),
    FACES: ("frames", f"{FACES}_index_interval"),
}


def scene(seed=0, *, frames=12, agents=5, faces=2, version=2):
    """Returns one scene's arrays. Every agent is a car that drives steadily through all frames.

    Version 1 has the narrow types of the real version 1 sample.
    """
    rng = np.random.default_rng(seed)
    real, track = ("<f8", "<u8") if version == 2 else ("<f4", "<i4")
    pointers = ["agents", FACES][:version]
    frame = [("timestamp", "<i8"), *((POINTERS[name][1], "<i8", (2,)) for name in pointers)]
    frame += [("ego_translation", real, (3,)), ("ego_rotation", real, (3, 3))]
    agent = [("centroid", real, (2,)), ("extent", "<f4", (3,)), ("yaw", "<f4")]
    agent += [("velocity", "<f4", (2,)), ("track_id", track), ("label_probabilities", "<f4", (17,))]
    start = 1_571_846_863_000_000_000 + seed * 10**11
    found = {
        "scenes": np.array([((0, frames), f"host-a{seed:03}", start, start + 25 * 10**9)], SCENE),
        "frames": np.zeros(frames, frame),
        "agents": np.zeros(frames * agents, agent),
    }
    found["frames"]["timestamp"] = start + np.arange(frames) * 10**8
    found["frames"]["agent_index_interval"] = _intervals([agents] * frames)
    found["frames"]["ego_translation"] = rng.normal(size=(frames, 3))
    found["frames"]["ego_rotation"] = rng.normal(size=(frames, 3, 3))
    grid = found["agents"].reshape(frames, agents)
    grid["velocity"] = rng.uniform(-1, 1, (agents, 2))
    moved = np.arange(frames)[:, None, None] * 0.1 * grid["velocity"]
    grid["centroid"] = rng.uniform(-10, 10, (agents, 2)) + moved
    grid["extent"] = rng.uniform(2, 2.02, (frames, agents, 3))
    grid["yaw"] = rng.uniform(0, 0.1, (frames, agents))
    grid["track_id"] = np.arange(agents) + 1
    grid["label_probabilities"][..., CAR] = 1
    if version == 2:
        counts = [faces * (index % 3 > 0) for index in range(frames)]
        found["frames"][POINTERS[FACES][1]] = _intervals(counts)
        rows = [(f"f{i % 40:03}", f"l{i % 9:03}", (1, 0, 0)) for i in range(sum(counts))]
        found[FACES] = np.array(rows, FACE)
    return found


def join(scenes):
    """Returns the arrays of a store of these scenes, with intervals in the store's rows."""
    parts = {name: [] for name in scenes[0]}
    written = dict.fromkeys(parts, 0)
    for arrays in scenes:
        copy = {name: rows.copy() for name, rows in arrays.items()}
        for name, rows in copy.items():
            if name in POINTERS:
                holder, field = POINTERS[name]
                copy[holder][field] += written[name]
            parts[name].append(rows)
            written[name] += len(rows)
    return {name: np.concatenate(rows, dtype=rows[0].dtype) for name, rows in parts.items()}


def write_store(path, scenes, **settings):
    """Writes scenes as a store. Chunks are small by default, so that scenes straddle them."""
    return write_arrays(path, join(scenes), **settings)


def write_arrays(path, arrays, *, chunks=(4, 16, 50, 20), compressor=BLOSC):
    path.mkdir(parents=True, exist_ok=True)
    attributes = {"format_version": 2 if FACES in arrays else 1, "labels": LABELS}
    (path / ".zgroup").write_text(json.dumps({"zarr_format": 2}))
    (path / ".zattrs").write_text(json.dumps(attributes))
    for (name, rows), size in zip(arrays.items(), chunks, strict=False):
        (path / name).mkdir(exist_ok=True)
        (path / name / ".zarray").write_text(json.dumps(zarray(rows, size, compressor)))
        for number, start in enumerate(range(0, len(rows), size)):
            (path / name / str(number)).write_bytes(chunk(rows[start:], size, compressor))
    return path


def zarray(rows, size, compressor=BLOSC):
    return {
        "chunks": [size],
        "compressor": compressor,
        "dtype": rows.dtype.descr,
        "fill_value": base64.b64encode(bytes(rows.itemsize)).decode(),
        "filters": None,
        "order": "C",
        "shape": [len(rows)],
        "zarr_format": 2,
    }


def chunk(rows, size, compressor=BLOSC):
    """Returns the file of the first `size` rows, filled up with zeros."""
    full = np.zeros(size, rows.dtype)
    full[: len(rows)] = rows[:size]
    return bytes(numcodecs.get_codec(compressor).encode(full)) if compressor else full.tobytes()


def _intervals(counts):
    ends = np.cumsum(counts, dtype=np.int64)
    return np.stack([ends - counts, ends], axis=1)
