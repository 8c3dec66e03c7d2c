"""A group's datasets and attributes as the fields of an episode."""

import json
from collections.abc import Collection

import numpy as np

from runsets.errors import DataError
from runsets.readers.episodes import fields, image_fields
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.episode import Episode, PathClashError
from runsets.readers.episodes.fields import Field
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.hdf5.tree import Tree

_RESERVED = ("origin", "attributes", "file_attributes")


def episode(tree: Tree, options: Hdf5Options, *, image_files: Collection[str] = ()) -> Episode:
    """Returns a tree's fields. The datasets in `image_files` must hold JPEG or PNG files."""
    timed = {}
    static = _attribute_fields(tree, options)
    for path, column in tree.datasets.items():
        field = _dataset_field(path, column, options, holds_files=path in image_files)
        if column.shape and not matches(path, options.static):
            timed[_unreserved(path, tree)] = field
        else:
            static[_unreserved(path, tree)] = field
    return Episode(timed, static)


def explain(clash: PathClashError) -> DataError:
    """Returns the error with its cause and remedy. In HDF5, only attributes can clash."""
    return DataError(
        f"{clash.path}: an attribute and a group have one name. Use `--option attributes=json`."
    )


def _dataset_field(path: str, column: Column, options: Hdf5Options, *, holds_files: bool) -> Field:
    vary = matches(path, options.vary)
    if options.images and (holds_files or image_fields.holds_files(column)):
        # The frames of one example are read as one array, unless each is a step of its own.
        vary_by_row = vary and (options.rows or options.steps)
        swap = bool(options.swap_red_blue)
        return image_fields.of_files(
            path, column, vary=vary, vary_by_row=vary_by_row, swap_red_blue=swap
        )
    if options.images and image_fields.holds_pixels(column):
        return image_fields.of_pixels(column, vary=vary)
    return fields.of_array(column, vary=vary)


def _unreserved(path: str, tree: Tree) -> str:
    if path.partition("/")[0] not in _RESERVED:
        return path
    renamed = f"source_{path}"
    if any(other == renamed or other.startswith(f"{renamed}/") for other in tree.datasets):
        raise DataError(f"{renamed}: the name is needed for {path}")
    return renamed


def _attribute_fields(tree: Tree, options: Hdf5Options) -> dict[str, Field]:
    sections = {"attributes": tree.attributes, "file_attributes": tree.file_attributes}
    found = {}
    for section, attributes in sections.items():
        if options.attributes == "json":
            found[section] = fields.of_text(_as_json(attributes))
        else:
            for path, column in attributes.items():
                found[f"{section}/{path}"] = fields.of_array(column)
    return found


def _as_json(attributes: dict[str, Column]) -> str:
    values = {path: column.read_all() for path, column in attributes.items()}
    return json.dumps(values, default=_json_value, sort_keys=True)


def _json_value(value: bytes | np.ndarray) -> object:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value.tolist()
