"""Exporting in a format that holds decoded examples: its shards in `data/`, and a card."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import IO, ClassVar, Protocol

from runsets import schema
from runsets.errors import abridged
from runsets.executors.progress import track
from runsets.exports import examples
from runsets.exports.columns import Column, Form, columns_of
from runsets.exports.destination import Destination
from runsets.exports.examples import Example
from runsets.exports.source import Source
from runsets.exports.written import ANY_FOLDER, Written, download_note
from runsets.fs import files
from runsets.fs.filesystem import Stage
from runsets.reports import outline
from runsets.reports.cards import card

DATA = "data"
CARD = "README.md"


class Format(Protocol):
    """A way to store decoded examples."""

    title: ClassVar[str]
    # Whether its reader gives a 16-bit grey picture's values.
    deep_grey: ClassVar[bool]

    def write_shard(
        self, file: IO[bytes], columns: Mapping[str, Column], rows: "Rows", most_bytes: int
    ) -> None:
        """Writes examples until the file has `most_bytes` or none is left."""

    def shard_name(self, split: str, number: int, count: int) -> str: ...

    def load_line(
        self, folder: str, columns: Mapping[str, Column], shards: Mapping[str, list[str]]
    ) -> str:
        """Returns the Python that opens the export. `shards` has each split's files."""

    def beside(
        self, columns: Mapping[str, Column], shards: Mapping[str, list[str]], markdown: str
    ) -> dict[str, bytes]:
        """Returns the files that lie beside the shards' folder, given the card's text."""

    def stored_as(self, columns: Mapping[str, Column]) -> dict[str, str]:
        """Returns how each field is stored in the shards that were written, for the card."""


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `runsets.export` that shape such an export."""

    keep_jpeg: bool
    shard_bytes: int
    progress: bool


class Rows:
    """A split's examples, which one shard after another takes from.

    Attributes:
      split: Its name in the export.
      taken: How many are gone.
    """

    def __init__(
        self, split: str, stream: Iterator[Example], total: int, advance: Callable[[], None]
    ) -> None:
        self.split = split
        self._stream = stream
        self._total = total
        self._advance = advance
        self.taken = 0

    @property
    def left(self) -> int:
        return self._total - self.taken

    def take(self) -> Example:
        example = next(self._stream)
        self.taken += 1
        self._advance()
        return example


def export(source: Source, folder: str, format: Format, options: Options) -> Written:
    """Writes the splits into a folder, in the place of an earlier export."""
    destination = Destination(folder, DATA, owns_parent=True)
    declared = columns_of(source.snapshot.features, deep_grey=format.deep_grey)
    with destination.claimed():
        try:
            return _export(source, destination, format, declared, options)
        except examples.NotTextError:
            # A column has one type. This is too rare to read all text first in every export.
            columns = examples.with_bytes_found(source, declared)
        written = _export(source, destination, format, columns, options)
    binary = [path for path in columns if columns[path] != declared[path]]
    note = f"Exported as bytes, since some of the text is not UTF-8: {abridged(binary)}."
    return dataclasses.replace(written, notes=(*written.notes, note))


def _export(
    source: Source,
    destination: Destination,
    format: Format,
    columns: Mapping[str, Column],
    options: Options,
) -> Written:
    reader = examples.ExampleReader(source, columns, keep_jpeg=options.keep_jpeg)
    sizes = source.sizes
    shards = {}
    with destination.stage() as stage:
        with track("Exporting", sum(sizes.values()), "examples", show=options.progress) as advance:
            for split, size in sizes.items():
                rows = Rows(split, reader.read(split), size, advance)
                shards[split] = _write_split(stage, rows, format, columns, options)
        names = {split: list(each) for split, each in shards.items()}
        markdown = card.of_export(
            source.snapshot,
            source.data_dir,
            format=format.title,
            splits=_outline(source, shards),
            load=format.load_line(ANY_FOLDER, columns, names),
            stored_as=format.stored_as(columns),
        )
        all_shards = {name: size for each in shards.values() for name, size in each.items()}
        destination.publish(stage, all_shards, beside=format.beside(columns, names, markdown))
    notes = _picture_notes(columns, reader.kept_jpegs)
    folder = destination.parent
    if files.is_url(folder):
        notes += (download_note(folder),)
        folder = ANY_FOLDER
    return Written(shards, format.load_line(folder, columns, names), notes=notes)


def _write_split(
    stage: Stage,
    rows: Rows,
    format: Format,
    columns: Mapping[str, Column],
    options: Options,
) -> dict[str, int]:
    """Returns the size of each shard, by name."""
    drafts: dict[str, int] = {}
    while rows.left:
        draft = f"draft-{len(drafts)}"
        with open(stage.local_path(draft), "xb") as file:
            format.write_shard(file, columns, rows, options.shard_bytes)
            drafts[draft] = file.tell()
        stage.set_aside(draft)
    shards = {}
    for number, (draft, size) in enumerate(drafts.items()):
        name = format.shard_name(rows.split, number, len(drafts))
        stage.rename(draft, name)
        shards[name] = size
    return shards


def _outline(source: Source, shards: Mapping[str, Mapping[str, int]]) -> list[outline.Split]:
    stored = {split.name: split for split in outline.splits(source.snapshot.manifest)}
    return [
        dataclasses.replace(
            stored[source.splits[name]], name=name, shards=len(sizes), bytes=sum(sizes.values())
        )
        for name, sizes in shards.items()
    ]


def _picture_notes(columns: Mapping[str, Column], kept_jpegs: set[str]) -> tuple[str, ...]:
    notes = []
    arrays = [
        path
        for path, column in columns.items()
        if isinstance(column.field.leaf, schema.Image) and column.form is Form.NUMBERS
    ]
    if arrays:
        notes.append(
            f"Exported as arrays, since the reader would alter such pictures: {abridged(arrays)}."
        )
    if kept_jpegs:
        notes.append(
            f"JPEG files are kept as they are: {abridged(sorted(kept_jpegs))}. Decoders round "
            "their pixels differently. For a view's very values, use --jpeg-as-png."
        )
    return tuple(notes)
