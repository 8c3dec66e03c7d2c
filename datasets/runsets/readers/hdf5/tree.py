"""Reading a group with everything below it: its datasets and its attributes, by path."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5d

from runsets import limits
from runsets.errors import DataError
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.hdf5 import arrays, dtypes, file, pictures, recorders, unstorable
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.hdf5.plain_datasets import PlainDatasets
from runsets.readers.hdf5.unstorable import Fault, UnstorableError
from runsets.readers.runs import Run

# Datasets are read at once up to this total; the rest, in slabs when they are needed.
LOADED_BYTES = 2**26
_MOST_LEVELS = 64
_MOST_NODES = 100_000
# These count the file's episodes. Keeping them would change every run when one is added.
_TOTALS = ("file_attributes/data/total", "file_attributes/data/num_demos")


@dataclasses.dataclass
class Tree:
    """What one group holds. It needs no open file.

    Attributes:
      datasets: By their path below the group.
      attributes: Those of the group and of all below it, by path and name.
      file_attributes: Those of the groups above it, by their path in the file and name.
      dropped: The paths that the option `drop` has left out.
    """

    datasets: dict[str, Column] = dataclasses.field(default_factory=dict)
    attributes: dict[str, Column] = dataclasses.field(default_factory=dict)
    file_attributes: dict[str, Column] = dataclasses.field(default_factory=dict)
    warnings: list[str] = dataclasses.field(default_factory=list)
    dropped: set[str] = dataclasses.field(default_factory=set)

    def paths(self) -> list[str]:
        """Returns all that it holds, as the option `drop` would name it."""
        attributes = [f"attributes/{path}" for path in self.attributes]
        file_attributes = [f"file_attributes/{path}" for path in self.file_attributes]
        return [*self.datasets, *attributes, *file_attributes]

    def digests(self, options: Hdf5Options) -> dict[str, str]:
        """Returns a digest of each dataset and attribute."""
        found = pictures.fingerprint(self.datasets, options)
        for path, column in self.datasets.items():
            found[f"dataset {path}"] = column.digest()
        for path, column in self.attributes.items():
            found[f"attribute {path}"] = column.digest()
        for path, column in self.file_attributes.items():
            found[f"attribute /{path}"] = column.digest()
        return found


@dataclasses.dataclass
class LeftOut:
    """What a walk has passed over: the paths that `drop` names, and what cannot be stored."""

    drop: tuple[str, ...]
    dropped: set[str] = dataclasses.field(default_factory=set)
    faults: list[Fault] = dataclasses.field(default_factory=list)

    def drops(self, path: str) -> bool:
        """Returns whether `drop` names a path, and notes it if so."""
        is_named = matches(path, self.drop)
        if is_named:
            self.dropped.add(path)
        return is_named

    def storable(self, path: str, column: Column) -> dict[str, Column]:
        """Returns the parts of a column that can be stored, by path, and notes the others."""
        found = {}
        for inner, part in dtypes.parts(path, column):
            fault = dtypes.fault(part)
            if not fault:
                found[inner] = part
            elif not self.drops(inner):
                self.faults.append(Fault(inner, fault))
        return found


class Parent(NamedTuple):
    """The group above another, with its own attributes and those of all above it. Runs share it."""

    node: file.Node
    attributes: dict[str, Column]
    left_out: LeftOut


def parent_of(root: file.Node, group: str, drop: tuple[str, ...]) -> Parent:
    """Returns what the group at a path shares with its siblings."""
    left_out = LeftOut(drop)
    if not group:
        return Parent(root, {}, left_out)
    node = root
    path = ""
    with file.blamed("/"):
        attributes = _attributes(node, path, "file_attributes", left_out)
    for name in group.split("/")[:-1]:
        path = _join(path, name)
        node = _existing(node, name, path)
        with file.blamed(f"/{path}"):
            attributes |= _attributes(node, path, "file_attributes", left_out)
    return Parent(node, attributes, left_out)


@dataclasses.dataclass
class Loader:
    """Reads one group of an open file into a `Tree`.

    Attributes:
      file_name: The file's name in the run.
      group: The group's path in the file. A dataset there becomes the tree's `value`.
      window: If set, the only rows wanted of each dataset that is not static.
      budget: The bytes that may still be read at once.
      prefix: What the user must write before the group's paths to `drop` them.
      plain: A quicker way to the file's small datasets, for a caller that loads many groups.
    """

    run: Run
    file_name: str
    group: str
    options: Hdf5Options
    window: tuple[int, int] | None = None
    budget: int = dataclasses.field(default_factory=lambda: LOADED_BYTES)
    prefix: str = ""
    plain: PlainDatasets | None = None
    _tree: Tree = dataclasses.field(default_factory=Tree)
    _visited: int = 0

    def load(self, root: file.Node) -> Tree:
        """Returns the tree, given the file's root group."""
        return self.load_in(parent_of(root, self.group, self.options.drop))

    def load_in(self, parent: Parent) -> Tree:
        """Returns the tree, given the group above it."""
        self._tree.file_attributes = dict(parent.attributes)
        self._tree.dropped.update(parent.left_out.dropped)
        left_out = LeftOut(self.options.drop, self._tree.dropped, list(parent.left_out.faults))
        node = _existing(parent.node, self.group.rpartition("/")[2], self.group)
        self._visit(node, "", (), left_out)
        unstorable.refuse(left_out.faults, self.prefix)
        if not self._tree.datasets:
            raise DataError(f"{self.group or '/'}: found no dataset in the group")
        if self.run.detail and "recorder" in self.run.detail:
            self._add_recorders_part(self.run.detail)
        return self._tree

    def _add_recorders_part(self, detail: Mapping[str, Any]) -> None:
        tree = self._tree
        if detail["recorder"] == recorders.MINARI:
            recorders.even_out_minari(tree.attributes, tree.file_attributes)
        described = detail["described"].get(self.group, {})
        for section, attributes, values in (
            ("attributes", tree.attributes, described.get("episode", {})),
            ("file_attributes", tree.file_attributes, described.get("file", {})),
        ):
            for name, column in recorders.json_columns(values).items():
                if matches(f"{section}/{name}", self.options.drop):
                    tree.dropped.add(f"{section}/{name}")
                else:
                    attributes.setdefault(name, column)

    def _visit(
        self, node: file.Node, path: str, above: tuple[file.Node, ...], left_out: LeftOut
    ) -> None:
        self._visited += 1
        with file.blamed(_join(self.group, path) or "/"):
            remedy = "Point `--option examples=PATTERN` at smaller groups."
            limits.check("objects in one example", self._visited, _MOST_NODES, remedy=remedy)
            limits.check("levels of groups", len(above), _MOST_LEVELS)
            self._tree.attributes |= _attributes(node, path, "attributes", left_out)
            if file.is_dataset(node):
                self._add_dataset(node, path, left_out)
            if not file.is_group(node):
                return
            if node in above:
                left_out.faults.append(Fault(path, "found a link to a group above"))
                return
            children = file.children(node)
        for name, address in children:
            below = _join(path, name)
            if left_out.drops(below) or self._add_if_plain(address, below, len(above) + 1):
                continue
            with file.blamed(_join(self.group, below)):
                try:
                    child = file.child(node, name, address)
                except UnstorableError as error:
                    left_out.faults.append(Fault(below, str(error)))
                    continue
            self._visit(child, below, (*above, node), left_out)
            column = self._tree.datasets.get(below)
            if self.plain and address and not self.window and column and column.array is not None:
                self.plain.learn(address, child, column.array)

    def _add_if_plain(self, address: int | None, path: str, level: int) -> bool:
        within_limits = self._visited < _MOST_NODES and level <= _MOST_LEVELS
        if not (self.plain and address and within_limits) or self.window:
            return False
        array = self.plain.read(address, most_bytes=self.budget)
        if array is None:
            return False
        self._visited += 1
        self.budget -= array.nbytes
        self._tree.datasets[path] = Column.of(array)
        return True

    def _add_dataset(self, node: file.Node, path: str, left_out: LeftOut) -> None:
        try:
            column = self._column(node, path)
        except UnstorableError as error:
            if not path:  # It is the example itself, so dropping it is no remedy.
                raise
            left_out.faults.append(Fault(path, str(error)))
        else:
            self._tree.datasets |= left_out.storable(path or "value", column)

    def _column(self, node: file.Node, path: str) -> Column:
        file.check_local(node)
        shape = node.shape
        if not shape:
            return Column.of(arrays.scalar(node))
        where = _join(self.group, path)
        if 0 not in shape and node.get_space_status() != h5d.SPACE_STATUS_ALLOCATED:
            self._tree.warnings.append(
                f"{self.file_name}: {where} was not written in full; the rest is its fill value."
            )
        first, last = 0, shape[0]
        if self.window and not matches(path, self.options.static):
            first, last = self.window
        stored = arrays.type_of(node)
        # NumPy turns a dtype that has a shape of its own into further axes.
        no_rows = np.empty((0, *shape[1:]), stored.dtype)
        wanted_shape = (last - first, *no_rows.shape[1:])
        size = math.prod(wanted_shape) * no_rows.itemsize
        if size > self.budget:
            fetch = functools.partial(_read_later, self.run, self.file_name, where, first)
            chunks = h5py.Dataset(node, readonly=True).chunks
            return Column(wanted_shape, no_rows.dtype, fetch, chunks[0] if chunks else 1)
        self.budget -= size
        if last <= first:
            return Column.of(no_rows)
        return Column.of(arrays.rows(node, shape, stored, first, last))


def _read_later(
    run: Run, file_name: str, path: str, offset: int, start: int, stop: int
) -> np.ndarray:
    """Opens the file again for some rows of a dataset, counted from `offset`."""
    with file.opened(run, file_name) as root, file.blamed(path):
        dataset = h5py.Dataset(file.find(root, path), readonly=True)
        return np.asarray(dataset[offset + start : offset + stop])


def _attributes(node: file.Node, path: str, section: str, left_out: LeftOut) -> dict[str, Column]:
    """Returns a node's attributes by path and name. `drop` names them with their section."""
    found = {}
    for stored_name in arrays.attribute_names(node):
        name = stored_name.decode(errors="backslashreplace")
        key = f"{section}/{_join(path, name)}"
        if left_out.drops(key) or key in _TOTALS:
            continue
        with file.blamed(f"attribute {name}"):
            try:
                column = Column.of(arrays.attribute(node, stored_name))
            except UnstorableError as error:
                left_out.faults.append(Fault(key, str(error)))
                continue
            for part_key, part in left_out.storable(key, column).items():
                found[part_key.partition("/")[2]] = part
    return found


def _existing(group: file.Node, name: str, path: str) -> file.Node:
    with file.blamed(path):
        node = file.find(group, name)
        if node is None:
            raise DataError("no such group")
    return node


def _join(path: str, name: str) -> str:
    if path and name:
        return f"{path}/{name}"
    return path or name
