"""The manifest: a snapshot's settings, runs and shards. docs/formats.md describes each key."""

import dataclasses
import itertools
import re
from typing import Any

from runsets import pickling
from runsets.fs.document_format import since, version_needed
from runsets.shards.shard import ShardInfo
from runsets.store import layout
from runsets.store.about import About
from runsets.store.receipts import RunId

FORMAT_VERSION = 2

_WORD = re.compile(r"[\w-]+", re.ASCII)


def names_code(kind: str) -> bool:
    """Returns whether a kind is a file or a class of the user's, and not a registered name."""
    return kind.endswith(".py") or ":" in kind


@dataclasses.dataclass(frozen=True, kw_only=True)
class Edits:
    """The edits of a dataset or of one source, in the order in which they apply.

    Attributes:
      table: The files' absolute paths.
      map: The functions' names, as `edits.code.names` writes them.
    """

    rename: dict[str, str] = dataclasses.field(default_factory=dict, metadata=since(2))
    table: tuple[str, ...] = dataclasses.field(default=(), metadata=since(2))
    set: dict[str, Any] = dataclasses.field(default_factory=dict, metadata=since(2))
    map: tuple[str, ...] = dataclasses.field(default=(), metadata=since(2))
    drop: tuple[str, ...] = dataclasses.field(default=(), metadata=since(2))
    cast: dict[str, str] = dataclasses.field(default_factory=dict, metadata=since(2))
    resize: dict[str, str] = dataclasses.field(default_factory=dict, metadata=since(2))
    encode: dict[str, str] = dataclasses.field(default_factory=dict, metadata=since(2))

    def edits(self) -> dict[str, Any]:
        """Returns the edits that are in use, by name."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(Edits)}
        return {name: value for name, value in values.items() if value}


@dataclasses.dataclass(frozen=True)
class Source(Edits):
    """Where runs are found: a folder, a file or a glob. Its edits come before the dataset's.

    Attributes:
      label: The prefix of its runs' names, if any.
      automatic: Whether runsets chose the label, because names collided.
      run_labels: The labels of single runs whose names collided after others were published.
      kind: Its own, in place of the dataset's.
      options: Its own, on top of the dataset's.
    """

    path: str
    label: str = ""
    automatic: bool = False
    run_labels: dict[str, str] = dataclasses.field(default_factory=dict)
    kind: str | None = dataclasses.field(default=None, metadata=since(2))
    options: dict[str, Any] = dataclasses.field(default_factory=dict, metadata=since(2))

    def bare(self) -> "Source":
        """Returns the source with its labels, but no kind, options or edits of its own."""
        return Source(self.path, self.label, self.automatic, self.run_labels)


@dataclasses.dataclass(frozen=True)
class Parent:
    """A snapshot that a dataset was derived from. `runs` is a digest of their UUIDs and splits."""

    dataset: str
    path: str
    runs: str


@dataclasses.dataclass(frozen=True)
class Derivation:
    """What a derived dataset rests on, besides its function.

    Attributes:
      inputs: The version of each package that the function uses, and the digest of each file
        that it was seen to read.
    """

    parents: tuple[Parent, ...]
    inputs: dict[str, str]


@dataclasses.dataclass(frozen=True, slots=True)
class RuledOut:
    """A cached run that is left out, and the condition of `exclude_where` that it meets."""

    builder: str
    uuid: str
    rule: str


@dataclasses.dataclass(frozen=True)
class Settings(Edits):
    """All that shapes a dataset. The next build inherits it.

    Attributes:
      split: Ratios by split, in order; None for the source's own splits, else the default.
      assign: A split by glob. The last that matches a run's name wins.
      pins: A split by group, for groups that were placed to fill an empty split.
      assign_where: A split by condition in SQL. The last that a group meets wins.
      hold, held: How many groups each split is to hold; a split by group, in the order of choosing.
      ruled_out: The runs in the sources that `exclude_where` leaves out, by name.
      depends: The absolute paths of the files and folders that the user's code reads.
      about: What the sources say of themselves. `description` and `supervised_keys` override it.
      encodings: For runs of built datasets by name, the tensors that are stored in another
        encoding, to match the other runs.
    """

    sources: tuple[Source, ...] = ()
    kind: str | None = None
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    split: dict[str, float] | None = None
    group_by: str | None = None
    assign: dict[str, str] = dataclasses.field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    on_error: str = "fail"
    layout: str = "link"
    file_format: str = "tfrecord"
    seed: int = 0
    pins: dict[str, str] = dataclasses.field(default_factory=dict)
    description: str = ""
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)
    preset: str | None = dataclasses.field(default=None, metadata=since(2))
    depends: tuple[str, ...] = dataclasses.field(default=(), metadata=since(2))
    code_version: str | None = dataclasses.field(default=None, metadata=since(2))
    supervised_keys: tuple[str, ...] = dataclasses.field(default=(), metadata=since(2))
    about: About = dataclasses.field(default=About(), metadata=since(2))
    ready: str | None = dataclasses.field(default=None, metadata=since(2))
    min_age: str | None = dataclasses.field(default=None, metadata=since(2))
    derivation: Derivation | None = dataclasses.field(default=None, metadata=since(2))
    assign_where: dict[str, str] = dataclasses.field(default_factory=dict, metadata=since(2))
    exclude_where: tuple[str, ...] = dataclasses.field(default=(), metadata=since(2))
    hold: dict[str, int] = dataclasses.field(default_factory=dict, metadata=since(2))
    balance_by: str | None = dataclasses.field(default=None, metadata=since(2))
    held: dict[str, str] = dataclasses.field(default_factory=dict, metadata=since(2))
    ruled_out: dict[str, RuledOut] = dataclasses.field(default_factory=dict, metadata=since(2))
    encodings: dict[str, dict[str, str]] = dataclasses.field(
        default_factory=dict, metadata=since(2)
    )
    keep: int | None = dataclasses.field(default=None, metadata=since(2))

    def published_about(self) -> About:
        """Returns what the dataset says of itself: the user's words, or else its sources'."""
        return dataclasses.replace(
            self.about,
            description=self.description or self.about.description,
            supervised_keys=self.supervised_keys or self.about.supervised_keys,
        )

    def kinds(self) -> list[str]:
        """Returns the kinds that its sources are read as, each once."""
        used = [each.kind or self.kind for each in self.sources] or [self.kind]
        return list(dict.fromkeys(filter(None, used)))

    def code_names(self) -> list[str]:
        """Returns the names of all the code that a build with these settings would load."""
        groups: list[Source | Settings] = [self, *self.sources]
        kinds = [each.kind for each in groups if each.kind and names_code(each.kind)]
        return sorted({*kinds, *(name for each in groups for name in each.map)})

    def conversion(self) -> object:
        """Returns all that says how runs are converted, for comparing."""
        own = [(each.kind, each.options, each.edits()) for each in self.sources]
        in_use = [each for each in own if any(each)]
        return self.kind, self.options, self.preset, self.edits(), in_use

    def __post_init__(self) -> None:
        if self.layout not in layout.LAYOUTS or self.file_format not in layout.FILE_FORMATS:
            raise ValueError(f"unknown layout {self.layout!r} or format {self.file_format!r}")


@pickling.by_fields
@dataclasses.dataclass(frozen=True, slots=True)
class RunEntry:
    """One published run. `builder`, `digest` and `recipe` are as in `RunId`.

    Attributes:
      shards: How many shards the converted run has.
      source: Its path when it was published; None for a run that the snapshots own.
      source_split: The split that its source gave it, if any.
    """

    name: str
    builder: str
    uuid: str
    split: str
    examples: int
    shards: int
    digest: str
    recipe: str
    source: str | None
    source_split: str | None = None
    codecs: str = ""
    warnings: tuple[str, ...] = ()

    def identity(self, file_format: str) -> RunId:
        return RunId(self.builder, self.name, self.digest, self.recipe, file_format)


@dataclasses.dataclass(frozen=True)
class Manifest:
    """What a snapshot holds.

    Attributes:
      version: The major version; a snapshot's TFDS version is `<version>.0.0`.
      created: When it was published, in ISO 8601 and UTC.
      features: As `features_json.to_json` gives them.
      runs: In the order in which they are linked, or handed to the shuffle.
      shards: Each split's shards, in order. A split without examples is absent.
      left_out: The reason, by name, for each run that failed and was skipped.
      shuffle_groups: For a packed split whose runs are not all shuffled together, the number of
        shards in each group of runs that are.
    """

    name: str
    version: int
    created: str
    settings: Settings
    features: dict[str, Any]
    runs: tuple[RunEntry, ...]
    shards: dict[str, tuple[ShardInfo, ...]]
    left_out: dict[str, str]
    shuffle_groups: dict[str, tuple[int, ...]] = dataclasses.field(
        default_factory=dict, metadata=since(2), kw_only=True
    )

    def __post_init__(self) -> None:
        self._check_names()
        for stem, names in self.features["labels"].items():
            "".join([stem, *names]).encode()  # Raises unless a label file can hold them.
        self._check_counts()
        self._check_groups()

    @property
    def dataset(self) -> str:
        """The name that `tfds.load` takes, such as `runset/scenes:2.0.0`."""
        return f"{layout.MASTER}/{self.name}:{self.version}.0.0"

    @property
    def splits(self) -> dict[str, int]:
        """The number of examples in each split."""
        return {
            split: sum(shard.examples for shard in shards) for split, shards in self.shards.items()
        }

    @property
    def format_version(self) -> int:
        """The earliest format that holds it. A run's entry is the same in every format."""
        return 2 if self.shuffle_groups else version_needed(self.settings)

    def group_firsts(self, split: str) -> list[int]:
        """Returns the number of each shuffle group's first shard, then the count of shards."""
        counts = self.shuffle_groups.get(split) or [len(self.shards[split])]
        return [0, *itertools.accumulate(counts)]

    def _check_names(self) -> None:
        """These become parts of paths, so none may lead out of its folder."""
        words = {word for run in self.runs for word in (run.builder, run.uuid, run.split)}
        invalid = [word for word in (*words, *self.shards) if not _WORD.fullmatch(word)]
        invalid += [stem for stem in self.features["labels"] if re.search(r"[/\\\0]", stem)]
        if not layout.DATASET_NAME.fullmatch(self.name):
            invalid.append(self.name)
        if invalid:
            raise ValueError(f"invalid name {invalid[0]!r}")

    def _check_counts(self) -> None:
        examples: dict[str, int] = {}
        shards: dict[str, int] = {}
        for run in self.runs:
            if not 0 <= run.shards <= run.examples:
                raise ValueError(f"impossible counts for run {run.name}")
            if run.examples:
                examples[run.split] = examples.get(run.split, 0) + run.examples
                shards[run.split] = shards.get(run.split, 0) + run.shards
        listed = {split: len(infos) for split, infos in self.shards.items()}
        has_empty_shard = any(info.examples < 1 for infos in self.shards.values() for info in infos)
        links_other_shards = self.settings.layout == "link" and shards != listed
        if has_empty_shard or links_other_shards or examples != self.splits:
            raise ValueError("the runs' counts differ from the shards'")

    def _check_groups(self) -> None:
        for split, counts in self.shuffle_groups.items():
            infos = self.shards.get(split, ())
            if min(counts, default=0) < 1 or sum(counts) != len(infos):
                raise ValueError(f"the shuffle groups of {split} differ from its shards")
            shard_ends = list(itertools.accumulate(info.examples for info in infos))
            group_ends = {shard_ends[end - 1] for end in itertools.accumulate(counts)}
            run_ends = itertools.accumulate(run.examples for run in self.runs if run.split == split)
            if not group_ends.issubset(run_ends):
                raise ValueError(f"a shuffle group of {split} ends inside a run")
