"""Made-up LeRobot datasets in the layouts of v2 and v3, and ways to change them."""

import contextlib
import io
import json
import pathlib

import av
import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import parquet

import runsets
import video_samples

WRITTEN = pathlib.Path(__file__).resolve().parents[1] / "data/lerobot"
FPS = 10
FRONT = "observation.images.front"
TASKS = ["lift the cube", "open the door"]
TABLE = "data/chunk-000/file-000.parquet"
VIDEO = f"videos/{FRONT}/chunk-000/file-000.mp4"
EPISODES = "meta/episodes/chunk-000/file-000.parquet"
_PATHS = {
    "v2": {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": (
            "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        ),
    },
    "v3": {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    },
}


def own_table(index):
    return f"data/chunk-{index // 2:03d}/episode_{index:06d}.parquet"


def own_video(index):
    return f"videos/chunk-{index // 2:03d}/{FRONT}/episode_{index:06d}.mp4"


def picture_file(pixels, file_format="png"):
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, file_format)
    return {"bytes": data.getvalue(), "path": "frame.png"}


def rows(index, length, first=0):
    rng = np.random.default_rng(index)
    wrist = rng.integers(256, size=(length, 8, 12, 3), dtype="uint8")

    def vectors(width):
        return pa.FixedSizeListArray.from_arrays(rng.random(length * width, "float32"), width)

    return pa.table(
        {
            "observation.images.wrist": [picture_file(each) for each in wrist],
            "observation.state": vectors(3),
            "action": vectors(7),
            "next.done": np.arange(length) == length - 1,
            "timestamp": (np.arange(length) / FPS).astype("float32"),
            "frame_index": np.arange(length),
            "episode_index": np.full(length, index),
            "index": first + np.arange(length),
            "task_index": np.full(length, index % 2),
        }
    )


def write(folder, lengths=(4, 5, 6), *, version="v3.0", size=(32, 48)):
    """Writes a dataset with one camera as video, and one as pictures in the table."""
    lengths = list(lengths)
    starts = np.cumsum([0, *lengths]).tolist()
    tables = [rows(index, length, starts[index]) for index, length in enumerate(lengths)]
    frames = [video_samples.pictures(n, *size, seed=index) for index, n in enumerate(lengths)]
    episodes = [{"episode_index": index, "length": n} for index, n in enumerate(lengths)]
    features = {name: {"dtype": "float32"} for name in tables[0].column_names}
    features["observation.images.wrist"] = {"dtype": "image"}
    features[FRONT] = {"dtype": "video", "shape": [*size, 3]}
    info = {"codebase_version": version, "fps": FPS, "chunks_size": 2, "features": features}
    info |= {"total_episodes": len(lengths), "splits": {"train": f"0:{len(lengths)}"}}
    (folder / "meta").mkdir(parents=True)
    (folder / "meta/info.json").write_text(json.dumps(info | _PATHS[version[:2]]))
    if version == "v3.0":
        _write_shared_files(folder, tables, frames, episodes, starts)
        return folder
    for index, table in enumerate(tables):
        save(folder / own_table(index), table)
        video_samples.write(folder / own_video(index), frames[index], fps=FPS)
    tasks = [{"task_index": index, "task": task} for index, task in enumerate(TASKS)]
    for name, lines in {"episodes": episodes, "tasks": tasks}.items():
        (folder / f"meta/{name}.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    return folder


def _write_shared_files(folder, tables, frames, episodes, starts):
    save(folder / TABLE, *tables)
    join(folder / VIDEO, frames)
    for index, episode in enumerate(episodes):
        for group in ("data", f"videos/{FRONT}"):
            episode |= {f"{group}/chunk_index": 0, f"{group}/file_index": 0}
        episode[f"videos/{FRONT}/from_timestamp"] = starts[index] / FPS
        episode[f"videos/{FRONT}/to_timestamp"] = starts[index + 1] / FPS
        episode |= {"dataset_from_index": starts[index], "dataset_to_index": starts[index + 1]}
    save(folder / EPISODES, pa.Table.from_pylist(episodes))
    save(folder / "meta/tasks.parquet", pa.table({"task_index": [0, 1], "task": TASKS}))


def join(path, episodes, fps=FPS, **encoding):
    """Writes each episode's frames as a video, and joins those without encoding them again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name("part.mp4")
    stream, before = None, 0
    with av.open(str(path), "w") as joined:
        for frames in episodes:
            with av.open(str(video_samples.write(part, frames, fps=fps, **encoding))) as file:
                given = file.streams.video[0]
                stream = stream or joined.add_stream_from_template(given, opaque=True)
                shift = int(before / given.time_base / fps)
                for packet in file.demux(given):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        joined.mux(packet)
            before += len(frames)
    part.unlink()


def save(path, *tables):
    """Writes a row group for each table."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with parquet.ParquetWriter(path, tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table)


def set_columns(path, columns):
    """Replaces or adds columns, or removes those that are None. One row group is left."""
    table = parquet.read_table(path)
    merged = dict(zip(table.column_names, table.columns, strict=True)) | columns
    save(path, pa.table({name: each for name, each in merged.items() if each is not None}))


@contextlib.contextmanager
def editing_info(folder):
    path = folder / "meta/info.json"
    info = json.loads(path.read_text())
    yield info
    path.write_text(json.dumps(info))


def build(source, data_dir, **settings):
    settings = {"name": "robot", "workers": 0, "progress": False} | settings
    return runsets.build(source, data_dir=data_dir, **settings)


def episodes(result):
    """Returns the first example of each run, in the order of their names."""
    return [runsets.open(result.path, run=name)[0] for name in sorted(r.name for r in result.runs)]


def warnings(result):
    return "\n".join([*result.warnings, *(text for run in result.runs for text in run.warnings)])
