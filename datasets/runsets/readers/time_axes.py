"""Which axis of each field is time: by RLDS's form, as a kind says, or else by the shapes."""

import collections
import dataclasses
import logging
from collections.abc import Iterator, Mapping

from runsets import schema
from runsets.errors import UsageError
from runsets.readers import options, registry
from runsets.readers.reader import Reader
from runsets.store.manifest import Settings

# Frames, height, width and channels.
_VIDEO_RANK = 4
# A shorter axis that is one off the number of steps is more likely a vector's.
_FEWEST_STEPS_WITH_ONE_MORE = 8


def of_dataset(features: schema.Features, settings: Settings) -> dict[str, int]:
    """Returns the time axis of each field that has one, by path."""
    in_steps = _in_nested_datasets(features, "")
    if in_steps:
        return dict.fromkeys(in_steps, 0)
    fields = schema.fields(features)
    # A kind knows its fields by the names that they had before any was renamed.
    paths = {_before_renaming(path, settings.rename): path for path in fields}
    if len(paths) < len(fields):
        paths = {path: path for path in fields}
    as_read = {
        old: dataclasses.replace(fields[new], keys=tuple(old.split("/")))
        for old, new in paths.items()
    }
    answers = (reader.time_axes(as_read) for reader in _readers_to_ask(settings))
    axes = next((answer for answer in answers if answer is not None), None)
    if axes is None:
        axes = by_shapes(as_read)
    return {paths[old]: axis for old, axis in axes.items() if old in paths}


def by_shapes(fields: Mapping[str, schema.Field]) -> dict[str, int]:
    """Returns the time axes that fields of no known kind appear to have.

    The number of steps is that of the videos. Without any it is unknown if some first axis is, and
    else the commonest length of a first axis.
    """
    shapes = {path: field.shape for path, field in fields.items() if _has_rows(field)}
    lengths = [shape[0] for shape in shapes.values() if len(shape) == _VIDEO_RANK]
    lengths = lengths or [shape[0] for shape in shapes.values()]
    if not lengths:
        return {}
    if None in lengths:
        return {path: 0 for path, shape in shapes.items() if shape[0] is None}
    counts = collections.Counter(length for length in lengths if length is not None)
    steps = max(counts, key=lambda length: (counts[length], length))
    alike = (steps - 1, steps, steps + 1) if steps >= _FEWEST_STEPS_WITH_ONE_MORE else (steps,)
    axes = {path: 1 for path, shape in shapes.items() if shape[:2] == (None, steps)}
    return axes | {path: 0 for path, shape in shapes.items() if shape[0] in alike}


def _has_rows(field: schema.Field) -> bool:
    """Returns whether a field has a first axis that is not a picture's height or a box's sides."""
    return bool(field.lengths) or (isinstance(field.leaf, schema.Tensor) and bool(field.shape))


def _in_nested_datasets(feature: schema.Feature, path: str) -> list[str]:
    if isinstance(feature, schema.Sequence) and feature.dataset:
        return list(schema.fields({path: feature}))
    if not isinstance(feature, Mapping):
        return []
    prefix = f"{path}/" if path else ""
    return [
        inner
        for key, child in feature.items()
        for inner in _in_nested_datasets(child, prefix + key)
    ]


def _before_renaming(path: str, renames: Mapping[str, str]) -> str:
    for old, new in reversed(list(renames.items())):
        if path == new or path.startswith(f"{new}/"):
            path = old + path.removeprefix(new)
    return path


def _readers_to_ask(settings: Settings) -> Iterator[Reader]:
    """Yields the dataset's own readers, then the others, which may know a derived dataset."""
    own = [
        (each.kind or settings.kind, settings.options | each.options) for each in settings.sources
    ]
    for kind, chosen in own or [(settings.kind, settings.options)]:
        if kind is not None and kind in registry.kinds():
            yield from _loaded(kind, chosen)
    for kind in registry.kinds():
        if kind != registry.LAST:  # It would answer for any dataset.
            yield from _loaded(kind, {})


def _loaded(kind: str, chosen: Mapping[str, object]) -> Iterator[Reader]:
    try:
        yield options.configure(registry.reader_class(kind), chosen)
    except UsageError as error:  # One broken plug-in must not stop the reading of every dataset.
        logging.getLogger("runsets").warning("The kind %s gives no time axes. %s", kind, error)
