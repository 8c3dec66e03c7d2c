"""What is special in ALOHA's files: some hold their frames as padded JPEG rows."""

import numpy as np

from runsets.errors import DataError
from runsets.readers import advice
from runsets.readers.episodes import image_fields
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.hdf5.tree import Tree

_CAMERAS = "observations/images/"
_COLOUR_WARNING = (
    "ALOHA writes JPEG frames through OpenCV, so red and blue are likely to be exchanged when "
    "read. `--option swap_red_blue=true` exchanges them back; `false` keeps them, unwarned."
)


def prepare(tree: Tree, options: Hdf5Options) -> set[str]:
    """Gives a tree the same fields with or without JPEG. Returns the datasets that hold JPEG."""
    if matches("attributes/compress", options.drop):
        tree.dropped.add("attributes/compress")
    else:
        tree.attributes.setdefault("compress", Column.of(np.array(False)))
    if not options.images:
        lengths = tree.datasets.get("compress_len")
        if lengths:
            # Its steps are the second axis, and only the first may vary.
            tree.datasets["compress_len"] = Column.of(lengths.read_all().T)
        return set()
    cameras = {
        path: column
        for path, column in tree.datasets.items()
        if path.startswith(_CAMERAS) and column.dtype == np.uint8 and len(column.shape) == 2
    }
    lengths = tree.datasets.pop("compress_len", None)
    if lengths:
        _check_lengths(cameras, lengths)
    if options.swap_red_blue is None and (cameras or _has_image_files(tree)):
        tree.warnings.append(_COLOUR_WARNING)
    return set(cameras)


def _has_image_files(tree: Tree) -> bool:
    return any(map(image_fields.holds_files, tree.datasets.values()))


def _check_lengths(cameras: dict[str, Column], lengths: Column) -> None:
    table = np.atleast_2d(lengths.read_all())
    for path, column in cameras.items():
        fault = _length_fault(column, table)
        if fault:
            raise DataError(
                f"{path}: found {fault}. If the frames are whole, "
                f"use `{advice.adding('drop', 'compress_len')}`."
            )


def _length_fault(camera: Column, table: np.ndarray) -> str | None:
    found = np.array([len(data) for data in image_fields.files(camera, 0, camera.length)])
    if table.shape[1:] != found.shape or not len(table):
        return f"{len(found)} frames, but compress_len has the shape {table.shape}"
    # The file does not say which row is which camera's, so each takes the one that fits best.
    agreements = (table == found).sum(axis=1)
    stated = table[agreements.argmax()]
    wrong = np.flatnonzero(stated != found)
    if not wrong.size:
        return None
    row = wrong[0]
    return f"{found[row]} bytes of JPEG in row {row}, but compress_len says {stated[row]:g}"
