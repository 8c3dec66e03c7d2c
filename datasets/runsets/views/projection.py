"""Which fields of each example a view gives, and which parts of them."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Set
from typing import Any

from runsets import schema
from runsets.codecs import decoding
from runsets.codecs.block_decoding import BlockDecoder, Values
from runsets.codecs.example_block import ExampleBlock
from runsets.codecs.records import Record, WholeRecord
from runsets.errors import UsageError, suggestion
from runsets.views.field_cuts import FieldCuts, Frames, length_along
from runsets.views.field_values import FieldValues
from runsets.views.indexing import Axes
from runsets.views.window_cut import MASKS, Window


@dataclasses.dataclass(frozen=True)
class Projection:
    """A choice of fields, as plain values.

    Attributes:
      paths: The fields and subtrees that are kept, from the top; None for all.
      focus: The field or subtree that stands in the place of the example, if any.
      cuts: Indices into each field's axes, applied one set after the other. One may be a window.
    """

    paths: tuple[str, ...] | None = None
    focus: str = ""
    cuts: tuple[Axes | Window, ...] = ()

    def __str__(self) -> str:
        # This text is part of derived runs' UUIDs.
        words = []
        if self.paths is not None:
            words.append(f"fields {list(self.paths)}")
        if self.focus:
            words.append(f"column {self.focus!r}")
        words += [str(cut) if isinstance(cut, Window) else f"axes {cut}" for cut in self.cuts]
        return ", ".join(words)

    @property
    def window(self) -> Window | None:
        return next((cut for cut in self.cuts if isinstance(cut, Window)), None)

    def keeps(self, path: str) -> bool:
        """Returns whether the stored field at this path is among those chosen."""
        if not _inside(path, self.focus):
            return False
        return self.paths is None or _inside_any(path, self.paths)


class Projector:
    """Applies a projection to records of one set of features.

    Attributes:
      fields: What it gives, by stored path. Their keys start below the focus.
      stored: The same fields as they are in the record.
      whole: Whether it needs all of a record.
      cuts: What is cut from each of them.
    """

    def __init__(self, features: schema.Features, projection: Projection) -> None:
        self.projection = projection
        self._features = features
        everything = schema.fields(features)
        self.stored = {path: field for path, field in everything.items() if projection.keeps(path)}
        self.whole = len(self.stored) == len(everything) and not projection.cuts
        self.cuts = {
            path: FieldCuts(path, field, projection.cuts) for path, field in self.stored.items()
        }
        self.fields = {
            path: dataclasses.replace(cuts.field, keys=_keys_below(cuts.field, projection.focus))
            for path, cuts in self.cuts.items()
        }
        self._cut_fields = {path: cuts for path, cuts in self.cuts.items() if cuts}
        self._narrowed: dict[tuple[str, ...], Projector] = {}
        # The fields that each of a window's masks speaks for.
        self._masked: dict[str, list[str]] = {}
        window = projection.window
        if window is not None and window.focus == projection.focus:
            for path, reach in window.reaches.items():
                if reach.mask is not None and path in self.stored:
                    self._masked.setdefault(reach.mask, []).append(path)

    @functools.cached_property
    def features(self) -> Any:
        """The features of what it gives: a dict, or for a column a single feature."""
        if self.whole and not self.projection.focus:
            return self._features
        if not self.projection.focus and not self.projection.cuts:
            return _narrowed(self._features, "", self.stored.keys())
        features = self.arrange({path: feature_of(field) for path, field in self.fields.items()})
        if self._masked:
            features[MASKS] = {
                name: schema.Tensor(self.cuts[paths[0]].mask(0, 1).shape, "bool")
                for name, paths in self._masked.items()
            }
        return features

    @functools.cached_property
    def item_fields(self) -> dict[str, schema.Field]:
        """The fields of what it gives, a window's masks too, by their paths below the focus."""
        fields = {field.path: field for field in self.fields.values()}
        if self._masked:
            fields |= schema.fields({MASKS: self.features[MASKS]})
        return fields

    @functools.cached_property
    def mask_axes(self) -> dict[str, int]:
        """For each of a window's masks, the time axis of the first field that it speaks for."""
        return {
            name: self.cuts[paths[0]].axis_after(0) or 0 for name, paths in self._masked.items()
        }

    def select(self, names: Iterable[str]) -> Projection:
        """Returns the projection narrowed to these fields and subtrees."""
        if self._masked:  # Masks come with their fields.
            names = [name for name in names if not _inside(name, MASKS)]
        paths = {self._path(name) for name in names}
        if not paths:
            raise UsageError("Name at least one field.")
        earlier = self.projection.paths
        if earlier is not None:
            # Where one path lies inside another, only the inner one is in both choices.
            still_kept = {path for path in earlier if _inside_any(path, paths)}
            paths = still_kept | {path for path in paths if _inside_any(path, earlier)}
        return dataclasses.replace(self.projection, paths=tuple(sorted(paths)))

    def focus(self, name: str) -> Projection:
        """Returns the projection with this field or subtree in the place of the example."""
        return dataclasses.replace(self.projection, focus=self._path(name))

    def arrange(self, values: Mapping[str, Any]) -> Any:
        """Returns one value for each stored path in the shape of an example."""
        if self.projection.focus in self.fields:
            return values[self.projection.focus]
        return decoding.nest((field.keys, values[path]) for path, field in self.fields.items())

    def read(self, record: Record, step: int = 0) -> Any:
        """Returns an example, or its window at a step. Only the frames that it needs are read."""
        frames = self._frames(record, step, self._cut_fields)
        values = self._decoder.values(record, {path: each.numbers for path, each in frames.items()})
        lengths = {}
        for path, cuts in self._cut_fields.items():
            values[path], lengths[path] = cuts.apply(values[path], step, frames.get(path))
        example = self.arrange(values)
        if self._masked:
            example[MASKS] = {name: self._mask(name, step, lengths) for name in self._masked}
        return example

    def lengths(self, record: Record, axes: Mapping[str, int]) -> dict[str, int]:
        """Returns the length of one axis of some fields, where it has one. No frame is read."""
        frames = self._frames(record, 0, [path for path, axis in axes.items() if axis == 0])
        lengths = {
            path: len(each.numbers) for path, each in frames.items() if self.cuts[path].keeps_frames
        }
        others = tuple(path for path in axes if path not in lengths)
        if others:
            narrowed = self._only(others)
            values = FieldValues.of([narrowed.read(record)], narrowed.fields.values()).by_keys
            for path in others:
                length = length_along(values[self.fields[path].keys][0], axes[path])
                if length is not None:
                    lengths[path] = length
        return lengths

    def read_block(self, block: ExampleBlock) -> FieldValues:
        """Returns what `read` gives for each record of a block, with a few steps for each field."""
        by_path: dict[str, Values] = {}
        for path, payloads in block.payloads(self._block_decoders).items():
            values = self._block_decoders[path](block, payloads)
            if values is not None:
                by_path[path] = self.cuts[path].apply_to_all(values)
        by_keys = {self.fields[path].keys: values for path, values in by_path.items()}
        others = tuple(path for path in self.fields if path not in by_path)
        if others:
            narrowed = self._only(others)
            examples = [narrowed.read(WholeRecord(record)) for record in block.records()]
            by_keys |= FieldValues.of(examples, narrowed.fields.values()).by_keys
        return FieldValues(len(block), {f.keys: by_keys[f.keys] for f in self.fields.values()})

    def _frames(self, record: Record, step: int, paths: Iterable[str]) -> dict[str, Frames]:
        """Returns the items to read, of those of the fields whose items can be read one by one."""
        frames = {}
        for path in paths:
            length = self._decoder.length(record, path)
            if length is not None:
                frames[path] = self.cuts[path].frames(length, step)
        return frames

    def _mask(self, name: str, step: int, lengths: Mapping[str, int | None]) -> Any:
        paths = self._masked[name]
        known = [length for length in map(lengths.get, paths) if length is not None]
        if not known:  # The fields have no rows, so any field's length is as good.
            known = [length for length in lengths.values() if length is not None]
        return self.cuts[paths[0]].mask(step, min(known, default=0))

    def _only(self, paths: tuple[str, ...]) -> "Projector":
        if len(paths) == len(self.fields):
            return self
        if paths not in self._narrowed:
            projection = dataclasses.replace(self.projection, paths=paths)
            self._narrowed[paths] = Projector(self._features, projection)
        return self._narrowed[paths]

    @functools.cached_property
    def _block_decoders(self) -> dict[str, BlockDecoder]:
        decoders = {path: BlockDecoder(field) for path, field in self.stored.items()}
        return {path: decoder for path, decoder in decoders.items() if decoder.applies}

    @functools.cached_property
    def _decoder(self) -> decoding.Decoder:
        return decoding.Decoder({path: feature_of(field) for path, field in self.stored.items()})

    def _path(self, name: str) -> str:
        """Returns the whole path of a field or subtree that is named from the focus."""
        if not isinstance(name, str):
            raise UsageError(f"Found {name!r:.60}, expected a field's path, such as 'origin/run'.")
        focus = self.projection.focus
        path = f"{focus}/{name.strip('/')}" if focus else name.strip("/")
        if path and any(_inside(known, path) for known in self.stored):
            return path
        raise KeyError(f"No field {name} in {focus or 'this view'}. {self._hint(name)}")

    def _hint(self, name: str) -> str:
        known: set[str] = set()
        for field in self.fields.values():
            if field.keys:
                keys = field.path.split("/")
                known.update("/".join(keys[:end]) for end in range(1, len(keys) + 1))
        nested = sorted(path for path in known if path.endswith(f"/{name}"))
        if nested:
            return f"Did you mean {' or '.join(nested)}?"
        return suggestion(name, known)


def feature_of(field: schema.Field) -> schema.Feature:
    """Returns a field's leaf inside its sequences."""
    feature: schema.Feature = field.leaf
    for length in reversed(field.lengths):
        feature = schema.Sequence(feature, length)
    return feature


def _inside(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def _inside_any(path: str, folders: Iterable[str]) -> bool:
    return any(_inside(path, folder) for folder in folders)


def _keys_below(field: schema.Field, focus: str) -> tuple[str, ...]:
    """Returns the keys that follow the focus. One key may hold slashes of its own."""
    if not focus:
        return field.keys
    keys = list(field.keys)
    for _ in focus.split("/"):
        _, slash, rest = keys.pop(0).partition("/")
        if slash:
            keys.insert(0, rest)
    return tuple(keys)


def _narrowed(feature: schema.Feature, path: str, kept: Set[str]) -> schema.Feature | None:
    """Returns the feature at a path with only the kept fields; None if it has none of them."""
    inside = schema.fields({path: feature} if path else feature)
    if inside.keys() <= kept:
        return feature if inside else None
    if isinstance(feature, schema.Sequence):
        inner = _narrowed(feature.feature, path, kept)
        return None if inner is None else schema.Sequence(inner, feature.length, feature.dataset)
    if not isinstance(feature, Mapping):
        return None
    children = {}
    for key, child in feature.items():
        narrowed = _narrowed(child, f"{path}/{key}".lstrip("/"), kept)
        if narrowed is not None:
            children[key] = narrowed
    return children or None
