"""A tiny kind of run for tests that make hundreds of builds, and ways to damage the results."""

import os
import pathlib
import random
import subprocess
import sys

import numpy as np

import runsets
from runsets import schema
from runsets.store.snapshot import Snapshot

LAYOUTS = [(a, b) for a in ("link", "pack") for b in ("tfrecord", "array_record")]
# The command line, with Ctrl-C even if the tests run in the background.
_MAIN = (
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    "from runsets.cli.main import main; main()"
)


@runsets.register_reader
class TallyReader(runsets.Reader):
    """Each line of a .tally file is one example: a number, and how many bytes to give it.

    The datasets in data/format_1 were read by this, so its output must never change.
    """

    kind = "tally"
    version = 1
    detected = False

    scale: int = 1

    def find(self, folder):
        return [folder.run(name) for name in folder.files if name.endswith(".tally")]

    def read(self, run):
        features = {
            "number": schema.Tensor((), "int64"),
            "parity": schema.Label(["even", "odd"]),
            "bytes": schema.Tensor((None,), "uint8", "bytes"),
        }
        return runsets.Contents(enumerate(map(self.example, run.read().splitlines())), features)

    def example(self, line):
        number, size = map(int, line.split())
        content = ((np.arange(size) + number) % 251).astype(np.uint8)
        return {"number": number * self.scale, "parity": number % 2, "bytes": content}


class Tallies:
    """A source of tally runs and a data directory. No number occurs twice."""

    def __init__(self, folder, *, kind="tally", data_dir=None, **settings):
        self.source = pathlib.Path(folder) / "source"
        self.data_dir = data_dir or pathlib.Path(folder) / "data"
        self.settings = {"kind": kind, "split": "train", "name": "tally", **settings}
        self.source.mkdir(parents=True, exist_ok=True)
        self._next = 0

    def write(self, *names, examples=3, size=20):
        """Adds runs, or gives them new content."""
        for name in names:
            numbers = range(self._next, self._next + examples)
            self._next += examples
            self.path(name).write_text("".join(f"{number} {size}\n" for number in numbers))
        return self

    def path(self, name):
        return self.source / f"{name}.tally"

    def numbers(self):
        """Returns what a snapshot of the source should hold."""
        texts = (path.read_text() for path in self.source.glob("*.tally"))
        return sorted(int(line.split()[0]) for text in texts for line in text.splitlines())

    def build(self, **options):
        defaults = {"data_dir": self.data_dir, "workers": 0, "progress": False, "yes": True}
        return runsets.build(self.source, **defaults | self.settings | options)

    def verify(self, dataset="tally", **options):
        return runsets.verify(dataset, **{"data_dir": self.data_dir, "progress": False} | options)

    def gc(self, **options):
        return runsets.gc(data_dir=self.data_dir, **options)

    def rm(self, *names, **options):
        return runsets.rm(*names, data_dir=self.data_dir, **options)

    def snapshot(self, version, name="tally"):
        return self.data_dir / "runset" / name / f"{version}.0.0"

    def cached(self):
        return sorted(path.name for path in self.data_dir.glob("*_run/*-*-*-*-*"))

    def temporary(self):
        return sorted(self.data_dir.rglob(".runsets-tmp-*"))

    def build_command(self, *arguments, **options):
        """Starts `runsets build` in a process group of its own."""
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in self.settings.items()]
        return start(
            "build", self.source, "--data-dir", self.data_dir, *flags, *arguments, **options
        )


def start(*arguments, before=(), forks=False, **options):
    """Starts the `runsets` command, with the words `before` in front of Python's.

    It has the tests' readers, and so NumPy, which makes its workers fresh interpreters. One that
    `forks` must be given its reader as MODULE:CLASS.
    """
    main = _MAIN if forks else f"import misbehaving; {_MAIN}"
    words = [*before, sys.executable, "-c", main, *arguments]
    here, inherited = str(pathlib.Path(__file__).parent), os.environ.get("PYTHONPATH")
    return subprocess.Popen(
        list(map(str, words)),
        env={**os.environ, "PYTHONPATH": os.pathsep.join([here, *filter(None, [inherited])])},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


def numbers(path):
    """Returns the numbers in a snapshot, sorted."""
    from runsets.codecs import example_parsing

    snapshot = Snapshot(str(path))
    records = (record for name in snapshot.runs for record in snapshot.picks(name).records())
    return sorted(
        int(example_parsing.values(r, example_parsing.scan(r)["number"])[0]) for r in records
    )


def stock_numbers(name, data_dir):
    """Returns the same, as stock TFDS reads them."""
    import tensorflow_datasets as tfds

    builder = tfds.builder(name, data_dir=data_dir)
    if builder.info.file_format.value == "array_record":
        examples = tfds.data_source(name, data_dir=data_dir, split="all")
        examples = [examples[i] for i in range(len(examples))]
    else:
        examples = tfds.as_numpy(tfds.load(name, data_dir=data_dir, split="all"))
    return sorted(int(example["number"]) for example in examples)


def files_of(path, run):
    """Returns the shard and the index that hold a run's first example."""
    paths = Snapshot(str(path)).picks(f"{run}.tally").shards[0]
    return pathlib.Path(paths.data), pathlib.Path(paths.index)


def flip(path, *, at=None, within=None):
    """Changes one bit in place, so that every hard link sees it."""
    data = path.read_bytes()
    if within is not None:
        at = data.index(within) + len(within) // 2
    at = random.Random(len(data)).randrange(len(data)) if at is None else at
    with open(path, "r+b") as file:
        file.seek(at)
        file.write(bytes([data[at] ^ 1]))


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def disk_usage(folder):
    """Returns the bytes below a folder, counting hard links once."""
    stats = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum({stat.st_ino: stat.st_size for stat in stats}.values())
