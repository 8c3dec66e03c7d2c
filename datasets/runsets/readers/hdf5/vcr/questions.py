"""A line of VCR's JSONL as features: a question, its choices, and what is known about them."""

import dataclasses
import json
from typing import Any

import numpy as np

from runsets import schema
from runsets.errors import DataError

CHOICES = 4

_TEXT = schema.Text()
_INT = schema.Tensor((), "int64")
_SENTENCE = schema.Sequence({"word": _TEXT, "object": _INT, "item": _INT})
_REQUIRED: dict[str, schema.Feature] = {
    "objects": schema.Sequence(_TEXT),
    "question": _SENTENCE,
    "answer_choices": schema.Sequence(_SENTENCE),
    "rationale_choices": schema.Sequence(_SENTENCE),
}

# The fields that a line may lack.
_TEXT_KEYS = (
    "annot_id",
    "img_id",
    "movie",
    "img_fn",
    "metadata_fn",
    "question_orig",
    "answer_orig",
    "rationale_orig",
    "match_fold",
    "answer_likelihood",
)
_LABEL_KEYS = ("answer_label", "rationale_label")
_INT_KEYS = ("question_number", "match_index")
_LIST_KEYS = (
    "answer_match_iter",
    "rationale_match_iter",
    "interesting_scores",
    "answer_sources",
    "rationale_sources",
)
_OPTIONAL: dict[str, schema.Feature] = {
    **dict.fromkeys(_TEXT_KEYS, _TEXT),
    **dict.fromkeys(_LABEL_KEYS, schema.Label(num_classes=CHOICES)),
    **dict.fromkeys(_INT_KEYS, _INT),
    **dict.fromkeys(_LIST_KEYS, schema.Tensor((None,), "int64")),
}
_STAND_INS: dict[str, object] = {
    **dict.fromkeys(_TEXT_KEYS, ""),
    **dict.fromkeys(_LABEL_KEYS + _INT_KEYS, -1),
    **{key: [] for key in _LIST_KEYS},
}
_WHOLE_NUMBER_KEYS = {"width", "height", *_LABEL_KEYS, *_INT_KEYS}

FEATURES: schema.Features = {
    **_REQUIRED,
    **_OPTIONAL,
    "absent": schema.Sequence(_TEXT),
    "extra": _TEXT,
}


@dataclasses.dataclass(frozen=True)
class Lengths:
    """The tokens in each of a line's sentences, and which answer is right if the line says."""

    question: int
    answers: list[int]
    rationales: list[int]
    right_answer: int | None


def restore_integers(found: dict[str, Any]) -> None:
    """Turns 2.0 into 2 in the fields that count, as pandas writes them once a row lacks one."""
    for key in _WHOLE_NUMBER_KEYS & found.keys():
        if type(found[key]) is float and found[key].is_integer():
            found[key] = int(found[key])


def lengths(line: dict[str, Any]) -> Lengths:
    """Checks a line, and returns the lengths of its sentences."""
    _check_required(line)
    _check_optional(line)
    answers = _choice_lengths(line, "answer_choices")
    rationales = _choice_lengths(line, "rationale_choices")
    question = _length("question", line["question"], len(line["objects"]))
    label = line.get("answer_label")
    return Lengths(question, answers, rationales, right_answer=None if label == -1 else label)


def example(line: dict[str, Any]) -> dict[str, object]:
    """Returns the values of `FEATURES` for a line that `lengths` has checked."""
    objects = line["objects"]
    absent = [key for key in sorted(_OPTIONAL) if line.get(key) is None]
    optional = {key: _STAND_INS[key] if key in absent else line[key] for key in _OPTIONAL}
    return {
        **optional,
        "objects": objects,
        "question": _tokens(line["question"], objects),
        "answer_choices": [_tokens(each, objects) for each in line["answer_choices"]],
        "rationale_choices": [_tokens(each, objects) for each in line["rationale_choices"]],
        "absent": absent,
        "extra": other_keys(line, _REQUIRED.keys() | _OPTIONAL.keys()),
    }


def other_keys(found: dict[str, Any], known: set[str]) -> str:
    """Returns the keys that have no feature as JSON text."""
    return json.dumps({key: found[key] for key in found.keys() - known}, sort_keys=True)


def unexpected(found: dict[str, Any], key: str, expected: str) -> DataError:
    """Returns the error for a key that is absent or holds the wrong thing."""
    shown = f"{found[key]!r:.40}" if key in found else "nothing"
    return DataError(f"{key}: found {shown}, expected {expected}")


def _check_required(line: dict[str, Any]) -> None:
    for key in _REQUIRED:
        if not isinstance(line.get(key), list):
            raise unexpected(line, key, "a list")
    if not _is_list_of(str, line["objects"]):
        raise unexpected(line, "objects", "names")


def _check_optional(line: dict[str, Any]) -> None:
    for key in _OPTIONAL:
        value = line.get(key)
        if value is None:
            continue
        if key in _TEXT_KEYS:
            if type(value) is not str:
                raise unexpected(line, key, "text")
        elif key in _LIST_KEYS:
            if not _is_list_of(int, value):
                raise unexpected(line, key, "whole numbers")
        elif type(value) is not int:
            raise unexpected(line, key, "a whole number")
        elif key in _LABEL_KEYS and not -1 <= value < CHOICES:
            raise DataError(f"{key}: found {value}, expected 0 to {CHOICES - 1}")


def _is_list_of(item_type: type, value: object) -> bool:
    return type(value) is list and set(map(type, value)) <= {item_type}


def _choice_lengths(line: dict[str, Any], key: str) -> list[int]:
    if len(line[key]) != CHOICES:
        raise DataError(f"{key}: found {len(line[key])} sentences, expected {CHOICES}")
    return [_length(key, sentence, len(line["objects"])) for sentence in line[key]]


def _length(key: str, sentence: object, objects: int) -> int:
    if type(sentence) is not list:
        raise DataError(f"{key}: found {sentence!r:.40}, expected a list of words")
    length = 0
    for item in sentence:
        if type(item) is str:
            length += 1
        elif _is_reference(item, objects):
            length += len(item)
        else:
            raise DataError(
                f"{key}: found {item!r:.40}, expected a word or a list of indices into "
                f"the {objects} objects"
            )
    return length


def _is_reference(item: object, objects: int) -> bool:
    if type(item) is not list or not item:
        return False
    return all(type(index) is int and 0 <= index < objects for index in item)


def _tokens(sentence: list[str | list[int]], objects: list[str]) -> dict[str, object]:
    """Returns a token for each word, and for each object that the sentence refers to."""
    words = []
    indices = []
    places = []
    for place, item in enumerate(sentence):
        if isinstance(item, str):
            words.append(item)
            indices.append(-1)
            places.append(place)
            continue
        for index in item:
            words.append(objects[index])
            indices.append(index)
            places.append(place)
    return {
        "word": words,
        "object": np.array(indices, np.int64),
        "item": np.array(places, np.int64),
    }
