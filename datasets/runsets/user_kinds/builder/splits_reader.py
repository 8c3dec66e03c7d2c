"""The shapes whose constructor, config or `manual_dir` takes the path.

Their `_split_generators` is called for each run, and each split that it gives is a run.
"""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from runsets.edits.code.tracebacks import running_user_code
from runsets.errors import DataError
from runsets.fs import files
from runsets.readers import entries
from runsets.readers.runs import Run
from runsets.store.about import About
from runsets.user_kinds.builder import (
    beam_steps,
    calls,
    finding,
    other_files,
    placing,
    tfds_insides,
)
from runsets.user_kinds.builder.construction import Construction
from runsets.user_kinds.builder.parameters import Place
from runsets.user_kinds.builder.placing import Placed, Way
from runsets.user_kinds.builder.reader import BuilderReader, Generated, Made
from runsets.user_kinds.builder.together import Together
from runsets.user_kinds.builder.values import Respelling


class _Begun(NamedTuple):
    made: Made
    place: Placed
    splits: dict[str, Any]


class SplitsReader(BuilderReader):
    """A run's `detail` is the way in which it is shown, and the builder's split."""

    def divide(self, run: Run) -> list[Run]:
        with contextlib.ExitStack() as stack, running_user_code():
            way, splits = self._survey(run, stack)
        if len(splits) == 1:
            # Where the builder has no name for the run's own split, the piece keeps that.
            own = finding.like(run.split, splits) if run.split else None
            return [run.piece("", split=own, detail=[way, splits[0]])]
        return [run.piece(split, split=split, detail=[way, split]) for split in splits]

    def about(self, runs: Iterable[Run]) -> list[About]:
        run = next(iter(runs), None)
        if run is None:
            return []
        builder = self._construction(run.path).outline(self.user_class.get())
        if builder is not None:
            return [tfds_insides.about(builder)]
        with contextlib.ExitStack() as stack, running_user_code():
            return [tfds_insides.about(self._begin(run, Way(run.detail[0]), stack).made.builder)]

    def company(self, run: Run) -> str | None:
        return None if run.detail[0] == Way.ITSELF else f"{run.detail} in {run.folder}"

    def _generate_together(self, together: Together, stack: contextlib.ExitStack) -> Iterable[Any]:
        way, split = together.runs[0].detail
        folder = together.folder()
        if way == Way.IN_SPLIT_FOLDER:
            folder = os.path.dirname(folder)
            for name in _split_folders_beside(together.runs[0]):
                os.makedirs(f"{folder}/{name}", exist_ok=True)
        begun = self._begin_at(Placed(folder, folder, together.scratch), stack)
        return beam_steps.items_of(begun.splits[split])

    def _construction(self, path: str) -> Construction:
        if self.argument.place is Place.DOWNLOADS:
            return self.construction
        return self.construction.with_value(self.argument, self._as_declared(path))

    def _generate(self, run: Run, stack: contextlib.ExitStack) -> Generated:
        way, split = run.detail
        made, place, splits = self._begin(run, Way(way), stack)
        if split not in splits:
            raise DataError(f"the builder no longer gives the split {split} for it")
        items = beam_steps.items_of(splits[split])
        return Generated(made.converter, items, Respelling(place.local, run.path))

    def _survey(self, run: Run, stack: contextlib.ExitStack) -> tuple[Way, list[str]]:
        """Returns the way in which the builder takes a run, and the splits that it makes of it."""
        if self.argument.place is not Place.DOWNLOADS:
            needs_folder = self.argument.wants_folder and not placing.is_folder(run)
            way = Way.IN_FOLDER if needs_folder else Way.ITSELF
            begun = self._begin(run, way, stack)
            self._check_that_it_is_read(begun)
            return way, list(begun.splits)
        # manual_dir may be one run, or hold them all, perhaps in a folder for each split.
        ways = [Way.ITSELF, Way.IN_FOLDER] if placing.is_folder(run) else [Way.IN_FOLDER]
        if _split_folder(run):
            ways.insert(0, Way.IN_SPLIT_FOLDER)
        if len(ways) == 1:
            return ways[0], list(self._begin(run, ways[0], stack).splits)
        names: list[list[str]] = [[] for _ in ways]
        attempts = [
            functools.partial(self._filled_splits, run, way, names[number])
            for number, way in enumerate(ways)
        ]
        number, filled = placing.first_that_yields(attempts)
        splits = list(filled) if ways[number] is Way.IN_SPLIT_FOLDER else []
        return ways[number], splits or names[number]

    def _filled_splits(self, run: Run, way: Way, names: list[str]) -> Iterator[str]:
        """Yields the splits that have an example, after adding all of them to `names`."""
        with contextlib.ExitStack() as own:
            splits = self._begin(run, way, own).splits
            names += splits
            filled = [
                split
                for split, generated in splits.items()
                if list(itertools.islice(beam_steps.items_of(generated), 1))
            ]
        yield from filled

    def _begin(self, run: Run, way: Way, stack: contextlib.ExitStack) -> _Begun:
        inner = _split_folder(run) if way is Way.IN_SPLIT_FOLDER else ""
        beside = _split_folders_beside(run) if inner else []
        place = stack.enter_context(placing.placed(run, way, inner=inner, beside=beside))
        return self._begin_at(place, stack)

    def _begin_at(self, place: Placed, stack: contextlib.ExitStack) -> _Begun:
        manual_dir = None
        if self.argument.place is Place.DOWNLOADS:
            made = stack.enter_context(self._shared())
            manual_dir = place.given
        else:
            made = Made(self._construction(place.given).make(self.user_class.get()))
            stack.callback(tfds_insides.release, made.builder)
        splits = tfds_insides.split_generators(made.builder, manual_dir, place.scratch)
        return _Begun(made, place, splits)

    def _check_that_it_is_read(self, begun: _Begun) -> None:
        """Raises if the parameter was a wrong guess, since every run would then be all the data."""
        if "argument" in self.options:
            return
        given = os.path.realpath(begun.place.given)
        for generated in begun.splits.values():
            paths = calls.Call(calls.unstarted_arguments(generated)).paths()
            is_elsewhere = [not os.path.realpath(path).startswith(given) for path in paths]
            if paths and all(is_elsewhere):
                raise DataError(
                    f"it was given as {self.argument}, but the builder goes on to read "
                    f"{paths[0]}. Say where a run's path goes with `--option argument=NAME`"
                )


def _split_folder(run: Run) -> str:
    name = files.base_name(run.folder)
    return name if name in entries.SPLIT_FOLDERS else ""


def _split_folders_beside(run: Run) -> list[str]:
    source = files.parent(run.folder)
    with other_files.unwatched():
        names = files.system(source).names(source)
    return [name for name in names if name in entries.SPLIT_FOLDERS]
