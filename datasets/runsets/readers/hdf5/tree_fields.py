"""A group's datasets and attributes as the fields of an episode."""

import json
from collections.abc import Collection

import numpy as np

from runsets.errors import DataError
from runsets.readers.episodes import contents, fields
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.episode import Episode, PathClashError
from runsets.readers.episodes.fields import Field
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.hdf5 import pictures, recorders
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.hdf5.tree import Tree

_RESERVED = ("origin", "attributes", "file_attributes")


def episode(tree: Tree, options: Hdf5Options, *, image_files: Collection[str] = ()) -> Episode:
    """Returns a tree's fields. The datasets in `image_files` must hold JPEG or PNG files."""
    timed: dict[str, Field] = {}
    static = _attribute_fields(tree, options)
    singles = pictures.singles(tree.datasets, options)
    for path, column in tree.datasets.items():
        field = contents.field_of(
            path,
            column,
            options,
            holds_files=path in image_files,
            rows_apart=options.rows,
            is_one_picture=path in singles,
        )
        group = static if field.is_single or matches(path, options.static) else timed
        group[contents.unreserved(path, tree.datasets, _RESERVED)] = field
    if not options.steps:
        return Episode(timed, static)
    return Episode(timed, static, recorders.instruction(tree.attributes, tree.file_attributes))


def explain(clash: PathClashError) -> DataError:
    """Returns the error with its cause and remedy. In HDF5, only attributes can clash."""
    return DataError(
        f"{clash.path}: an attribute and a group have one name. Use `--option attributes=json`."
    )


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
