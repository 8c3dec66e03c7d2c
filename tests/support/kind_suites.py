"""A made-up source of every built-in kind, as a subclass of the readers' contract suite."""

import pickle

import numpy as np

import files_samples
import hdf5_samples
import kubric_samples
import l5kit_samples
import lerobot_samples
import tfds_samples
import womd_samples
from runsets.testing import ReaderContract


class Renders(ReaderContract):
    def write_source(self, folder, runs):
        for seed in range(runs):
            run = kubric_samples.copy(folder / str(seed), kubric_samples.SMALL / str(seed % 3))
            with kubric_samples.editing(run) as document:
                document["metadata"].update(seed=seed, background="#3366ff")
                for instance in document["instances"]:  # The keys of every MOVi worker.
                    instance.update(asset_id="Toy", category="Toys", scale=1.1, is_dynamic=True)


class TestKubric(Renders):
    kind = "kubric"


class TestMoviA(Renders):
    kind = "movi_a"


class TestMoviB(Renders):
    kind = "movi_b"


class TestMoviC(Renders):
    kind = "movi_c"


class TestMoviD(Renders):
    kind = "movi_d"


class TestMoviE(Renders):
    kind = "movi_e"


class TestMoviF(Renders):
    kind = "movi_f"


class TestKlevr(ReaderContract):
    kind = "klevr"

    def write_source(self, folder, runs):
        for seed in range(runs):
            (folder / str(seed)).mkdir()
            rng = np.random.default_rng(seed)
            for number in (1, 2):
                frame = {
                    "rgba": rng.integers(256, size=(4, 5, 4), dtype="uint8"),
                    "segmentation": rng.integers(2**32, size=(4, 5, 1), dtype="uint32"),
                    "depth": rng.random((4, 5, 1), "float32"),
                }
                (folder / f"{seed}/frame_{number:04}.pkl").write_bytes(pickle.dumps(frame))


class TestL5kit(ReaderContract):
    kind = "l5kit"

    def write_source(self, folder, runs):
        scenes = [l5kit_samples.scene(seed, frames=9 + seed) for seed in range(runs)]
        l5kit_samples.write_store(folder / "x.zarr", scenes)


class TestChoppedL5kit(TestL5kit):
    options = {"chop": 4, "future": 6, "min_future": 5}  # noqa: RUF012


class TestWomd(ReaderContract):
    kind = "womd"
    options = {"max_agents": 4}  # noqa: RUF012

    def write_source(self, folder, runs):
        for number in range(runs):
            records = [womd_samples.scenario(2 * number + each) for each in range(2)]
            womd_samples.write_shard(folder / womd_samples.shard_name(number, 4), records)


class TestRobomimic(ReaderContract):
    kind = "hdf5"

    def write_source(self, folder, runs):
        hdf5_samples.write_robomimic(folder / "demos.hdf5", range(3, 3 + runs))


class TestRobomimicInBlocks(ReaderContract):
    kind = "hdf5"
    options = {"block": 2}  # noqa: RUF012

    def write_source(self, folder, runs):
        hdf5_samples.write_robomimic(folder / "demos.hdf5", range(3, 3 + 2 * runs))


class TestAlohaAsSteps(ReaderContract):
    kind = "hdf5"
    options = {"steps": True}  # noqa: RUF012

    def write_source(self, folder, runs):
        for seed in range(runs):
            hdf5_samples.write_aloha(
                folder / f"episode_{seed}.hdf5", 3 + seed, jpeg=True, seed=seed
            )


class TestVcr(ReaderContract):
    kind = "hdf5"

    def write_source(self, folder, runs):
        hdf5_samples.write_vcr(folder, dict.fromkeys(["test", "train", "val", "extra"][:runs], 2))


class TestLerobot(ReaderContract):
    kind = "lerobot"

    def write_source(self, folder, runs):
        lerobot_samples.write(folder, range(3, 3 + runs), version="v2.1")


class TestLerobotInSharedFiles(ReaderContract):
    kind = "lerobot"
    options = {"steps": True, "clip": 3}  # noqa: RUF012

    def write_source(self, folder, runs):
        lerobot_samples.write(folder, range(3, 3 + runs))

    def file_to_damage(self, run):
        return next(name for name in run.files if name.startswith("data/"))


class TestFoldersOfFiles(ReaderContract):
    kind = "files"

    def write_source(self, folder, runs):
        for seed in range(runs):
            files_samples.write_recording(folder / f"take_{seed}", 3 + seed, seed)


class TestEpisodeFilesAsSteps(ReaderContract):
    kind = "files"
    options = {"steps": True}  # noqa: RUF012

    def write_source(self, folder, runs):
        for seed in range(runs):
            np.save(folder / f"episode_{seed}.npy", files_samples.template_steps(3 + seed, seed))


class TestTfds(ReaderContract):
    kind = "tfds"

    def write_source(self, folder, runs):
        splits = {f"part{n}": tfds_samples.pets(range(3 * n, 3 * n + 3)) for n in range(runs)}
        tfds_samples.write_dataset(folder / "pets/1.0.0", splits)

    def file_to_damage(self, run):
        return max(name for name in run.files if ".tfrecord" in name)


SUITES = {name: suite for name, suite in globals().items() if name.startswith("Test")}
