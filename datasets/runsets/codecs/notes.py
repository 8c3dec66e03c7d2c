"""What a leaf's stored JSON says of its values, beyond their dtype and shape."""

import enum

from runsets import schema


class Note(enum.StrEnum):
    """What inference knows of a Tensor. Each text is stored in features.json, and must stay."""

    NONE = ""
    ALWAYS_EMPTY = "The lists were all empty, so this type is a guess."
    PYTHON_INTEGERS = "Python integers."
    BINARY = "Bytes, not text."


def note_of(feature: schema.Feature) -> Note:
    """Returns a Tensor's note. Any other feature, and any other description, has none."""
    if not isinstance(feature, schema.Tensor) or not feature.stock:
        return Note.NONE
    description = feature.stock.get("description")
    return _BY_DESCRIPTION.get(str(description), Note.NONE)


def is_audio(leaf: schema.Leaf) -> bool:
    """Whether TFDS knows the leaf as Audio, which is stored like a Tensor."""
    return leaf.stock is not None and "audio" in leaf.stock


def is_binary(leaf: schema.Leaf) -> bool:
    """Whether a leaf's strings are read as `bytes`, even where they would pass for text."""
    if leaf.stock is None:
        return False
    return leaf.stock.get("description") == Note.BINARY or is_audio(leaf)


_BY_DESCRIPTION = {note.value: note for note in Note}
