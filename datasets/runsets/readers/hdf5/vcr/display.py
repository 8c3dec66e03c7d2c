"""A VCR example as its image, its detections and its question spelled out."""

from collections.abc import Mapping, Sequence

from runsets import schema
from runsets.display import Box, Boxes, Display, Example, Layer, wording

_QUESTION = "question/word"
_BOXES, _NAMES = "detections/boxes", "detections/names"


class VcrDisplay(Display):
    """Numbers the objects in the sentences as their boxes are numbered."""

    def recognises(self, fields: Mapping[str, schema.Field]) -> bool:
        return _QUESTION in fields or (_BOXES in fields and _NAMES in fields)

    def boxes(self, example: Example, layer: Layer) -> Boxes | None:
        if not example.has(_BOXES, _NAMES):
            return None
        height, width = layer.frames[0].shape[:2]
        # VCR has (left, top, right, bottom) in pixels.
        all_corners = example[_BOXES][:, [1, 0, 3, 2]] / [height, width, height, width]
        boxes = []
        for number, (corners, name) in enumerate(zip(all_corners, example[_NAMES], strict=False)):
            boxes.append(Box(corners, number=number, name=f"{name} {number}"))
        return Boxes(_BOXES, boxes)

    def facts(self, example: Example) -> list[tuple[str, str]] | None:
        if not example.has(_QUESTION, "answer_choices/word"):
            return None
        question = _sentence(example[_QUESTION], example.values.get("question/object"))
        return [
            ("question", question),
            *_choices(example, "answer"),
            *_choices(example, "rationale"),
        ]

    def plots_arrays(self, example: Example) -> bool:
        # Beside the image, embeddings say little as curves.
        return not (example.has(_QUESTION) and example.layers)


def _choices(example: Example, part: str) -> list[tuple[str, str]]:
    """Returns the answers or the rationales, with a tick on the right one."""
    choices = example.values.get(f"{part}_choices/word", ())
    objects = example.values.get(f"{part}_choices/object", [None] * len(choices))
    right_choice = example.values.get(f"{part}_label")
    lines = []
    for number, (words, object_numbers) in enumerate(zip(choices, objects, strict=True)):
        name = f"{part} {number}"
        if number == right_choice:
            name += " ✓"
        lines.append((name, _sentence(words, object_numbers)))
    return lines


def _sentence(words: Sequence[str], objects: Sequence[int] | None) -> str:
    """Returns words as text. One that stands for an object is like `[person 0]`."""
    if objects is None:
        objects = [-1] * len(words)
    tagged = []
    for word, number in zip(words, objects, strict=True):
        tagged.append(f"[{word} {number}]" if number >= 0 else str(word))
    return wording.clipped(" ".join(tagged), wording.LONGEST_TEXT)
