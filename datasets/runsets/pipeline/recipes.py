"""Each run's recipe: its source's reader and edits, with its own rows of the tables."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from runsets import digests
from runsets.edits.code.names import Code
from runsets.pipeline.finding.found import Found
from runsets.pipeline.recipe import Editing, Recipe, part
from runsets.readers.reader import Reader
from runsets.store.manifest import Settings, Source
from runsets.user_kinds import loading

if TYPE_CHECKING:
    from runsets.edits.sequence import EditSequence


def reader_for(source: Source, settings: Settings, code: Code) -> Reader:
    """Returns the reader of a source whose kind, or whose dataset's kind, is known."""
    kind = source.kind or settings.kind or ""
    return loading.reader(kind, {**settings.options, **source.options}, settings, code)


@dataclasses.dataclass(frozen=True)
class _OfSource:
    """A source's recipe, as far as it is the same for all of its runs."""

    recipe: Recipe
    sequence: "EditSequence | None"
    label: str


class Recipes:
    """The recipes of a dataset's runs. Making it reads the tables and loads the functions."""

    def __init__(self, settings: Settings, code: Code) -> None:
        self._encodings = settings.encodings
        self._sources = []
        self._loader = None
        for source in settings.sources:
            recipe = Recipe(reader_for(source, settings, code), settings.file_format)
            sequence = None
            if settings.preset or settings.edits() or source.edits():
                from runsets.edits.sequence import Loader  # It imports NumPy.

                self._loader = self._loader or Loader(code, settings)
                sequence = self._loader.sequence(source, settings)
                identity = part(sequence.settings), part(sequence.code)
                editing = Editing((), sequence.patterns, *identity)
                if not sequence.tables:
                    editing = dataclasses.replace(editing, steps=sequence.for_run("", "")[0])
                recipe = dataclasses.replace(recipe, editing=editing)
            self._sources.append(_OfSource(recipe, sequence, source.label))

    def of(self, run: Found) -> Recipe:
        """Returns a run's recipe, or raises DataError if a table has no single row for it."""
        recipe = self._with_rows(run)
        encodings = self._encodings.get(run.name)
        if not encodings:
            return recipe
        from runsets.edits.reencoding import Reencode  # It imports NumPy.

        steps = (*recipe.editing.steps, Reencode(encodings))
        settings = part([recipe.editing.settings, encodings])
        editing = dataclasses.replace(recipe.editing, steps=steps, settings=settings)
        return dataclasses.replace(recipe, editing=editing)

    def _with_rows(self, run: Found) -> Recipe:
        source = self._sources[run.source]
        if not source.sequence or not source.sequence.tables:
            return source.recipe
        steps, rows = source.sequence.for_run(run.name, source.label)
        editing = dataclasses.replace(source.recipe.editing, steps=steps, row=part(rows))
        return dataclasses.replace(source.recipe, editing=editing)

    def of_source(self, number: int) -> Recipe:
        """Returns what the recipes of a source's runs have in common."""
        return self._sources[number].recipe

    def readers(self) -> list[Reader]:
        return [source.recipe.reader for source in self._sources]

    def table_warnings(self, runs: Sequence[Found]) -> list[str]:
        """Returns a warning for each table with rows that are none of these runs'."""
        if not self._loader:
            return []
        return self._loader.unused_rows((run.name, self._sources[run.source].label) for run in runs)


def reading_digest(settings: Settings, code: Code) -> str:
    """Returns a digest of how the sources are read, which no edit changes."""
    each = [_reading_digest(reader_for(source, settings, code)) for source in settings.sources]
    if len(set(each)) == 1:
        return each[0]
    return digests.of_json([each, [source.path for source in settings.sources]])


def _reading_digest(reader: Reader) -> str:
    digest = Recipe(reader, "").digest
    if reader._fingerprint_version == 1:
        return digest
    return digests.of_json([digest, reader._fingerprint_version])
