"""The edits that settings ask for, in the order in which they apply."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from runsets.edits import table
from runsets.edits.casting import Cast
from runsets.edits.code.names import Code
from runsets.edits.code.user_function import UserFunction
from runsets.edits.constants import Set, TableRow
from runsets.edits.mapping.map_edit import Map
from runsets.edits.misses import Pattern
from runsets.edits.moving import Drop, Rename
from runsets.edits.picture_formats import Encode
from runsets.edits.resizing import Resize
from runsets.edits.stream import Edit
from runsets.edits.table import Table
from runsets.edits.vla import forms, naming, rules
from runsets.errors import UsageError, abridged
from runsets.store.manifest import Edits, Settings, Source

# Raise it when the same edits would give other records.
_VERSION = 1
_TAKING_PATHS = ("rename", "set", "drop", "cast", "resize", "encode")


@dataclasses.dataclass(frozen=True)
class EditSequence:
    """The edits of one source.

    Attributes:
      steps: A table stands for its row for the run.
      settings: JSON that identifies the steps, but for the tables' values and the code.
      code: The digests of the user's functions.
    """

    steps: tuple[Edit | Table, ...]
    patterns: frozenset[Pattern]
    settings: object
    code: list[str]

    @property
    def tables(self) -> list[Table]:
        return [step for step in self.steps if isinstance(step, Table)]

    def for_run(self, name: str, label: str) -> tuple[tuple[Edit, ...], list[object]]:
        """Returns a run's edits, and JSON that identifies its rows."""
        edits: list[Edit] = []
        rows: list[object] = []
        for step in self.steps:
            if isinstance(step, Table):
                row = step.row(name, label)
                rows.append([[path, repr(each)] for path, each in sorted(row.items())])
                edits.append(TableRow(row))
            else:
                edits.append(step)
        return tuple(edits), rows


class Loader:
    """Makes the sequences of one build. Sources share a table or a function that they all name."""

    def __init__(self, code: Code, settings: Settings) -> None:
        self._version = settings.code_version
        self._depends = settings.depends
        self._code = code
        self._tables: dict[str, Table] = {}
        self._functions: dict[str, UserFunction] = {}

    def sequence(self, source: Source, settings: Settings) -> EditSequence:
        groups = [group for group in (source, settings) if group.edits()]
        steps = [step for group in groups for step in self._steps(group)]
        identity: list[object] = [_VERSION, *map(_identity, groups)]
        if settings.preset:
            wide = [path for group in groups for path, to in group.cast.items() if to == "float64"]
            steps = [naming.Names(), *steps, forms.Forms(tuple(wide))]
            identity.append([settings.preset, rules.VERSION])
        patterns = [
            Pattern(f"--{name}", path)
            for group in groups
            for name in _TAKING_PATHS
            for path in getattr(group, name)
        ]
        code = [step.function.build_digest for step in steps if isinstance(step, Map)]
        return EditSequence(tuple(steps), frozenset(patterns), identity, code)

    def unused_rows(self, runs: Iterable[tuple[str, str]]) -> list[str]:
        """Returns warnings about rows for none of these runs, each a name and a source's label."""
        if not self._tables:
            return []
        used = {key for name, label in runs for key in table.keys_for(name, label)}
        warnings = []
        for path, each in self._tables.items():
            unused = [key for key in each.rows if key not in used]
            if unused:
                warnings.append(f"{path} has rows for no run: {abridged(unused)}.")
        return warnings

    def _steps(self, edits: Edits) -> Iterator[Edit | Table]:
        if edits.rename:
            yield Rename(edits.rename)
        for path in edits.table:
            if path not in self._tables:
                self._tables[path] = table.read(path)
            yield self._tables[path]
        if edits.set:
            yield Set(edits.set)
        for name in edits.map:
            yield Map(self._function(name), self._function(name).covered)
        if edits.drop:
            yield Drop(edits.drop)
        if edits.cast:
            yield Cast(edits.cast)
        if edits.resize:
            yield Resize(edits.resize)
        if edits.encode:
            yield Encode(edits.encode)

    def _function(self, name: str) -> UserFunction:
        if name not in self._functions:
            function = self._code.get(name)
            if not callable(function):
                raise UsageError(f"--map {name} is no function. Name one as FILE.py:FUNCTION.")
            self._functions[name] = UserFunction(function, self._version, self._depends)
            self._functions[name].clear_caches()
        return self._functions[name]


def _identity(edits: Edits) -> Sequence[object]:
    """Where a table or a function lies plays no part, nor does an order that changes nothing."""
    return [
        list(edits.rename.items()),
        len(edits.table),
        list(edits.set.items()),
        len(edits.map),
        sorted(edits.drop),
        *(list(each.items()) for each in (edits.cast, edits.resize, edits.encode)),
    ]
