"""A folder of Kubric runs and a data directory, as the pipeline's tests use them."""

import json
import pathlib
import shutil
import subprocess
import sys

import runsets
from runsets.codecs import example_parsing
from runsets.store.snapshot import Snapshot

ROOT = pathlib.Path(__file__).resolve().parents[2]
DUMMY_DATA = ROOT / "dummy_data"
SAMPLE_RUNS = sorted(path for path in DUMMY_DATA.iterdir() if path.is_dir())


class Project:
    def __init__(self, folder, name="scenes"):
        self.source = folder / "renders"
        self.data_dir = folder / "data"
        self.name = name
        self.source.mkdir(parents=True)
        self._made = 0

    def add(self, *names, source=None):
        """Adds real runs, each with content of its own."""
        for name in names:
            path = (source or self.source) / str(name)
            shutil.copytree(SAMPLE_RUNS[self._made % len(SAMPLE_RUNS)], path)
            self.edit(path)
        return self

    def edit(self, name):
        """Gives a run a seed that no other has."""
        self._made += 1
        path = self.source / str(name) / "metadata.json"
        metadata = json.loads(path.read_text())
        metadata["metadata"]["seed"] = 1000 + self._made
        path.write_text(json.dumps(metadata))

    def remove(self, *names):
        for name in names:
            shutil.rmtree(self.source / str(name))

    def build(self, *sources, **options):
        defaults = {"name": self.name, "data_dir": self.data_dir, "workers": 0, "progress": False}
        return runsets.build(list(sources) or self.source, **defaults | options)

    def refresh(self, **options):
        """Builds from the inherited sources."""
        defaults = {"name": self.name, "data_dir": self.data_dir, "workers": 0, "progress": False}
        return runsets.build(**defaults | options)

    def versions(self):
        return sorted(path.name for path in (self.data_dir / "runset" / self.name).glob("*.0.0"))


def statuses(result):
    return {run.name: run.status for run in result.runs}


def splits_of(result):
    return {run.name: run.split for run in result.runs if run.split and run.status != "removed"}


def records(path):
    """Returns a snapshot's serialized examples, as lists by run name."""
    snapshot = Snapshot(str(path))
    return {name: list(snapshot.picks(name).records()) for name in snapshot.runs}


def text_field(record, key):
    return example_parsing.values(record, example_parsing.scan(record)[key])[0].decode()


def tree(folder):
    """Returns the bytes of every file below a folder, by relative path."""
    paths = sorted(pathlib.Path(folder).rglob("*"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def command(*arguments, **options):
    """Runs the `runsets` command in a process of its own."""
    words = [sys.executable, "-m", "runsets", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def once_before(monkeypatch, module, name, action):
    """Has something happen just before the next call of a module's function."""
    real = getattr(module, name)

    def once(*arguments):
        monkeypatch.setattr(module, name, real)
        action()
        return real(*arguments)

    monkeypatch.setattr(module, name, once)
