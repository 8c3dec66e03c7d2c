"""The parts of an example that are read and not drawn: text, labels and single numbers."""

import json
from typing import Any

import numpy as np

from runsets.reports.example import Example, clipped, pieces
from runsets.reports.statistics.survey import number

_LONGEST_TEXT = 300
_MOST_ITEMS = 8
_KUBRIC_COUNTS = {"instances/mass": "objects", "events/collisions/frame": "collisions"}
_KUBRIC_FACTS = ("metadata/seed", "metadata/frame_rate", "background")


def facts(example: Example) -> list[tuple[str, str]]:
    """Returns names with their texts, the most telling first."""
    if example.has("question/word", "answer_choices/word"):
        return _question(example)
    if example.has("metadata/video_name"):
        counts = [(n, str(len(example[p]))) for p, n in _KUBRIC_COUNTS.items() if example.has(p)]
        labels = [p for p in example.values if p.startswith("instances/") and p.endswith("_label")]
        paths = [path for path in (*_KUBRIC_FACTS, *labels) if example.has(path)]
        return counts + [(path, text(example, path)) for path in paths]
    paths = [path for path in example.values if is_brief(example[path]) or _is_words(example[path])]
    found = [(path, text(example, path)) for path in paths]
    return sorted(found, key=lambda fact: _is_markup(fact[1]))


def is_brief(value: Any) -> bool:
    """Returns whether a value is as well read as drawn."""
    return not isinstance(value, list) and np.ndim(value) < 2 and np.size(value) <= 4


def text(example: Example, path: str) -> str:
    """Returns a value on one line; for a large array, its type and shape."""
    value, field = example[path], example.fields[path]
    if isinstance(value, list):
        return f"{field.describe()}, {len(value):,} rows"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    (array,) = pieces(value)
    if array.ndim > 1 or (array.size > _MOST_ITEMS and not array.dtype.hasobject):
        return f"{field.leaf.dtype}[{','.join(map(str, array.shape))}]"
    items = array.reshape(-1)[:_LONGEST_TEXT].tolist()
    words = ", ".join(_float(x) if isinstance(x, float) else example.label(path, x) for x in items)
    words = f"[{words}]" if array.ndim else words
    return clipped(" ".join(words[: 4 * _LONGEST_TEXT].split()), _LONGEST_TEXT)


def _float(value: float) -> str:
    return number(value) if np.isfinite(value) else json.dumps(value)


def _is_words(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.hasobject and value.ndim == 1


def _is_markup(words: str) -> bool:
    return words.startswith(("{", "<"))


def _question(example: Example) -> list[tuple[str, str]]:
    """Returns a question of VCR and its choices, with objects numbered as their boxes are."""
    found = [
        ("question", _sentence(example["question/word"], example.values.get("question/object")))
    ]
    for part in ("answer", "rationale"):
        choices = example.values.get(f"{part}_choices/word", ())
        objects = example.values.get(f"{part}_choices/object", [None] * len(choices))
        for place, (words, numbers) in enumerate(zip(choices, objects, strict=True)):
            right = " ✓" * bool(place == example.values.get(f"{part}_label"))
            found.append((f"{part} {place}{right}", _sentence(words, numbers)))
    return found


def _sentence(words: Any, objects: Any) -> str:
    numbers = [-1] * len(words) if objects is None else objects
    tagged = (f"[{w} {n}]" if n >= 0 else str(w) for w, n in zip(words, numbers, strict=True))
    return clipped(" ".join(tagged), _LONGEST_TEXT)
