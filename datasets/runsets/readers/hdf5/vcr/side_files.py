"""The files that a line of VCR names: its image, and the image's detections."""

import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from runsets import json_text, schema
from runsets.codecs import image_checks, image_files, png
from runsets.codecs.arrays import as_dtype
from runsets.codecs.checked import Checked
from runsets.errors import DataError
from runsets.readers.hdf5.jsonl.lines import Line
from runsets.readers.hdf5.vcr import questions
from runsets.readers.hdf5.vcr.file_names import IMAGE_FOLDER

_DETECTIONS: schema.Features = {
    "boxes": schema.Tensor((None, 5), "float64", "bytes"),
    "segms": {
        "points": schema.Tensor((None, 2), "float64", "bytes"),
        "polygon_object": schema.Tensor((None,), "int64"),
        "polygon_size": schema.Tensor((None,), "int64"),
    },
    "names": schema.Sequence(schema.Text()),
    "width": schema.Tensor((), "int64"),
    "height": schema.Tensor((), "int64"),
    "extra": schema.Text(),
}
FEATURES: schema.Features = {
    "image": schema.Image((None, None, 3), format=None),
    "detections": _DETECTIONS,
}
# The line's field that names each feature's file.
NAMED_BY = {"image": "img_fn", "detections": "metadata_fn"}


class Converter:
    """Gives a line's image and detections, converting those that adjacent lines share once."""

    def __init__(self, contents: dict[str, bytes], *, wanted: Collection[str]) -> None:
        self._wanted = wanted
        self._image = functools.lru_cache(1)(lambda path: _image(contents[path], path))
        self._detections = functools.lru_cache(1)(lambda path: _detections(contents[path], path))

    def values(self, line: Line) -> dict[str, object]:
        """Returns the values of those `FEATURES` that are wanted."""
        values: dict[str, object] = {}
        if "image" in self._wanted:
            values["image"] = self._image(_path(line, "image"))
        if "detections" in self._wanted:
            path = _path(line, "detections")
            detections = self._detections(path)
            boxes = len(detections["boxes"])
            objects = len(line.value["objects"])
            if boxes != objects:
                raise DataError(
                    f"{path}: found {boxes} boxes, expected one "
                    f"for each of the {objects} objects of {line.where}"
                )
            values["detections"] = detections
        return values


def _path(line: Line, feature: str) -> str:
    return f"{IMAGE_FOLDER}/{line.value[NAMED_BY[feature]]}"


def _image(data: bytes, path: str) -> Checked:
    try:
        header = image_checks.check(data)
        if not header.plain or header.bits != 8 or header.shape[2] not in (1, 3):
            raise DataError("found an image that is not 8-bit grey or RGB")
        if header.shape[2] == 1:
            # Left as it is, it would have three channels in TensorFlow and one in NumPy.
            data = png.encode(image_files.decode(data).repeat(3, axis=2))
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    return Checked(data)


def _detections(data: bytes, path: str) -> dict[str, Any]:
    found = json_text.parse_large(data, path)
    if not isinstance(found, dict):
        raise DataError(f"{path}: found {found!r:.40}, expected a JSON object")
    questions.restore_integers(found)
    try:
        _check_detections(found)
        return {
            "boxes": _table("boxes", found["boxes"], 5),
            "segms": _polygons(found["segms"]),
            "names": found.get("names", []),
            "width": found["width"],
            "height": found["height"],
            "extra": questions.other_keys(found, _DETECTIONS.keys() - {"extra"}),
        }
    except DataError as error:
        raise DataError(f"{path}: {error}") from error


def _check_detections(found: dict[str, Any]) -> None:
    for key in ("boxes", "segms"):
        if not isinstance(found.get(key), list):
            raise questions.unexpected(found, key, "a list")
    for key in ("width", "height"):
        if not isinstance(found.get(key), int):
            raise questions.unexpected(found, key, "a whole number")
    if len(found["segms"]) != len(found["boxes"]):
        raise DataError(f"found {len(found['segms'])} segms for {len(found['boxes'])} boxes")


def _polygons(segms: list[Any]) -> dict[str, np.ndarray]:
    points: list[object] = []
    objects = []
    sizes = []
    try:
        for index, polygons in enumerate(segms):
            for polygon in polygons:
                points.extend(polygon)
                objects.append(index)
                sizes.append(len(polygon))
    except TypeError as error:
        raise DataError("segms: expected a list of polygons for each object") from error
    return {
        "points": _table("segms", points, 2),
        "polygon_object": np.array(objects, np.int64),
        "polygon_size": np.array(sizes, np.int64),
    }


def _table(key: str, rows: list[object], width: int) -> np.ndarray:
    if not rows:
        return np.empty((0, width))
    try:
        table = as_dtype(rows, "float64")
    except DataError as error:
        raise DataError(f"{key}: {error}") from error
    if table.shape[1:] != (width,):
        raise DataError(f"{key}: found {rows[0]!r:.40}, expected {width} numbers")
    return table
