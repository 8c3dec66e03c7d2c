"""Refusing features of which two would be stored under one name."""

from collections.abc import Iterator

from runsets import schema
from runsets.errors import DataError
from runsets.features import features_json

# A ragged field, and an array of several unknown axes, are stored under these keys below their own.
_PARTS = ("ragged_flat_values", "ragged_row_lengths_", "shape", "value")


def refuse(features: schema.Features) -> None:
    """Raises DataError if a key with a slash or a hyphen in it makes two fields one."""
    fields = list(schema.walk({"origin": schema.ORIGIN, **features}))
    taken: dict[str, schema.Field] = {}
    for field in fields:
        for name in _stored_names(field):
            other = taken.setdefault(name, field)
            # Two fields may share a label file if they have the same labels.
            if other is not field and (name == field.path or _labels(other) != _labels(field)):
                raise _collision(field, other)
    for field in fields:
        above, _, last = field.path.rpartition("/")
        if above in taken and _has_parts(taken[above]) and last.startswith(_PARTS):
            raise _collision(field, taken[above])


def _has_parts(field: schema.Field) -> bool:
    return len(field.lengths) > 1 or field.leaf.shape.count(None) > 1


def _stored_names(field: schema.Field) -> Iterator[str]:
    yield field.path
    if _labels(field):
        yield features_json.label_stem(field.keys) + features_json.LABELS_SUFFIX


def _labels(field: schema.Field) -> tuple[str, ...]:
    return field.leaf._label_names()


def _collision(field: schema.Field, other: schema.Field) -> DataError:
    first, second = ("".join(f"[{key!r}]" for key in each.keys) for each in (other, field))
    return DataError(
        f"{field.path}: the fields {first} and {second} would be stored under one name. "
        "Rename one of them"
    )
