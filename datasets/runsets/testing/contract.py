"""The contract that every reader keeps, as a pytest suite for its author to subclass.

The tests build real datasets in temporary folders.
"""

import dataclasses
import json
import os
import pathlib
import pickle
import shutil
from collections.abc import Iterator, Mapping
from typing import ClassVar, cast

import pytest

import runsets
from runsets import digests
from runsets.edits.code import shipping
from runsets.errors import DataError
from runsets.fs import files
from runsets.fs.bucket import clients
from runsets.fs.bucket.services import Service
from runsets.pipeline.finding import search
from runsets.pipeline.finding.found import Found
from runsets.pipeline.results import BuildError, BuildResult
from runsets.readers import options, registry
from runsets.readers.reader import Reader
from runsets.readers.runs import Run
from runsets.store.manifest import Source
from runsets.store.snapshot import Snapshot
from runsets.testing import folder_bucket, values

__all__ = ["ReaderContract"]

_NAME = "contract"
_RUNS = 3
_MOST_DOWNLOADS = 1.1


class ReaderContract:
    """The pytest suite that every reader should pass.

    Subclass this under a name that starts with `Test`, set `kind`, and write `write_source`.

    Example:
      class TestImu(ReaderContract):
          kind = "imu"

          def write_source(self, folder, runs): ...

    Attributes:
      kind: A kind that is built in, registered or installed.
      options: The reader's options. Test other options with another subclass.
    """

    kind: ClassVar[str]
    options: ClassVar[Mapping[str, object]] = {}

    def write_source(self, folder: pathlib.Path, runs: int) -> None:
        """Writes this many small, different runs into an empty folder.

        Asked for one more, it must write the same runs again and add one.

        Example:
          def write_source(self, folder, runs):
              for day in range(runs):
                  (folder / f"{day}.txt").write_text(f"day {day}")

        Args:
          folder: The source. It exists already.
          runs: How many runs to write.
        """
        raise NotImplementedError("A subclass of ReaderContract must define write_source.")

    def file_to_damage(self, run: Run) -> str:
        """Returns the name of a file that the run cannot do without; by default its largest.

        Example:
          def file_to_damage(self, run):
              return "metadata.json"

        Args:
          run: One of those that `write_source` wrote. The name is a key of its `files`.
        """
        return max(run.files, key=lambda name: run.files[name][0])

    def damage(self, content: bytes) -> list[bytes]:
        """Returns versions of that file which the reader must refuse: cut off, empty, foreign.

        Example:
          def damage(self, content):
              return [content[:-1]]  # In this format, an empty file is a run without examples.

        Args:
          content: The bytes of the undamaged file.
        """
        odd_half = len(content) // 2 | 1
        return [content[:odd_half], b"", b"\xff\x00not this format" * 9]

    @pytest.fixture(scope="class")
    @classmethod
    def built(cls, tmp_path_factory: pytest.TempPathFactory) -> "_Project":
        """A source that has been built once. The tests change only copies of it."""
        return cls()._built(tmp_path_factory.mktemp("contract"))

    def test_every_run_is_converted(self, built: "_Project") -> None:
        found = {run.name: (run.status, run.examples) for run in built.result.runs}
        assert len(found) == _RUNS, f"Expected {_RUNS} runs, found {found}"
        for status, examples in found.values():
            assert status == "built" and examples, f"Found {found}"

    def test_the_kind_is_detected(self, built: "_Project") -> None:
        if type(built.reader).detected:
            found = search.detect(Source(files.normalize(built.source)), str(built.data_dir))
            assert found == self.kind, f"The source is taken for kind {found}"

    def test_finding_goes_by_names_alone(self, built: "_Project", tmp_path: pathlib.Path) -> None:
        copy = built.copy(tmp_path)
        for path in _files(copy.source):
            path.write_bytes(bytes(path.stat().st_size))
        found = [(each.name, each.failure) for each in copy.found()]
        expected = [(each.name, each.failure) for each in built.found()]
        assert found == expected, f"With other content `find` gives {found}, not {expected}"

    def test_the_source_is_only_read(self, built: "_Project") -> None:
        changed = sorted({path for path, *_ in built.before ^ _state(built.source)})
        assert not changed, f"The build wrote to {changed}"

    def test_the_reader_and_its_runs_survive_the_way_to_a_worker(self, built: "_Project") -> None:
        reader = built.reader
        assert pickle.loads(shipping.dumps(reader)) == reader, "Pickling changes the reader"
        recorded = json.loads(json.dumps(options.chosen(reader)))
        assert options.configure(type(reader), recorded) == reader, f"{recorded} loses options"
        for run in built.runs():
            assert pickle.loads(pickle.dumps(run)) == run, f"Pickling changes run {run.name}"
            assert json.loads(json.dumps(run.detail)) == run.detail, f"{run.detail} is not JSON"

    def test_equal_input_gives_equal_bytes_in_another_place_and_process(
        self, built: "_Project", tmp_path: pathlib.Path
    ) -> None:
        copy = built.copy(tmp_path)
        for path in _files(copy.source):
            os.utime(path, (1e9, 1e9))
        copy.build(workers=1)
        found = {run.name: run.uuid for run in copy.result.runs}
        expected = {run.name: run.uuid for run in built.result.runs}
        assert found == expected, "The runs' fingerprints depend on a path, a time or a process"
        assert copy.shards() == built.shards(), "The examples differ from build to build"

    def test_both_ways_of_reading_give_what_the_reader_yielded(self, built: "_Project") -> None:
        import tensorflow_datasets as tfds

        features = Snapshot(str(built.result.path)).features
        builder = tfds.builder_from_directory(built.result.path)
        stock = {
            (example["origin"]["run"].decode(), example["origin"]["key"].decode()): example
            for example in tfds.as_numpy(builder.as_dataset(split="all"))
        }
        for run in built.runs():
            view = runsets.open(_NAME, run=run.name, data_dir=built.data_dir)
            yielded = list(built.reader.read(run).examples)
            assert len(view) == len(yielded), f"Run {run.name} has {len(view)} examples"
            for (key, example), ours in zip(yielded, view, strict=True):
                if isinstance(example, bytes):
                    example = values.parsed_by_tfds(example, builder.info.features)
                for way, found in (("TFDS", stock.pop((run.name, str(key)))), ("open", ours)):
                    where = f"Run {run.name}, example {key}, read with {way}"
                    values.assert_equal(features, found, example, where)
        assert not stock, f"No reader yielded {list(stock)}"

    def test_only_a_new_run_is_converted(self, built: "_Project", tmp_path: pathlib.Path) -> None:
        copy = built.copy(tmp_path, with_data=True)
        statuses = {run.status for run in copy.build().runs}
        assert statuses == {"reused"}, f"Found {statuses} though nothing changed"
        shutil.rmtree(copy.source)
        self._project(tmp_path, _RUNS + 1)
        found = {run.name: run.status for run in copy.build().runs}
        expected = ["built"] + ["reused"] * _RUNS
        assert sorted(found.values()) == expected, (
            f"Found {found} after adding one run. Either `write_source` wrote the earlier runs "
            "differently this time, or their fingerprints depend on the new one."
        )

    def test_a_bucket_gives_the_same_and_each_byte_is_downloaded_about_once(
        self, built: "_Project", tmp_path: pathlib.Path, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        copy = built.copy(tmp_path)
        bucket = folder_bucket.FolderBucket(tmp_path)
        client = clients.Client(cast(Service, bucket))
        monkeypatch.setattr(clients, "of", lambda scheme, name: client)
        copy.build(source=f"{folder_bucket.URL}/{copy.source.name}")
        assert copy.shards() == built.shards(), "The examples differ from those of the disk"
        times = bucket.downloaded / bucket.size
        assert times <= _MOST_DOWNLOADS, f"The source was downloaded {times:.1f} times"

    def test_a_damaged_file_fails_by_name(self, built: "_Project", tmp_path: pathlib.Path) -> None:
        copy = built.copy(tmp_path, with_data=True)
        run = copy.runs()[-1]
        name = self.file_to_damage(run)
        path = pathlib.Path(run.folder, name)
        for content in self.damage(path.read_bytes()):
            path.write_bytes(content)
            with pytest.raises(BuildError) as caught:
                copy.build()
            message = str(caught.value)
            failed = [each.name for each in caught.value.result.runs if each.status == "failed"]
            assert any(map(run.name.startswith, failed)), f"{run.name} did not fail: {message}"
            # A build turns any exception into a failed run, but only this is worded for users.
            with pytest.raises(DataError) as refusal:
                copy.read_all()
            assert name in str(refusal.value), f"The error does not name {name}: {refusal.value}"

    def _built(self, folder: pathlib.Path) -> "_Project":
        project = self._project(folder, _RUNS)
        project.before = _state(project.source)
        project.build()
        return project

    def _project(self, folder: pathlib.Path, runs: int) -> "_Project":
        project = _Project(
            folder, options.configure(registry.reader_class(self.kind), self.options)
        )
        project.source.mkdir()
        self.write_source(project.source, runs)
        return project


class _Project:
    """A source, and the data directory that it is built into."""

    def __init__(self, folder: pathlib.Path, reader: Reader) -> None:
        self.source = folder / "source"
        self.data_dir = folder / "data"
        self.reader = reader
        self.result = BuildResult()
        self.before: set[tuple[str, int, str]] = set()

    def build(self, workers: int = 0, source: str | None = None) -> BuildResult:
        self.result = runsets.build(
            source or self.source,
            name=_NAME,
            data_dir=self.data_dir,
            kind=self.reader.kind,
            options=options.chosen(self.reader),
            workers=workers,
            progress=False,
        )
        return self.result

    def copy(self, folder: pathlib.Path, *, with_data: bool = False) -> "_Project":
        copy = _Project(folder, self.reader)
        shutil.copytree(self.source, copy.source)
        if with_data:
            shutil.copytree(self.data_dir, copy.data_dir)
        return copy

    def found(self) -> list[Found]:
        source = Source(files.normalize(self.source))
        return search.search(source, self.reader, str(self.data_dir)).runs

    def runs(self) -> list[Run]:
        runs = []
        for found in self.found():
            if found.failure:
                raise DataError(found.failure.reason)
            for run in self.reader.divide(found.unpack()):
                name = f"{found.name}/{run.part}" if run.part else found.name
                runs.append(dataclasses.replace(run, name=name))
        return runs

    def read_all(self) -> None:
        for run in self.runs():
            self.reader.fingerprint(run)
            list(self.reader.read(run).examples)

    def shards(self) -> dict[str, bytes]:
        paths = pathlib.Path(str(self.result.path)).glob("*.tfrecord-*")
        return {path.name: path.read_bytes() for path in paths}


def _files(folder: pathlib.Path) -> Iterator[pathlib.Path]:
    return (path for path in folder.rglob("*") if path.is_file())


def _state(folder: pathlib.Path) -> set[tuple[str, int, str]]:
    """Returns the path, time and digest of a folder and of all that it holds."""
    state = set()
    for path in (folder, *folder.rglob("*")):
        digest = digests.of_bytes(path.read_bytes()) if path.is_file() else ""
        state.add((str(path), path.stat().st_mtime_ns, digest))
    return state
