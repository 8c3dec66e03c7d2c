"""What the readers of all shapes of builder share: finding runs, and converting examples."""

import contextlib
import functools
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath

from runsets.codecs.encoding import naming_the_example
from runsets.edits.code.inputs import Watch, forget_listings
from runsets.edits.code.tracebacks import running_user_code
from runsets.errors import DataError, count
from runsets.readers.reader import Contents
from runsets.readers.runs import Folder, Run
from runsets.user_kinds.builder import calls, dependence, handed_values, other_files
from runsets.user_kinds.builder.calls import Calls
from runsets.user_kinds.builder.construction import Construction
from runsets.user_kinds.builder.finding import Finder
from runsets.user_kinds.builder.parameters import Parameter
from runsets.user_kinds.builder.together import Together
from runsets.user_kinds.builder.values import Converter, Respelling
from runsets.user_kinds.user_reader import StandIn


class Generated(NamedTuple):
    """What a builder has begun to make of a run: its (key, example) pairs, or None for one."""

    converter: Converter
    items: Iterable[Any]
    respell: Respelling
    warnings: Sequence[str] = ()


class Made:
    """A builder, with what is kept for it from run to run."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self._calls: Calls | None = None

    def calls(self, argument: str) -> Calls:
        if self._calls is None:
            self._calls = calls.of(self.builder, argument)
        return self._calls

    @functools.cached_property
    def converter(self) -> Converter:
        return Converter(self.builder.info.features)


class BuilderReader(StandIn):
    """Runs a user's builder for one run at a time.

    Attributes:
      argument: Where the run's path goes.
      covered: The files and folders that it may read beside the run; None for any.
      listed_for_features: The folders whose listing counts through its labels' names.
    """

    argument: Parameter
    construction: Construction
    finder: Finder
    covered: tuple[str, ...] | None
    listed_for_features: tuple[str, ...]

    @property
    def is_builder(self) -> bool:
        return True

    def find(self, folder: Folder) -> list[Run]:
        return self.finder.runs(folder)

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        # Without the run's own name, since a renamed run has the same content.
        own = os.path.basename(run.path)
        found = run.file_digests().items()
        parts = {name.removeprefix(own).lstrip("/") or "content": each for name, each in found}
        # The builder may be called in another way for each split.
        return {**parts, "the split": run.split} if run.split else parts

    def read(self, run: Run) -> Contents:
        warnings: list[str] = []
        examples = self._watched(self._examples(run, warnings), run, warnings)
        features = next(examples)
        return Contents(examples, features, warnings)

    def dependence_warnings(self, runs: Sequence[Run]) -> list[str]:
        def examples(together: Together) -> Iterator[Any]:
            with contextlib.ExitStack() as stack:
                for item in self._generate_together(together, stack):
                    _, example = _pair(item)
                    if example is not None:
                        yield example

        with running_user_code():
            return dependence.warnings(runs, examples) if self._takes_several(runs[0]) else []

    def _takes_several(self, run: Run) -> bool:
        """Returns False if only trying shows that the builder takes the run by itself."""
        return True

    def _generate_together(self, together: Together, stack: contextlib.ExitStack) -> Iterable[Any]:
        """Returns the builder's items for several runs of one company."""
        raise NotImplementedError

    def _generate(self, run: Run, stack: contextlib.ExitStack) -> Generated:
        """Begins a run. What it needs meanwhile goes on the stack."""
        raise NotImplementedError

    def _watched(
        self, examples: Generator[Any, None, None], run: Run, warnings: list[str]
    ) -> Iterator[Any]:
        with contextlib.closing(examples):
            if self.covered is None:
                yield from examples
                return
            watch = Watch([*self.covered, run.path])
            yield from other_files.watched(examples, watch)
        warnings += other_files.warnings(watch.paths(), run)
        harmless = [*self.listed_for_features, self.user_class.get().pkg_dir_path or "/"]
        warnings += other_files.listing_warnings(watch.listings(), run, harmless)

    def _examples(self, run: Run, warnings: list[str]) -> Generator[Any, None, None]:
        """Yields the features and then the examples, so that closing it cleans up after both."""
        with contextlib.ExitStack() as stack, running_user_code():
            converter, items, respell, cautions = self._generate(run, stack)
            warnings += cautions
            yield converter.features
            made, skipped = 0, 0
            for item in items:
                key, example = _pair(item)
                del item  # One example can be large.
                if example is None:
                    skipped += 1
                    continue
                key = respell(os.fsdecode(key) if isinstance(key, bytes) else str(key))
                with naming_the_example(key):
                    example = converter(example, respell)
                made += 1
                yield key, example
                del example
        if skipped:
            warnings.append(f"The builder skipped {count(skipped, 'example')} by giving None.")
        elif not made:
            warnings.append("The builder gave no example for it.")

    @contextlib.contextmanager
    def _shared(self) -> Iterator[Made]:
        """Lends the builder that serves all runs. Only a second thread makes a second one."""
        idle = self.user_class.idle.setdefault(repr(self.construction), [])
        try:
            made = idle.pop()
        except IndexError:
            made = Made(self.construction.make(self.user_class.get()))
            if not handed_values.has_tables(made.builder):
                forget_listings()  # The constructor has kept nothing of them for the generator.
        try:
            yield made
        finally:
            idle.append(made)

    def _as_declared(self, path: str) -> object:
        """Returns a path in the form that the parameter's name and annotation ask for."""
        value = epath.Path(path) if self.argument.wants_path_object else path
        return [value] if self.argument.wants_list else value


def _pair(item: Any) -> tuple[Any, Any]:
    if item is None:
        return None, None
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise DataError(f"the builder gave {item!r:.60}, expected a key and an example")
    return item[0], item[1]
