"""Each format gives the values that its usual library gives, under the name that its file has."""

import io
import pickle
import tracemalloc

import imagecodecs
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import video_samples
from files_samples import pixels, saved, template_steps
from hdf5_builds import assert_same, at
from projects import records
from runsets import schema
from runsets.codecs import example_parsing

FRAMES = pixels(shape=(11, 6, 8, 3))
NUMBERS = np.random.default_rng(0).random((11, 2, 3), "float32")


def paths(bench):
    return {path for path in schema.fields(bench.view().features) if not path.startswith("origin/")}


@pytest.mark.parametrize(
    ("pattern", "field"),
    [
        ("rgb/{:04}.png", "rgb"),
        ("rgb/{}.PNG", "rgb"),
        ("rgb_{}.png", "rgb"),
        ("cam2/im_{}.png", "cam2/im"),
        ("{:06}_left.png", "left"),
        ("{}.png", "image"),
        ("step_{}/rgb.png", "rgb"),
        ("take_1_rgb_{}.png", "rgb"),
        ("rgb/{}.tif", "rgb"),
        ("rgb/{}.bmp", "rgb"),
        ("rgb/{}.webp", "rgb"),
        ("rgb_{}.npy", "rgb"),
    ],
)
def test_numbered_files_are_one_sequence_in_numeric_order(bench, pattern, field):
    example = bench.read({pattern.format(n): frame for n, frame in enumerate(FRAMES)})
    assert paths(bench) == {field}
    assert_same(at(example, field), FRAMES)
    assert isinstance(schema.fields(bench.view().features)[field].leaf, schema.Image)


def test_a_cameras_number_is_not_taken_for_a_frames(bench):
    files = {f"cam{c}_{n}.png": FRAMES[3 * c + n] for c in range(3) for n in range(2)}
    example = bench.read(files)
    assert paths(bench) == {"cam0", "cam1", "cam2"}
    assert_same(example["cam2"], FRAMES[6:8])


@pytest.mark.parametrize("ending", [".png", ".jpg"])
def test_stored_pictures_pass_through(bench, ending):
    files = {f"rgb/{n}{ending}": saved(ending, FRAMES[n]) for n in range(3)}
    bench.read(files)
    ((record,),) = records(bench.data_dir / "runset/made/1.0.0").values()
    assert list(example_parsing.values(record, example_parsing.scan(record)["rgb"])) == list(
        files.values()
    )


def test_depth_and_masks_keep_their_samples(bench):
    deep, colour = pixels(1, (6, 8), "uint16"), pixels(2, (6, 8, 3), "uint16")
    mask = Image.fromarray(FRAMES[0]).quantize(5)
    mask.save(file := io.BytesIO(), "png")
    metres = NUMBERS[0]
    example = bench.read(
        {
            "deep.png": deep,
            "colour.png": bytes(imagecodecs.png_encode(colour)),
            "mask.png": file.getvalue(),
            "metres.tiff": metres,
        }
    )
    assert_same(example["deep"], deep[..., None])
    assert_same(example["colour"], colour)
    assert_same(example["mask"], np.asarray(mask)[..., None])
    assert_same(example["metres"], metres[..., None])
    assert "mask has a palette" in bench.warnings


@pytest.mark.parametrize(("ending", "images"), [("bmp", True), ("png", False)])
def test_a_palette_is_also_warned_of_where_the_picture_is_decoded(bench, ending, images):
    mask = Image.fromarray(FRAMES[0]).quantize(5)
    mask.save(file := io.BytesIO(), ending)
    example = bench.read({f"mask.{ending}": file.getvalue()}, images=images)
    assert_same(example["mask"], np.asarray(mask)[..., None])
    assert "mask has a palette" in bench.warnings


def test_an_exr_gives_each_layer_in_its_own_dtype(bench):
    colour = np.random.default_rng(0).random((2, 6, 8, 3)).astype(np.float16)
    files = {
        f"pass_{n}.exr": {"RGB": colour[n], "mist.Z": NUMBERS[n].repeat(3, 0)[:, [0] * 8].copy()}
        for n in range(2)
    }
    example = bench.read(files | {"far.exr": {"Z": NUMBERS[0]}})
    assert_same(example["pass"]["RGB"], colour)
    assert_same(example["pass"]["mist"]["Z"][1, ..., 0], files["pass_1.exr"]["mist.Z"])
    assert_same(example["far"], NUMBERS[0][..., None])


@pytest.mark.parametrize(
    ("ending", "codec"),
    [
        (".mp4", "libx264"),
        (".mov", "libx264"),
        (".mkv", "ffv1"),
        (".avi", "mpeg4"),
        (".webm", "libvpx-vp9"),
    ],
)
def test_a_video_is_stored_exactly_as_pyav_decodes_it(bench, ending, codec):
    path = bench.source / f"take_1/wrist{ending}"
    video_samples.write(path, video_samples.pictures(5), codec=codec)
    assert_same(bench.read({})["wrist"], video_samples.decoded(path))


def test_numbered_videos_and_tables_are_fields_of_their_own(bench):
    files = {f"cam{n}.mp4": video_samples.pictures(2, seed=n) for n in range(2)}
    bench.read(files | {f"arm_{n}.csv": "x\n1\n2\n" for n in (1, 2)})
    assert paths(bench) == {"cam0", "cam1", "arm_1/x", "arm_2/x"}


def test_a_build_that_grows_tenfold_names_the_flag(bench, caplog):
    bench.read({"wrist.mp4": video_samples.pictures(1, 96, 128).repeat(40, axis=0)})
    assert "`--encode wrist=jpeg:95`" in caplog.text
    caplog.clear()
    bench.build(resize={"wrist": "8x8"})
    assert "--encode" not in caplog.text


@pytest.mark.parametrize("ending", [".npz", ".pkl", ".h5"])
def test_arrays_keep_their_keys_dtypes_and_values(bench, ending):
    arrays = {"pose": NUMBERS, "id": np.uint64([2**63 + 1]), "on": np.array([True, False])}
    example = bench.read({f"obs{ending}": arrays})
    for key, array in arrays.items():
        assert_same(example["obs"][key], array)


@pytest.mark.parametrize("pattern", ["step_{}.npz", "{}.hdf5", "step_{}.pkl"])
def test_a_file_for_each_frame_is_stacked(bench, pattern):
    files = {pattern.format(n): {"rgb": FRAMES[n], "pose": NUMBERS[n]} for n in range(11)}
    example = bench.read(files)
    assert_same(example["rgb"], FRAMES)
    assert_same(example["pose"], NUMBERS)


@pytest.mark.parametrize(
    "array",
    [NUMBERS, np.asfortranarray(NUMBERS), NUMBERS.astype(">f4"), np.float64(2.5), np.zeros((0, 3))],
    ids=["plain", "fortran", "big-endian", "scalar", "empty"],
)
def test_an_npy_file_is_its_array(bench, array):
    assert_same(bench.read({"x.npy": array, "y.txt": "y"})["x"], array.astype(array.dtype.name))


def test_text_records_and_a_saved_dict_in_npy_files(bench):
    table = np.array([(1, 2.5)], [("id", "i2"), ("mass", "f8")])
    example = bench.read({"names.npy": np.array(["é", "bc"]), "rows.npy": table, "d.npy": {"a": 1}})
    assert list(example["names"]) == ["é", "bc"]
    assert_same(example["rows"]["id"], table["id"])
    assert example["d"] == {"a": 1}


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_pickled_list_of_steps_is_stacked(bench, protocol):
    steps = [{"obs": {"pose": NUMBERS[n]}, "reward": n / 3, "done": n == 2} for n in range(3)]
    example = bench.read({"log.pkl": pickle.dumps(steps, protocol)})["log"]
    assert_same(example["obs"]["pose"], NUMBERS[:3])
    assert_same(example["reward"], np.arange(3) / 3)
    assert_same(example["done"], [False, False, True])


def test_steps_that_were_dumped_one_by_one_are_all_read(bench):
    dumped = b"".join(pickle.dumps({"pose": pose}) for pose in NUMBERS)
    assert_same(bench.read({"log.pkl": dumped})["log"]["pose"], NUMBERS)


@pytest.mark.parametrize("ending", [".npy", ".pkl"])
def test_the_keys_of_a_run_that_is_one_file_stand_at_the_top(bench, ending):
    bench.write({f"episode_3{ending}": template_steps()})
    bench.build()
    assert paths(bench) == template_steps()[0].keys()


CLEAN = "time,elbow,note\n0.5,-1,é\n1.25,2,b\n"


@pytest.mark.parametrize(
    "saved_as",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        '"time","elbow","note"\n"0,5","-1","é"\n"1,25","2","b"\n'.replace('"0,5"', '"0.5"').replace(
            '"1,25"', '"1.25"'
        ),
        "\n\n" + CLEAN.replace("\n", "\n\n") + ",,\n",
        "Arm log\n\n" + CLEAN,
        "Arm log,,\n,,\n" + CLEAN,
        "Arm log, second try\n" + CLEAN,
        CLEAN.replace("\n", ",\n"),
        "# " + CLEAN,
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(bench, saved_as):
    joints = bench.read({"joints.csv": saved_as})["joints"]
    assert joints.keys() == {"time", "elbow", "note"}
    assert_same(joints["time"], [0.5, 1.25])
    assert_same(joints["elbow"], [-1, 2])
    assert list(joints["note"]) == ["é", "b"]


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_numbers_without_a_header_are_one_array(bench, delimiter):
    rows = np.random.default_rng(0).normal(size=(4, 3))
    np.savetxt(file := io.BytesIO(), rows, delimiter=delimiter)
    assert_same(bench.read({"action.csv": file.getvalue()})["action"], rows)


def test_the_headers_of_numpy_and_pandas_are_no_rows(bench):
    files = {"a.csv": "# t x\n1 2\n3 4\n", "b.csv": "0,1\n0.5,1.0\n", "c.csv": "0,1\n2,3\n"}
    example = bench.read(files)
    assert_same(example["a"]["x"], [2, 4])
    assert_same(example["b"], [[0.5, 1.0]])
    assert_same(example["c"], [[0, 1], [2, 3]])
    assert "of b counts the columns. It is taken for a header" in bench.warnings
    assert "of c counts the columns. It is taken for data" in bench.warnings


def test_a_missing_number_is_nan_with_a_warning(bench):
    example = bench.read({"a.tsv": "t\tx\n0\t1.5\n1\t\n", "b.jsonl": [{"y": None}, {"y": 2.0}]})
    assert_same(example["a"]["x"], [1.5, np.nan])
    assert_same(example["b"]["y"], [np.nan, 2.0])
    assert "a/x lacks some values" in bench.warnings and "b/y lacks some" in bench.warnings


def test_parquet_columns_keep_their_types(bench):
    columns = {
        "q": pa.array(NUMBERS[:2].tolist(), pa.list_(pa.list_(pa.float32()))),
        "tool": pa.array([{"id": 1}, {"id": 2}], pa.struct([("id", pa.int16())])),
        "mode": pa.array(["a", "b"]).dictionary_encode(),
        "at": pa.array([5, 6], pa.timestamp("ns")),
    }
    log = bench.read({"log.parquet": columns})["log"]
    assert_same(log["q"], NUMBERS[:2])
    assert_same(log["tool"]["id"], np.int16([1, 2]))
    assert_same(log["at"], [5, 6])
    assert list(log["mode"]) == ["a", "b"]


@pytest.mark.parametrize("ending", [".parquet", ".jsonl"])
def test_vary_allows_rows_of_any_length(bench, ending):
    rows = [[1.5, 2.5], [], [3.5]]
    table = {"hits": rows} if ending == ".parquet" else [{"hits": row} for row in rows]
    hits = bench.read({f"log{ending}": table}, vary="log/hits")["log"]["hits"]
    assert_same(hits["values"], [1.5, 2.5, 3.5])
    assert_same(hits["lengths"], [2, 0, 1])


def test_json_and_yaml_give_the_same(bench):
    document = {"rate": 1e-3, "k": [[1, 2], [3, 4]], "who": {"code": "010", "land": "no"}}
    text = "rate: 1e-3\nk: !!python/tuple [[1, 2], [3, 4]]\nwho: {code: 010, land: no}\n"
    example = bench.read({"a.json": document, "b.yaml": text, "lang.txt": "\ufefflift it\r\n"})
    for found in (example["a"], example["b"]):
        assert (found["rate"], found["who"]) == (1e-3, document["who"])
        assert_same(found["k"], document["k"])
    assert example["lang"] == "lift it"


def test_json_that_makes_no_array_is_kept_as_text(bench):
    assert bench.read({"meta.json": {"odd": [1, "a"]}})["meta"]["odd"] == '[1, "a"]'
    assert "meta/odd is stored as JSON text" in bench.warnings


def test_json_keyed_by_frame_is_stacked(bench):
    cameras = {str(n): {"depth_scale": n / 2} for n in range(11)}
    found = bench.read({"scene_camera.json": cameras})["scene_camera"]["depth_scale"]
    assert_same(found, np.arange(11) / 2)


NANOSECONDS = [1700000000_000_000_001, 1700000000_033_000_002, 1700000000_070_000_003]


@pytest.mark.parametrize(
    ("pattern", "times"),
    [
        ("rgb/{time}.png", NANOSECONDS),
        ("rgb/{n}_{time}.png", NANOSECONDS),
        ("rgb_{time}_{n}.png", NANOSECONDS),
        ("rgb/{time}.png", [0.25, 0.5, 10.0]),
        ("rgb_{time}.png", [1700000000.25, 1700000000.5, 1700000001.0]),
    ],
)
def test_frames_named_by_their_time_keep_it(bench, pattern, times):
    example = bench.read({pattern.format(n=n, time=t): FRAMES[n] for n, t in enumerate(times)})
    assert_same(example["rgb"], FRAMES[:3])
    assert_same(example["frame_numbers"]["rgb"], times)
    assert "rounds" not in bench.warnings


def test_times_that_float64_rounds_are_warned_of(bench):
    bench.read({f"rgb/170000000{n}.123456789.png": FRAMES[n] for n in range(3)})
    assert "The times in the names of rgb have more digits than float64" in bench.warnings


def test_gaps_can_be_allowed_and_are_then_recorded(bench):
    example = bench.read({f"rgb/{n}.png": FRAMES[n] for n in (0, 1, 5)}, gaps=True)
    assert_same(example["rgb"], FRAMES[[0, 1, 5]])
    assert_same(example["frame_numbers"]["rgb"], [0, 1, 5])


def test_sequences_that_are_numbered_differently_are_warned_of(bench):
    bench.read({f"{name}/{n + at}.png": FRAMES[n] for at, name in enumerate("ab") for n in (0, 1)})
    assert "take_1/a/0.png stands beside take_1/b/1.png" in bench.warnings


def test_what_is_dropped_is_not_read(bench):
    files = {"x.npy": NUMBERS, "broken.pkl": b"?", "obs.npz": {"a": NUMBERS, "b": NUMBERS}}
    bench.read(files, drop="broken,obs/b")
    assert paths(bench) == {"x", "obs/a"}
    assert "drop" not in bench.warnings


@pytest.mark.parametrize("name", ["rgb.npy", "obs.npz", "wrist.mp4", "step_{}.npz"])
def test_a_long_episode_is_never_held_decoded(bench, name):
    frames = np.zeros((240, 480, 640, 3), np.uint8)
    if name == "wrist.mp4":
        video_samples.write(bench.source / "take_1" / name, frames, options={"preset": "ultrafast"})
    elif "{}" in name:
        one = saved(".npz", {"rgb": frames[0]})
        bench.write({f"take_1/{name.format(n)}": one for n in range(len(frames))})
    else:
        bench.write({f"take_1/{name}": frames if name == "rgb.npy" else {"rgb": frames}})
    tracemalloc.start()
    try:
        bench.build(kind="files")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < frames.nbytes / 2
