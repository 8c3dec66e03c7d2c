"""Views: lazy, read-only selections of examples and fields. docs/reading.md is their manual."""

import copy
import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from runsets import libraries, notebook, schema
from runsets.errors import NotFoundError, UsageError, suggestion
from runsets.fs import files
from runsets.store import run_names
from runsets.views import batching, indexing, opening, split_syntax, time_axes
from runsets.views.batching import PadTo
from runsets.views.examples import Examples, Part
from runsets.views.field_statistics import FieldStatistics
from runsets.views.field_values import LazyExamples
from runsets.views.projection import Projection
from runsets.views.roots import Root
from runsets.views.selections import Listed, Positions, Selection, Span
from runsets.views.table import load_table
from runsets.views.windows import cutting


def open(
    name: files.PathLike,
    *,
    split: str | split_syntax.TfdsSplit | None = None,
    run: str | Iterable[str] | None = None,
    data_dir: files.PathLike | None = None,
) -> "View":
    """Returns a view of a snapshot, having read only its manifest.

    Example:
        train = runsets.open("scenes", split="train")
        first_frame = train[0]["video"][0]

    Args:
      name: `scenes` for the latest snapshot, `scenes:2.0.0`, or a snapshot's path or URL.
        Or the folder of any dataset that TFDS built, which is then read in place.
      split: In TFDS's syntax, such as `train[:10%]+test`. By default all splits, end to end.
      run: The name of a run, or several. Their examples come in the runs' own order.
      data_dir: Where datasets live. By default $TFDS_DATA_DIR, else ~/tensorflow_datasets.
    """
    snapshot = opening.resolve(name, data_dir)
    table = load_table(snapshot)
    shard_starts = {each: snapshot.shard_starts(each) for each in snapshot.manifest.shards}
    ranges = split_syntax.resolve("all" if split is None else split, shard_starts)
    runs = None if run is None else _names(run)
    opened_splits = {split_name for split_name, _ in ranges}
    for run_name in runs or ():
        entry = snapshot.runs.get(run_name)
        if entry and entry.examples and entry.split not in opened_splits:
            raise NotFoundError(
                f"The run {run_name} is in the split {entry.split}, not in {split}."
            )
    root = Root(table.address, tuple(ranges), runs)
    return View(Examples.of([Part(root, Projection())]))


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where an example comes from.

    Attributes:
      dataset: The snapshot that holds it, such as `runset/scenes:2.0.0`.
      split: Its split.
      run: Its run's name.
      uuid: Its run's UUID.
      key: Its key, which is unique within the run.
      number: Its place among its run's examples.
      source: The run's path when it was published; None if it was written or derived in Python.
      step: For a window, its first step, or its step `t` if `windows` was given a dict.
    """

    dataset: str
    split: str
    run: str
    uuid: str
    key: str
    number: int
    source: str | None
    step: int | None = None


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
        if axes:
            time_axes.warn_if_mixed(examples.parts[0].indexed(name, ()), axes)
        if isinstance(first, int):
            part, _, positions, steps = examples.one(
                indexing.position(first, len(self), "the view")
            )
            (example,) = part.indexed(name, axes).read(positions, steps)
            return example
        if name is not None or axes:
            examples = examples.changed(lambda part: part.indexed(name, axes))
        if isinstance(first, slice):
            places: Selection = Span(range(len(self))[first])
        else:
            places = Listed(indexing.positions(first, len(self), "the view"))
        return View(examples.picked(places))

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Any]:
        """Returns several examples from one batch of reads, as PyTorch asks for them."""
        if "" in self._fields:  # PyTorch hands on a column's list as it is, so it must be one.
            return self._getitems(indices)
        return LazyExamples(self._examples.read_fields(self._places(indices)))

    def _getitems(self, indices: Sequence[int]) -> list[Any]:
        """The same for Grain."""
        return self._examples.read(self._places(indices))

    def __iter__(self) -> Iterator[Any]:
        for places in self._examples.in_steps():
            yield from self._examples.read(places)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Reads a whole column into one array."""
        if "" not in self._fields:
            raise TypeError("Only a column makes an array. Name one field, as in view['video'].")
        values = self._examples.read_fields(np.arange(len(self)))
        return np.asarray(batching.stack(values, self._fields[""]), dtype)

    def __repr__(self) -> str:
        return f"View({self._examples})"

    def _repr_html_(self) -> str | None:
        return notebook.view_html(self)

    @property
    def features(self) -> Any:
        """The `runsets.schema` features of one item: a dict, or for a column one feature.

        Example:
            print(view.features["video"])
        """
        return self._examples.parts[0].projector.features

    @property
    def time_axes(self) -> dict[str, int | None]:
        """Which axis of each field is time, by path; None for a field without one.

        Example:
            assert view.time_axes["instances/positions"] == 1
        """
        part = self._examples.parts[0]
        fields = part.projector.fields
        return {fields[path].path: axis for path, axis in time_axes.of_part(part).items()}

    @property
    def indices(self) -> NDArray[np.int64]:
        """Each example's index in `root`; for a window, that of the example it is cut from.

        Example:
            same_examples = view.root[view.indices]
        """
        return self._examples.indices()

    @property
    def root(self) -> "View":
        """The view that `runsets.open` gave; for a join of several, those laid end to end.

        Example:
            everything = view[:10].select("video").root
        """
        return View(self._examples.root())

    @property
    def runs(self) -> list[str]:
        """The names of the runs that have examples here, in order of first appearance.

        Example:
            one_run = view.select_runs(view.runs[0])
        """
        runs, holders, _ = self._examples.locate()
        _, first_places = np.unique(holders, return_index=True)
        in_order = [runs[holder] for holder in holders[np.sort(first_places)]]
        return list(dict.fromkeys(run.name for _, run in in_order))

    @property
    def kind(self) -> str | None:
        """The kind that read the dataset's runs, if any; of the first, if several are joined.

        Example:
            is_render = view.kind == "kubric"
        """
        return self._examples.parts[0].snapshot.manifest.settings.kind

    @property
    def description(self) -> str:
        """The dataset's description; of the first, if several are joined.

        Example:
            print(view.description)
        """
        return self._examples.parts[0].snapshot.manifest.settings.published_about().description

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of the dataset's JSON metadata; of the first, if several are joined.

        Example:
            rate = view.metadata.get("frame_rate")
        """
        return copy.deepcopy(self._examples.parts[0].snapshot.manifest.settings.metadata)

    def select(self, *fields: str) -> "View":
        """Returns a view of only these fields and subtrees, such as `camera/positions`.

        Example:
            small = view.select("video", "camera/positions")

        Args:
          fields: The paths to keep. No other field is read.
        """
        names = [name for each in fields for name in _names(each)]
        return View(self._examples.changed(lambda part: part.selected(names)))

    def select_runs(self, *names: str) -> "View":
        """Returns the examples of the runs with these names or globs. No record is read.

        Example:
            night = view.select_runs("night/*", "0412")

        Args:
          names: Names of runs, or globs, in which `*` also matches `/`. Each must match a run.
        """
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
        self, keep: Callable[[Any], object], *, fields: str | Iterable[str] | None = None
    ) -> "View":
        """Returns the examples for which `keep` is true. It is called now, once for each.

        Example:
            crowded = view.filter(
                lambda example: example["metadata"]["num_instances"] > 5,
                fields="metadata/num_instances",
            )

        Args:
          keep: A function of one example.
          fields: If given, `keep` gets only these, and no others are read. They may be ones that
            `select` has hidden, unless the view also cuts its fields' axes.
        """
        tested = self
        if fields is not None:
            tested = View(self._examples.changed(Part.unselected)).select(*_names(fields))
        mask = np.fromiter((bool(keep(example)) for example in tested), bool, len(self))
        return View(self._examples.picked(Listed(np.flatnonzero(mask))))

    def where(self, condition: str) -> "View":
        """Returns the examples for which an expression in DuckDB's SQL is true, in order.

        It reads columns, which are made once for each run. docs/queries.md has the details.

        Example:
            crowded = view.where("metadata.num_instances > 5")

        Args:
          condition: On the small fields, with dots for slashes. As for `filter`, they may be
            ones that `select` has hidden.
        """
        from runsets.views.columns import queries

        return View(self._examples.picked(Listed(queries.where(self._examples, condition))))

    def to_arrow(self) -> Any:
        """Returns the small fields as a `pyarrow.Table`, with a row for each example.

        Example:
            frame = view.select("metadata", "origin").to_arrow().flatten().to_pandas()
        """
        from runsets.views.columns import queries

        return queries.to_arrow(self._examples)

    def statistics(self, field: str | None = None) -> FieldStatistics:
        """Returns a field's mean, std, min, max, q01 and q99 for each index of its last axis.

        Example:
            actions = view.statistics("steps/action")
            normalised = (view[0]["steps"]["action"] - actions.mean) / actions.std

        Args:
          field: The path of any field of numbers. A view of one field needs none.
        """
        from runsets.views.columns import statistics

        return statistics.of(self._examples, field)

    def windows(
        self, steps: cutting.Steps, stride: int = 1, *, time_axes: cutting.TimeAxes | None = None
    ) -> "View":
        """Returns a view of windows in time. Fields without a time axis are kept whole.

        Example:
            clips = view.windows(6)
            samples = view.windows({"obs": (-1, 1), "actions": (0, 16)})

        Args:
          steps: A number, for every so many consecutive steps. Or a (start, stop) by the path of a
            field or subtree, for one item at each step t, with `[t + start, t + stop)` of only
            those fields; None keeps one whole. Steps beyond an end repeat that end, and
            `item["_mask"][path]` is true for the real ones.
          stride: The steps from one window to the next.
          time_axes: Corrections to `view.time_axes`, by the path of a field or subtree.
        """
        return View(cutting.cut(self._examples, steps, stride, time_axes or {}))

    def origin(self, index: SupportsIndex) -> Origin:
        """Returns the run and the source of one example, whichever fields are selected.

        Example:
            origin = view.origin(17)
            print(origin.run, origin.number, origin.source)

        Args:
          index: The example's index in this view.
        """
        place = indexing.position(operator.index(index), len(self), "the view")
        part, _, positions, steps = self._examples.one(place)
        (run,), _, (number,) = part.root.table.locate(positions)
        if part.snapshot.is_foreign:
            key = str(positions[0] - part.root.table.split_starts[run.split])
        else:
            (key,) = Part(part.root, Projection(focus="origin/key")).read(positions)
        return Origin(
            dataset=part.root.address.dataset,
            split=run.split,
            run=run.name,
            uuid=run.uuid,
            key=key,
            number=int(number),
            source=run.source,
            step=None if steps is None else int(steps[0]),
        )

    def batch(self, indices: Any, *, pad: float = 0, pad_to: PadTo = None) -> dict[str, Any]:
        """Returns examples as NumPy arrays, as `collate` would, without making each example.

        Example:
            videos = view.select("video").batch([4, 900, 17])["video"]

        Args:
          indices: A list or array of indices, a slice or a mask.
          pad: The value that fills up the fields that differ in shape.
          pad_to: Fixed sizes for the axes that can vary, as for `runsets.collate`.
        """
        values = self._examples.read_fields(self._places(indices))
        return batching.from_values(values, self._form, pad=pad, pad_to=pad_to, numpy=True)

    def collate(
        self, examples: Sequence[Any], *, pad: float = 0, pad_to: PadTo = None, numpy: bool = False
    ) -> Any:
        """Returns a batch as `runsets.collate` does, with the same masks in every batch.

        Example:
            loader = torch.utils.data.DataLoader(view, batch_size=4, collate_fn=view.collate)

        Args:
          examples: Some of this view's examples.
          pad: The value that fills up the fields that differ in shape.
          pad_to: Fixed sizes for the axes that can vary, as for `runsets.collate`.
          numpy: Give NumPy arrays instead of PyTorch tensors.
        """
        values = batching.values_of(examples)
        return batching.from_values(values, self._form, pad=pad, pad_to=pad_to, numpy=numpy)

    def as_dataset(self, indices: Any = None) -> Any:
        """Returns the examples as a `tf.data.Dataset`, with the types that `tfds.load` gives.

        Example:
            order = tf.data.Dataset.range(len(view)).shuffle(len(view))
            batches = view.select("video").as_dataset(order).batch(2)

        Args:
          indices: A dataset of the indices to read, by default all in order. Shuffling or sharding
            that costs nothing, whereas a shuffle buffer of examples can take gigabytes.
        """
        libraries.require("tensorflow", "`as_dataset`")
        from runsets.views import tf_data

        return tf_data.dataset(self._examples, indices)

    @property
    def _fields(self) -> dict[str, schema.Field]:
        return self._examples.parts[0].projector.item_fields

    @property
    def _form(self) -> batching.Form:
        return batching.Form(self._fields, self._examples.parts[0].projector.mask_axes)

    def _places(self, indices: object) -> Positions:
        checked = indexing.checked(indices)
        if isinstance(checked, int):
            raise IndexError(f"Found the one index {checked}, expected a list such as [{checked}].")
        return indexing.positions(checked, len(self), "the view")


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    """Returns one name or several as a tuple."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    items: Iterable[object] = given if is_several else [given]
    names = []
    for name in items:
        if not isinstance(name, str):
            raise UsageError(f"Found {name!r:.60}, expected a name as text.")
        names.append(name)
    return tuple(names)
