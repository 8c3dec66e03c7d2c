"""Views: lazy, read-only selections of examples and fields. docs/reading.md is their manual."""

import copy
import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runsets import notebook
from runsets.errors import NotFoundError, UsageError, suggestion
from runsets.fs import files
from runsets.store import run_names
from runsets.store.dataset import resolve
from runsets.views import batching, indexing, split_syntax
from runsets.views.examples import Examples, Part
from runsets.views.projection import Projection
from runsets.views.roots import Root
from runsets.views.selections import Listed, Span
from runsets.views.table import Table

# Iterating reads this many examples at once, or fewer if they are large.
_BATCH_EXAMPLES, _BATCH_BYTES = 256, 2**20


def open(
    name: files.PathLike,
    *,
    split: Any = None,
    run: str | Iterable[str] | None = None,
    data_dir: files.PathLike | None = None,
) -> "View":
    """Returns a view of a snapshot, having read only its manifest.

    Args:
      name: `scenes` for the latest snapshot, `scenes:2.0.0`, or a snapshot's path or URL.
      split: In TFDS's syntax, such as `train[:10%]+test`. By default all splits, end to end.
      run: The name of a run, or several. Their examples come in the runs' own order.
    """
    table = Table(resolve(name, data_dir))
    starts = {each: table.snapshot.shard_starts(each) for each in table.split_starts}
    ranges = split_syntax.resolve("all" if split is None else split, starts)
    root = Root(table.address, tuple(ranges), None if run is None else _names(run))
    for each in root.runs or ():
        entry = table.snapshot.runs.get(each)
        if entry and entry.examples and entry.split not in dict(ranges):
            raise NotFoundError(f"The run {each} is in the split {entry.split}, not in {split}.")
    return View(Examples.of([Part(root, Projection())]))


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where an example comes from.

    Attributes:
      dataset: The snapshot that holds it, such as `runset/scenes:2.0.0`.
      number: Its place among its run's examples.
      source: The run's path when it was published; None if it was written or derived in Python.
    """

    dataset: str
    split: str
    run: str
    uuid: str
    key: str
    number: int
    source: str | None


class View:
    """Examples that index like an array and are read only when asked for.

    `view[i]` is an example. A slice, a list of indices or a mask gives another view, as does a
    field's path. Indices after the first apply to the fields' axes: `view["video", 8, 2:5]`.
    Views come from `runsets.open`, hold no open files, and can be shared by threads.
    """

    def __init__(self, examples: Examples) -> None:
        self._examples = examples

    def __len__(self) -> int:
        return len(self._examples.selection)

    def __getitem__(self, index: Any) -> Any:
        name, first, axes = indexing.parse(index)
        examples = self._examples
        if isinstance(first, int):
            part, positions = examples.one(indexing.position(first, len(self), "the view"))
            return part.indexed(name, axes).read(positions)[0]
        if name is not None or axes:
            examples = examples.changed(lambda part: part.indexed(name, axes))
        if isinstance(first, slice):
            return View(examples.picked(Span(range(len(self))[first])))
        return View(examples.picked(Listed(indexing.positions(first, len(self), "the view"))))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Returns several examples from one batch of reads, as PyTorch asks for them."""
        places = indexing.positions(indexing.checked(indices), len(self), "the view")
        return self._examples.read(places)

    _getitems = __getitems__  # Grain's name for it.

    def __iter__(self) -> Iterator[Any]:
        largest = max(part.typical_bytes for part in self._examples.parts)
        step = max(1, min(_BATCH_EXAMPLES, _BATCH_BYTES // max(largest, 1)))
        for start in range(0, len(self), step):
            yield from self._examples.read(np.arange(start, min(start + step, len(self))))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """Reads a whole column into one array."""
        return np.asarray(batching.stack(self, self.features), dtype)

    def __repr__(self) -> str:
        return f"View({self._examples})"

    def _repr_html_(self) -> str | None:
        return notebook.view_html(self)

    @property
    def features(self) -> Any:
        """The `runsets.schema` features of one item: a dict, or for a column one feature."""
        return self._examples.parts[0].projector.features

    @property
    def indices(self) -> NDArray[np.int64]:
        """Each example's index in `root`."""
        return self._examples.selection.all()

    @property
    def root(self) -> "View":
        """The view that `runsets.open` gave; for a join of several, those laid end to end."""
        return View(self._examples.root())

    @property
    def runs(self) -> list[str]:
        """The names of the runs that have examples here, in order of first appearance."""
        runs, holders, _ = self._examples.locate()
        firsts = np.sort(np.unique(holders, return_index=True)[1])
        return list(dict.fromkeys(runs[i][1].name for i in holders[firsts]))

    @property
    def kind(self) -> str | None:
        """The kind that read the dataset's runs, if any; of the first, if several are joined."""
        return self._examples.parts[0].snapshot.manifest.settings.kind

    @property
    def description(self) -> str:
        """The dataset's description; of the first, if several are joined."""
        return self._examples.parts[0].snapshot.manifest.settings.description

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of the dataset's JSON metadata; of the first, if several are joined."""
        return copy.deepcopy(self._examples.parts[0].snapshot.manifest.settings.metadata)

    def select(self, *fields: str) -> "View":
        """Returns a view of only these fields and subtrees, such as `camera/positions`."""
        names = [name for each in fields for name in _names(each)]
        return View(self._examples.changed(lambda part: part.selected(names)))

    def select_runs(self, *names: str) -> "View":
        """Returns the examples of the runs with these names or globs. No record is read."""
        globs = [name for each in names for name in _names(each)]
        known = {name for part in self._examples.parts for name in part.snapshot.runs}
        for glob in globs:
            if glob not in known and not any(map(run_names.matcher([glob]), known)):
                raise NotFoundError(f"No run matches {glob}. {suggestion(glob, known)}")
        runs, holders, _ = self._examples.locate()
        matches = run_names.matcher(globs)
        wanted = np.array([matches(run.name) for _, run in runs], bool)
        return View(self._examples.picked(Listed(np.flatnonzero(wanted[holders]))))

    def filter(
        self, keep: Callable[[Any], Any], *, fields: str | Iterable[str] | None = None
    ) -> "View":
        """Returns the examples for which `keep` is true. It is called now, once for each.

        With `fields`, it is given only those, and no others are read. They may be ones that
        `select` has hidden, unless the view also cuts its fields' axes.
        """
        tested = self
        if fields is not None:
            tested = View(self._examples.changed(Part.unselected)).select(*_names(fields))
        mask = np.fromiter((bool(keep(example)) for example in tested), bool, len(self))
        return View(self._examples.picked(Listed(np.flatnonzero(mask))))

    def origin(self, index: int) -> Origin:
        """Returns the run and the source of one example, whichever fields are selected."""
        one = self[[operator.index(index)]]._examples
        ((part, run),), _, (number,) = one.locate()
        (key,) = Part(part.root, Projection(focus="origin/key")).read(one.one(0)[1])
        dataset = part.root.address.dataset
        return Origin(dataset, run.split, run.name, run.uuid, key, int(number), run.source)

    def collate(self, examples: Sequence[Any], *, pad: float = 0, numpy: bool = False) -> Any:
        """Is `runsets.collate` with this view's features, so every batch has the same masks."""
        return batching.collate(examples, features=self.features, pad=pad, numpy=numpy)

    def as_dataset(self, indices: Any = None) -> Any:
        """Returns the examples as a `tf.data.Dataset`, with the types that `tfds.load` gives.

        `indices` is a dataset of the indices to read, by default all in order. Shuffling or
        sharding that costs nothing, whereas a shuffle buffer of examples can take gigabytes.
        """
        from runsets.views import tf_data

        return tf_data.dataset(self, self.features, indices)


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if odd := [name for name in names if not isinstance(name, str)]:
        raise UsageError(f"Found {odd[0]!r:.60}, expected a name as text.")
    return names
