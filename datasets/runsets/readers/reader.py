"""What a reader is: the one class to write for a new kind of run."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

from runsets.readers.runs import Folder, Run
from runsets.store.about import About

if TYPE_CHECKING:
    from runsets.display import Display
    from runsets.schema import Field


@dataclasses.dataclass(frozen=True)
class Contents:
    """What a reader makes of one run.

    Attributes:
      examples: (key, example) pairs, which may be lazy. Keys are unique within the run. An
        example is a nested dict of values, or a serialized tf.Example with declared features.
      features: A dict of `runsets.schema` or `tfds.features` features. By default they are
        inferred, which holds all the run's examples in memory.
      warnings: Messages for the user. The list may grow while `examples` is consumed.
      checked: Whether the reader guarantees that its serialized examples fit the features.
        Otherwise each is checked, down to its pictures.

    Example:
      contents = runsets.Contents([("first", {"depth": 1.5}), ("second", {"depth": 2.0})])
    """

    examples: Iterable[tuple[str | int, Mapping[str, Any] | bytes]]
    features: Any = None
    warnings: list[str] = dataclasses.field(default_factory=list)
    checked: bool = dataclasses.field(default=False, kw_only=True)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Reader:
    """Turns one kind of run into examples.

    A subclass is a frozen dataclass whose fields are its options, each with a default and
    annotated as `str`, `int`, `float`, `bool` or a tuple of one of those, or also None.
    Methods raise `DataError` for a bad run, naming the file; the caller names the run. They
    raise `UnfinishedError` for one that is still being written, which then waits.

    Attributes:
      kind: The name given to `--kind`.
      version: Raise it whenever the same run and options would give another output.
      builder: The TFDS name of the per-run builder; by default `<kind>_run`.
      detected: Whether the kind is tried on sources for which no kind is given.
      written_last: Files that a run gains when it is finished, if it has them at all. Runs
        without them never set the features while another run has them.

    Example:
      @runsets.register_reader
      class SonarReader(runsets.Reader):
          kind = "sonar"
          scale: float = 1.0

          def find(self, folder):
              return [folder.run(name) for name in folder.files if name.endswith(".sonar")]

          def read(self, run):
              depths = [float(word) * self.scale for word in run.read().split()]
              return runsets.Contents(enumerate({"depth": depth} for depth in depths))

      runsets.build("dives", kind="sonar", options={"scale": 0.3048})
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    builder: ClassVar[str] = ""
    detected: ClassVar[bool] = True
    written_last: ClassVar[tuple[str, ...]] = ()
    # Raised when `fingerprint` changes for some runs only. All are then hashed again, once.
    _fingerprint_version: ClassVar[int] = 1
    # The parts of a fingerprint by which a recording is known after a tool has renumbered it.
    _known_by: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    def _version_in_use(self) -> object:
        """Returns the version in a run's UUID. A fix may concern only some of the options."""
        return self.version

    def _source_bytes(self, run: Run) -> int:
        """Returns what a run takes in its source, where other runs may share its files."""
        return sum(stat[0] for stat in run.files.values())

    def _split_error(self, run: Run) -> str | None:
        """Returns why the source's own split for one of `divide`'s runs cannot be told, if so."""
        return None

    def find(self, folder: Folder) -> Iterable[Run]:
        """Returns the runs in one folder, judging by file names alone.

        Every build calls this for every folder of the source, so it opens no file.

        Example:
          def find(self, folder):
              return [folder.run()] if "readings.json" in folder.files else []

        Args:
          folder: The listed folder, whose `run` method makes the runs.
        """
        raise NotImplementedError

    def _find_among(self, folder: Folder, paths: Collection[str]) -> Iterable[Run]:
        """Returns the runs of a source that names single files of a folder."""
        return [run for run in self.find(folder) if run.path in paths]

    def divide(self, run: Run) -> Iterable[Run]:
        """Returns the runs inside what `find` returned, each made by `run.piece`.

        This may open files. Its result is remembered until one of them changes.

        Example:
          def divide(self, run):
              return [run.piece(dive) for dive in json.loads(run.read())]

        Args:
          run: A run that `find` returned.
        """
        return [run]

    def members(self, run: Run) -> Mapping[str, Run]:
        """Returns the episodes of a run that joins several, by their parts; by default none.

        `--exclude` and `--assign` then reach them, and a build sees them change split. Such a run's
        part ends in a range, as `dive_0-9` does, and its fingerprint has each member's digest.

        Example:
          def members(self, run):
              return {dive: run.piece(dive, detail=[dive]) for dive in run.detail}

        Args:
          run: A run that `divide` returned.
        """
        return {}

    def with_members(self, run: Run, parts: Sequence[str]) -> Run:
        """Returns the same run with only some of its `members`.

        Example:
          def with_members(self, run, parts):
              return run.piece(run.part, detail=list(parts))

        Args:
          run: A run that has members.
          parts: The parts of the members that stay.
        """
        raise NotImplementedError

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        """Returns digests, by name, of everything in the source that shapes the run's output.

        The names tell the user what changed. Override this for a run that is part of a file,
        so that changing one part does not convert the others again.

        Example:
          def fingerprint(self, run):
              dive = json.dumps(json.loads(run.read())[run.part])
              return {"dive": hashlib.sha256(dive.encode()).hexdigest()}

        Args:
          run: A run that `divide` returned.
        """
        found = run.file_digests()
        if len(found) == 1 and run.path != run.folder:
            # A file's name is the run's name, and a renamed run has the same content.
            found = {"content": next(iter(found.values()))}
        return {**found, "part": run.part} if run.part else found

    def read(self, run: Run) -> Contents:
        """Returns the run's examples. Equal files and options must give equal examples.

        Example:
          def read(self, run):
              return runsets.Contents(enumerate(json.loads(run.read())[run.part]))

        Args:
          run: A run that `divide` returned.
        """
        raise NotImplementedError

    def about(self, runs: Iterable[Run]) -> Iterable[About]:
        """Returns what one source says of itself: its description, licence and so on.

        Every build calls this once for each source, in the calling process, so keep it quick.
        What is slow to learn can come from `divide`, in a run's `detail`. Distinct texts are
        joined, and a change in them publishes a snapshot without converting any run.

        Example:
          def about(self, runs):
              return [runsets.About(license="CC BY 4.0", supervised_keys=("echo", "depth"))]

        Args:
          runs: The source's runs, as `divide` returned them. They are made as they are taken.
        """
        return []

    def option_to_unite(
        self, found: "Field | None", expected: "Field | None"
    ) -> tuple[str, str] | None:
        """Returns an option and its value, if one would give runs that differ the same features.

        The build names it in its error. Values for an option that is a tuple are joined.

        Example:
          def option_to_unite(self, found, expected):
              return ("vary", found.path) if found and expected else None

        Args:
          found: A field as some runs have it, or None if they lack it.
          expected: The field as the other runs have it, or None.
        """
        return None

    def time_axes(self, fields: "Mapping[str, Field]") -> Mapping[str, int] | None:
        """Returns the time axis of each field that has one, or None if these are unknown.

        It is asked first about its own kind's datasets, with their options, and then about any
        other that has found no answer, such as a derived one. With none, the shapes decide.

        Example:
          def time_axes(self, fields):
              return {"sonar/echo": 1} if "sonar/echo" in fields else None

        Args:
          fields: A dataset's fields, by path.
        """
        return None

    @classmethod
    def make_display(cls) -> "Display | None":
        """Returns what tells pictures and reports the meaning of this kind's fields, if anything.

        No build calls this, so import the display here if importing it is slow.

        Example:
          @classmethod
          def make_display(cls):
              return SonarDisplay()  # A subclass of runsets.display.Display.
        """
        return None
