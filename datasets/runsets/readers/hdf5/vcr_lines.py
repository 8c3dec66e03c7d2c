"""A line of VCR's JSONL, and an image's detections, as features."""

import json
from typing import Any

import numpy as np

from runsets import schema
from runsets.codecs.arrays import as_dtype
from runsets.errors import DataError

CHOICES = 4

_TEXT = schema.Text()
_INT = schema.Tensor((), "int64")
_INTS = schema.Tensor((None,), "int64")
_LABEL = schema.Label(num_classes=CHOICES)
_SENTENCE = schema.Sequence({"word": _TEXT, "object": _INT, "item": _INT})
_REQUIRED: dict[str, schema.Feature] = {
    "objects": schema.Sequence(_TEXT),
    "question": _SENTENCE,
    "answer_choices": schema.Sequence(_SENTENCE),
    "rationale_choices": schema.Sequence(_SENTENCE),
}
_OPTIONAL: dict[str, schema.Feature] = {
    **dict.fromkeys(["annot_id", "img_id", "movie", "img_fn", "metadata_fn"], _TEXT),
    **dict.fromkeys(["question_orig", "answer_orig", "rationale_orig"], _TEXT),
    **dict.fromkeys(["match_fold", "answer_likelihood"], _TEXT),
    **dict.fromkeys(["answer_label", "rationale_label"], _LABEL),
    **dict.fromkeys(["question_number", "match_index"], _INT),
    **dict.fromkeys(["answer_match_iter", "rationale_match_iter", "interesting_scores"], _INTS),
    **dict.fromkeys(["answer_sources", "rationale_sources"], _INTS),
}
_STAND_INS: dict[str, Any] = {
    key: "" if feature is _TEXT else [] if feature is _INTS else -1
    for key, feature in _OPTIONAL.items()
}
_COUNTS = {"width", "height", *(key for key, value in _STAND_INS.items() if value == -1)}

LINE: schema.Features = {**_REQUIRED, **_OPTIONAL, "absent": schema.Sequence(_TEXT), "extra": _TEXT}
DETECTIONS: schema.Features = {
    "boxes": schema.Tensor((None, 5), "float64", "bytes"),
    "segms": {
        "points": schema.Tensor((None, 2), "float64", "bytes"),
        "polygon_object": _INTS,
        "polygon_size": _INTS,
    },
    "names": schema.Sequence(_TEXT),
    "width": _INT,
    "height": _INT,
    "extra": _TEXT,
}


def restore_integers(found: dict[str, Any]) -> None:
    """Turns 2.0 into 2 in the fields that count, as pandas writes them once a row lacks one."""
    for key in _COUNTS & found.keys():
        if type(found[key]) is float and found[key].is_integer():
            found[key] = int(found[key])


def lengths(line: dict[str, Any]) -> tuple[int, list[int], list[int]]:
    """Checks a line, and returns the lengths of its question, answers and rationales."""
    _check_types(line)
    objects = len(line["objects"])
    choices = []
    for key in ("answer_choices", "rationale_choices"):
        if len(line[key]) != CHOICES:
            raise DataError(f"{key}: found {len(line[key])} sentences, expected {CHOICES}")
        choices.append([_length(key, sentence, objects) for sentence in line[key]])
    return _length("question", line["question"], objects), choices[0], choices[1]


def example(line: dict[str, Any]) -> dict[str, Any]:
    """Returns the values of `LINE` for a line that `lengths` has checked."""
    objects = line["objects"]
    absent = [key for key in sorted(_OPTIONAL) if line.get(key) is None]
    return {
        **{key: _STAND_INS[key] if key in absent else line[key] for key in _OPTIONAL},
        "objects": objects,
        "question": _tokens(line["question"], objects),
        "answer_choices": [_tokens(each, objects) for each in line["answer_choices"]],
        "rationale_choices": [_tokens(each, objects) for each in line["rationale_choices"]],
        "absent": absent,
        "extra": _extra(line, _REQUIRED.keys() | _OPTIONAL.keys()),
    }


def detections(found: Any) -> dict[str, Any]:
    """Returns the values of `DETECTIONS` for a parsed detection file."""
    if not isinstance(found, dict):
        raise DataError(f"found {found!r:.40}, expected a JSON object")
    restore_integers(found)
    for key, kind in (("boxes", list), ("segms", list), ("width", int), ("height", int)):
        if not isinstance(found.get(key), kind):
            expected = "a list" if kind is list else "a whole number"
            raise DataError(f"{key}: found {_shown(found, key)}, expected {expected}")
    if len(found["segms"]) != len(found["boxes"]):
        raise DataError(f"found {len(found['segms'])} segms for {len(found['boxes'])} boxes")
    return {
        "boxes": _table("boxes", found["boxes"], 5),
        "segms": _polygons(found["segms"]),
        "names": found.get("names", []),
        "width": found["width"],
        "height": found["height"],
        "extra": _extra(found, DETECTIONS.keys() - {"extra"}),
    }


def _check_types(line: dict[str, Any]) -> None:
    for key in _REQUIRED:
        if not isinstance(line.get(key), list):
            raise DataError(f"{key}: found {_shown(line, key)}, expected a list")
    if not set(map(type, line["objects"])) <= {str}:
        raise DataError(f"objects: found {_shown(line, 'objects')}, expected names")
    for key, stand_in in _STAND_INS.items():
        if (value := line.get(key)) is None:
            continue
        kind = type(stand_in)
        if type(value) is not kind or (kind is list and not set(map(type, value)) <= {int}):
            expected = {str: "text", list: "whole numbers", int: "a whole number"}[kind]
            raise DataError(f"{key}: found {_shown(line, key)}, expected {expected}")
        if _OPTIONAL[key] is _LABEL and not -1 <= value < CHOICES:
            raise DataError(f"{key}: found {value}, expected 0 to {CHOICES - 1}")


def _length(key: str, sentence: Any, objects: int) -> int:
    if type(sentence) is not list:
        raise DataError(f"{key}: found {sentence!r:.40}, expected a list of words")
    length = len(sentence)
    for item in sentence:
        if type(item) is str:
            continue
        if not (type(item) is list and item and all(_is_index(i, objects) for i in item)):
            raise DataError(
                f"{key}: found {item!r:.40}, expected a word or a list of indices into "
                f"the {objects} objects"
            )
        length += len(item) - 1
    return length


def _is_index(value: Any, count: int) -> bool:
    return type(value) is int and 0 <= value < count


def _tokens(sentence: list[Any], objects: list[str]) -> dict[str, Any]:
    words, indices, items = [], [], []
    for place, item in enumerate(sentence):
        for index in (-1,) if type(item) is str else item:
            words.append(item if index < 0 else objects[index])
            indices.append(index)
            items.append(place)
    return {"word": words, "object": np.array(indices, np.int64), "item": np.array(items, np.int64)}


def _polygons(segms: list[Any]) -> dict[str, Any]:
    try:
        polygons = [(place, polygon) for place, each in enumerate(segms) for polygon in each]
        points = [point for _, polygon in polygons for point in polygon]
    except TypeError as error:
        raise DataError("segms: expected a list of polygons for each object") from error
    return {
        "points": _table("segms", points, 2),
        "polygon_object": np.array([place for place, _ in polygons], np.int64),
        "polygon_size": np.array([len(polygon) for _, polygon in polygons], np.int64),
    }


def _table(key: str, rows: list[Any], width: int) -> Any:
    try:
        table = as_dtype(rows, "float64") if rows else np.empty((0, width))
    except DataError as error:
        raise DataError(f"{key}: {error}") from error
    if table.shape[1:] != (width,):
        raise DataError(f"{key}: found {rows[0]!r:.40}, expected {width} numbers")
    return table


def _extra(found: dict[str, Any], known: set[str]) -> str:
    return json.dumps({key: found[key] for key in found.keys() - known}, sort_keys=True)


def _shown(found: dict[str, Any], key: str) -> str:
    return f"{found[key]!r:.40}" if key in found else "nothing"
