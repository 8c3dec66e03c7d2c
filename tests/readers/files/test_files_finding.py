"""What the kind `files` takes for a run, and what it says of that."""

import json

import numpy as np
import pytest

import files_samples
import notes
import runsets
from files_samples import pixels
from projects import command, statuses


def found(bench, names, **options):
    """Returns the runs that the reader finds among files of these names, with their splits."""
    bench.write(dict.fromkeys(names, b""))
    reader = runsets.readers.registry.reader_class("files")(**options)
    runs = reader.find(runsets.Folder(str(bench.source)))
    return {
        run.path.removeprefix(f"{bench.source.parent}/").removeprefix("source/"): run.split
        for run in runs
    }


@pytest.mark.parametrize(
    ("names", "runs"),
    [
        ("episode_0.npy episode_1.npy stats.npy meta.json", "episode_0.npy episode_1.npy"),
        ("0.npz 1.npz", "0.npz 1.npz"),
        ("a.mp4 a.csv b.mp4 b.csv", "a.csv b.csv"),
        ("a/rgb/0.png a/joints.csv b/rgb/0.png b/joints.csv", "a b"),
        ("a/0.hdf5 a/1.hdf5 b/0.hdf5", "a b"),
        ("0.hdf5 1.hdf5", "source"),
        ("rgb/0.png depth/0.png joints.csv", "source"),
        ("wrist.mp4 joints.csv", "source"),
        ("step_0.npz step_1.npz", "source"),
        ("day/raw/traj0/a.pkl day/raw/traj1/a.pkl", "day/raw/traj0 day/raw/traj1"),
        ("lift/0/rgb/0.png lift/1/rgb/0.png", "lift/0 lift/1"),
        ("lift/2024-01-02/a.mp4 lift/2024-01-02/a.csv", "lift/2024-01-02"),
        ("a/0/rgb.png a/0/state.npy a/1/rgb.png a/1/state.npy", "a"),
        ("a/cams/0/rgb/0.png a/cams/1/rgb/0.png", "a"),
        ("a/0/rgb/0.png a/1/rgb/0.png a/action.npy", "a"),
        ("run_1_seed_0.npz run_1_seed_1.npz", "run_1_seed_0.npz run_1_seed_1.npz"),
        ("a/x.npy .git/x.npy __MACOSX/a/x.npy README.txt", "a"),
    ],
)
def test_the_names_say_what_a_run_is(bench, names, runs):
    assert sorted(found(bench, names.split())) == runs.split()


def test_folders_named_like_splits_give_their_runs_that_split(bench):
    names = ["train/episode_0.npy", "train/episode_1.npy", "Val/episode_0.npy"]
    assert found(bench, names) == dict(zip(names, ["train", "train", "val"], strict=True))


@pytest.mark.parametrize(
    ("glob", "runs"),
    [
        ("*/*", "a/x a/y b/z"),
        ("**/*.png", "a/x/1.png a/y/1.png b/z/1.png"),
        (".", "source"),
        ("./", "source"),
    ],
)
def test_runs_chooses_otherwise(bench, glob, runs):
    assert sorted(found(bench, ["a/x/1.png", "a/y/1.png", "b/z/1.png"], runs=glob)) == runs.split()


@pytest.mark.parametrize("glob", ["../*", "/tmp/*"])
def test_runs_cannot_lead_outside_the_source(bench, glob):
    assert "expected a glob inside the source" in bench.refusal(options={"runs": glob})


def test_the_build_says_what_it_took_and_what_it_left(bench):
    for seed in range(2):
        bench.write({f"take_{seed}/rgb/{n}.png": pixels(n + seed) for n in range(2)})
    bench.write({"take_0/scene.blend": b"?", "take_0/.DS_Store": b"?", "summary.csv": "a\n1\n"})
    done = command("build", bench.source, "--data-dir", bench.data_dir, "--workers", "0", "--json")
    remark = "Took 2 folders for a run each, such as take_0, with rgb/0.png (1 more like it)."
    assert remark in done.stderr
    unread, outside = json.loads(done.stdout)["warnings"]
    assert "1 file in the runs" in unread and unread.endswith("left out: take_0/scene.blend.")
    assert "as part of no run: summary.csv" in outside


def test_the_build_names_each_folder_of_frames(bench):
    bench.write({f"take_0/{name}/{n}.png": pixels(n) for name in ("rgb", "seg") for n in range(2)})
    (remark,) = bench.build(dry_run=True).remarks
    assert "with rgb/0.png (3 more like it, also in seg/)." in remark


@pytest.mark.parametrize(
    ("data", "marker", "ready"),
    [("take_0/x.npy", "take_0/DONE", "DONE"), ("ep_0.npy", "ep_0.done", "*.done")],
)
@pytest.mark.parametrize("content", [b"", b"at noon"])
def test_a_marker_is_not_warned_of(bench, data, marker, ready, content):
    bench.write({data: np.arange(3), marker: content})
    result = bench.build(ready=ready, split="train")
    assert [run.status for run in result.runs] == ["built"]
    assert not result.warnings


def test_only_a_changed_run_is_converted_again(bench):
    bench.write({f"take_{n}/x.npy": np.arange(n + 1) for n in range(3)})
    bench.build()
    bench.write({"take_1/x.npy": np.arange(9), "take_2/log.out": "stray"})
    assert statuses(bench.build()) == {"take_0": "reused", "take_1": "built", "take_2": "reused"}


def test_files_that_start_with_one_episodes_name_are_one_run(bench):
    files = {f"ep_3_{part}.npy": np.arange(3) + n for n, part in enumerate(["arm", "cam0"])}
    bench.write(files | {"ep_3.csv": "t\n1\n"})
    assert statuses(bench.build()) == {"ep_3.csv": "built"}
    assert bench.examples()[0].keys() == {"arm", "cam0", "t", "origin"}
    for name in files:
        bench.write({name: np.arange(5)})
        assert statuses(bench.build()) == {"ep_3.csv": "built"}


def test_a_glob_as_the_source_makes_a_run_of_each_file(bench):
    bench.write({f"{n}.png": pixels(n) for n in range(2)})
    assert statuses(bench.build(f"{bench.source}/*.png")).keys() == {"0.png", "1.png"}


def test_the_data_directory_is_not_read_as_a_run(bench):
    bench.write({f"take_{n}/x.npy": np.arange(3) + n for n in range(2)})
    bench.build(data_dir=bench.source / "built")
    again = bench.build(data_dir=bench.source / "built")
    assert (statuses(again), list(again.warnings)) == ({"take_0": "reused", "take_1": "reused"}, [])


def test_a_link_that_leads_back_is_followed_once(bench):
    bench.write({"take_0/x.npy": np.arange(3)})
    (bench.source / "take_0/again").symlink_to(bench.source)
    assert statuses(bench.build()) == {"take_0": "built"}


def test_a_table_of_edits_in_the_source_is_no_run(bench):
    bench.write(
        {"a.npy": np.arange(3), "b.npy": np.arange(3), "c.csv": "run,x\na.npy,1\nb.npy,2\n"}
    )
    assert statuses(bench.build(table=bench.source / "c.csv")).keys() == {"a.npy", "b.npy"}


def test_a_users_reader_is_tried_first(bench, monkeypatch):
    notes.write(bench.source, "a")
    files_samples.write_recording(bench.source / "take_0")
    monkeypatch.setattr(runsets.readers.registry.reader_class("notes"), "detected", True)
    assert statuses(bench.build()).keys() == {"a.note"}
