"""The shape whose `_generate_examples` takes the path. One builder serves a worker's runs."""

import contextlib
import functools
import glob
import os
from collections.abc import Iterable
from typing import Any

from runsets.errors import DataError
from runsets.fs import files
from runsets.readers.runs import Run
from runsets.store.about import About
from runsets.user_kinds.builder import (
    beam_steps,
    calls,
    other_files,
    own_paths,
    path_lists,
    placing,
    side_lists,
)
from runsets.user_kinds.builder.calls import WILDCARD, Call, Calls
from runsets.user_kinds.builder.placing import Way
from runsets.user_kinds.builder.reader import BuilderReader, Generated, Made
from runsets.user_kinds.builder.together import Together
from runsets.user_kinds.builder.values import Respelling

_UNSTEADY = (
    "_split_generators gave the generator other values than when the build began, so the runs "
    "may not agree with each other. If files were arriving, build again. Otherwise, sort what it "
    "takes from a set, and give it no clock or unseeded chance."
)


class GeneratorReader(BuilderReader):
    """Calls the generator as `_split_generators` does, with a run in place of the fixed path.

    Attributes:
      has_calls: False if `_split_generators` fails, as it may where its folders are absent.
      handed: `Calls.handed` when the build began.
      may_miss: Whether it had tables or labels though its own paths led to no file then.
      takes_list: Whether the generator takes a list of paths.
      telling: The splits in which a list may run beside the paths.
      told: What the builder says of itself.
    """

    has_calls: bool
    handed: str
    may_miss: bool
    takes_list: bool
    telling: tuple[str, ...]
    told: About

    @property
    def may_miss_inputs(self) -> bool:
        return self.may_miss

    def about(self, runs: Iterable[Run]) -> list[About]:
        return [self.told]

    def company(self, run: Run) -> str | None:
        if self.takes_list:
            return str(run.split)
        fixed = self.finder.fixed.get(run.split or "") or next(iter(self.finder.fixed.values()), "")
        if WILDCARD.search(fixed):
            return f"{run.split} at depth {run.folder.count('/')}"
        return f"{run.split} in {run.folder}" if Way.IN_FOLDER in self._ways(fixed, run) else None

    def is_telling(self, split: str | None) -> bool:
        return split in self.telling

    def _takes_several(self, run: Run) -> bool:
        with self._shared() as made:
            fixed = self._call(made, run.split).arguments.get(self.argument.name)
        ways = self._ways(fixed, run)
        is_a_folder = os.path.isdir("".join(path_lists.texts_in(fixed)))
        if len(ways) == 1 or (is_a_folder and ways[0] is Way.IN_FOLDER):
            return True
        with contextlib.ExitStack() as stack:
            return self._begin(run, stack)[0] is Way.IN_FOLDER

    def _generate_together(self, together: Together, stack: contextlib.ExitStack) -> Iterable[Any]:
        made = stack.enter_context(self._shared())
        call = self._call(made, together.runs[0].split)
        fixed = call.arguments.get(self.argument.name)
        own = "".join(path_lists.texts_in(fixed))
        if self.takes_list:
            shown = [self._shown(made, fixed, run) for run in together.runs]
            paths = map(own_paths.usable, shown, together.paths)
            value = self._like(fixed, *paths)
        elif WILDCARD.search(own):
            value = fixed.__class__(together.glob(own))  # type: ignore[call-arg]
        else:
            value = self._like(fixed, together.folder())
        arguments = {**call.arguments, self.argument.name: value}
        if together.reorders:
            attributes = vars(made.builder)
            changed = side_lists.reordered(attributes, fixed)
            stack.callback(attributes.update, {name: attributes[name] for name in changed})
            attributes.update(changed)
            arguments |= side_lists.reordered(call.beside(self.argument.name), fixed)
        return beam_steps.items_of(calls.generate(made.builder, arguments))

    def _generate(self, run: Run, stack: contextlib.ExitStack) -> Generated:
        return self._begin(run, stack)[1]

    def _begin(self, run: Run, stack: contextlib.ExitStack) -> tuple[Way, Generated]:
        made = stack.enter_context(self._shared())
        call = self._call(made, run.split)
        fixed = call.arguments.get(self.argument.name)
        shown = self._shown(made, fixed, run)
        local = []

        def attempt(way: Way) -> Iterable[Any]:
            place = stack.enter_context(placing.placed(run, way))
            given = own_paths.usable(shown, place.given) if way is Way.ITSELF else place.given
            local.append(given if way is Way.ITSELF else place.local)
            arguments = {**call.arguments, self.argument.name: self._like(fixed, given)}
            return beam_steps.items_of(calls.generate(made.builder, arguments))

        ways = self._ways(fixed, run)
        attempts = [functools.partial(attempt, way) for way in ways]
        number, items = placing.first_that_yields(attempts)
        respell = Respelling(local[number], shown)
        warnings = [] if self._calls(made).handed == self.handed else [_UNSTEADY]
        return ways[number], Generated(made.converter, items, respell, warnings)

    def _shown(self, made: Made, fixed: object, run: Run) -> str:
        """Returns a run's path as the builder's own path, glob or list would have given it."""
        if path_lists.is_list(fixed):
            own = os.path.dirname(next(iter(fixed), ""))
        else:
            own = "".join(path_lists.texts_in(fixed))
        with other_files.unwatched():
            listed = self._calls(made).listed.get(own_paths.in_real_folder(run.path))
        return listed or own_paths.like(own, run.path)

    def _calls(self, made: Made) -> Calls:
        if not self.has_calls:
            return Calls(self.argument.name)
        # What it reads is no run's concern: `handed` covers what it makes of that.
        with other_files.unwatched():
            return made.calls(self.argument.name)

    def _call(self, made: Made, split: str | None) -> Call:
        by_split = self._calls(made).by_split
        if not by_split:
            return Call({})
        if split and split in by_split:
            return by_split[split]
        if calls.differ_beside(by_split.values(), self.argument.name):
            raise DataError(
                f"the builder treats the splits {', '.join(by_split)} differently, and the run "
                "lies in none. Put it in a folder that is named like one"
            )
        return next(iter(by_split.values()))

    def _ways(self, fixed: object, run: Run) -> list[Way]:
        """Returns the ways to try. A fixed folder may be one run, or may hold the runs."""
        is_folder = placing.is_folder(run)
        if path_lists.is_list(fixed) or (fixed is None and self.argument.wants_list):
            return [Way.ITSELF]
        path = "".join(path_lists.texts_in(fixed))
        if WILDCARD.search(path):
            return [Way.ITSELF]
        name = os.path.basename(os.path.normpath(path))
        if name == files.base_name(run.path):
            return [Way.ITSELF]
        is_a_folders_name = self.argument.wants_folder or (path and "." not in name)
        if name == files.base_name(run.folder) or (is_a_folders_name and not is_folder):
            return [Way.IN_FOLDER] if is_folder else [Way.IN_FOLDER, Way.ITSELF]
        return [Way.ITSELF, Way.IN_FOLDER]

    def _like(self, fixed: Any, *paths: str) -> Any:
        """Returns a path in the form of the builder's own: text, a glob, a Path or a list."""
        if path_lists.is_list(fixed):
            first = next(iter(fixed), "")
            return path_lists.like(fixed, [self._like(first, path) for path in paths])
        path, *others = paths
        if others:
            return [item for each in paths for item in self._like(fixed, each)]
        if isinstance(fixed, os.DirEntry):  # Only os.scandir can make one.
            return path
        if isinstance(fixed, os.PathLike):
            return fixed.__class__(path)  # type: ignore[call-arg]
        if not isinstance(fixed, str):
            return self._as_declared(path)
        if calls.is_glob(fixed):
            return glob.escape(path)
        return f"{path}/" if fixed.endswith("/") and os.path.isdir(path) else path


class DividingGeneratorReader(GeneratorReader):
    """The same where the builder makes several splits of one path, by its other arguments."""

    def divide(self, run: Run) -> list[Run]:
        return [run.piece(split, split=split) for split in self.finder.fixed]
