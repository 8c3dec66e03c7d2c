"""Small episodes for the tests of edits, and building them in this process."""

import h5py
import numpy as np
import pytest

import hdf5_samples
import runsets


def episode(seed, length=4, size=(12, 16)):
    rng = np.random.default_rng(seed)
    return {
        "actions": rng.normal(size=(length, 7)),
        "rewards": rng.normal(size=length),
        "obs/camera": hdf5_samples.frames(rng, length, *size),
        "obs/mask": rng.choice(np.array([0, 7, 200], np.uint8), (length, *size, 1)),
        "obs/depth": rng.choice(np.array([0.5, 9.0], np.float32), (length, *size)),
        "obs/state": rng.normal(size=(length, 3)).astype(np.float32),
    }


def write(path, episodes):
    """Writes episodes, given as arrays by path; a path that starts with @ is an attribute."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for number, arrays in enumerate(episodes):
            group = file.create_group(f"data/demo_{number}")
            for name, value in arrays.items():
                if name.startswith("@"):
                    group.attrs[name[1:]] = value
                else:
                    group[name] = value
    return path


class Lab:
    """A file of three episodes, `demo.hdf5`, and a dataset `made` of it."""

    def __init__(self, folder):
        self.folder = folder
        self.data_dir = folder / "data"
        self.episodes = [episode(seed, length=4 + seed) for seed in range(3)]
        self.source = folder / "source"
        self.save()

    def save(self):
        write(self.source / "demo.hdf5", self.episodes)

    def build(self, **settings):
        return self.refresh(**{"source": self.source} | settings)

    def refresh(self, **settings):
        defaults = {"name": "made", "data_dir": self.data_dir, "workers": 0, "progress": False}
        return runsets.build(**defaults | settings)

    def refusal(self, **settings):
        """Returns what a build that must fail says, and checks that it published nothing."""
        before = sorted(self.data_dir.glob("runset/*/*.0.0"))
        with pytest.raises(runsets.RunsetsError) as caught:
            self.build(**settings)
        assert sorted(self.data_dir.glob("runset/*/*.0.0")) == before
        return str(caught.value)

    def view(self, name="made"):
        return runsets.open(name, data_dir=self.data_dir)

    def examples(self, name="made"):
        return sorted(self.view(name), key=lambda e: (e["origin"]["run"], e["origin"]["key"]))

    def fields(self, name="made"):
        return runsets.schema.fields(self.view(name).features)

    def stored(self, key, name="made"):
        """Returns one feature of each record as it is stored, by run."""
        from projects import records
        from runsets.codecs import example_parsing

        latest = max(self.data_dir.glob(f"runset/{name}/*.0.0"), key=lambda p: int(p.name[:-4]))
        return {
            run: example_parsing.values(first, example_parsing.scan(first)[key])
            for run, (first, *_) in sorted(records(latest).items())
        }


def reasons(result):
    return {run.name.removeprefix("demo.hdf5/"): run.reason for run in result.runs}
