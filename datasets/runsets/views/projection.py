"""Which fields of each example a view gives, and which parts of them."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from runsets import schema
from runsets.codecs import decoding
from runsets.codecs.records import Record
from runsets.errors import UsageError, suggestion
from runsets.views import indexing
from runsets.views.indexing import Axes, Axis


@dataclasses.dataclass(frozen=True)
class Projection:
    """A choice of fields, as plain values.

    Attributes:
      paths: The fields and subtrees that are kept, from the top; None for all.
      focus: The field or subtree that stands in the place of the example, if any.
      cuts: Indices into each field's axes, applied one set after the other.
    """

    paths: tuple[str, ...] | None = None
    focus: str = ""
    cuts: tuple[Axes, ...] = ()

    def __str__(self) -> str:
        words = [f"fields {list(self.paths)}"] if self.paths is not None else []
        words += [f"column {self.focus!r}"] * bool(self.focus)
        return ", ".join(words + [f"axes {cut}" for cut in self.cuts])


class Projector:
    """Applies a projection to records of one set of features.

    Attributes:
      fields: What it gives, by stored path. Their keys start below the focus.
      stored: The same fields as they are in the record.
      whole: Whether it needs all of a record.
    """

    def __init__(self, features: schema.Features, projection: Projection) -> None:
        self.projection = projection
        self._features = features
        everything = schema.fields(features)
        self.stored = {
            path: field
            for path, field in everything.items()
            if _inside(path, projection.focus)
            and (projection.paths is None or any(_inside(path, p) for p in projection.paths))
        }
        self.whole = len(self.stored) == len(everything) and not projection.cuts
        self._cuts: dict[str, list[tuple[tuple[Axis, ...], schema.Field]]] = {}
        self.fields: dict[str, schema.Field] = {}
        for path, field in self.stored.items():
            for cut in projection.cuts:
                indices = indexing.expanded(cut, field)
                self._cuts.setdefault(path, []).append((indices, field))
                field = indexing.cut_field(field, indices)
            self.fields[path] = dataclasses.replace(field, keys=_below(field, projection.focus))

    @functools.cached_property
    def features(self) -> Any:
        """The features of what it gives: a dict, or for a column a single feature."""
        if self.projection.focus or self.projection.cuts:
            return self.arrange({path: feature_of(field) for path, field in self.fields.items()})
        return self._features if self.whole else _narrowed(self._features, "", self.stored)

    def select(self, names: Iterable[str]) -> Projection:
        paths = tuple(sorted({self._path(name) for name in names}))
        if not paths:
            raise UsageError("Name at least one field.")
        if (old := self.projection.paths) is not None:
            kept = {p for p in old if any(_inside(p, new) for new in paths)}
            paths = tuple(sorted(kept | {p for p in paths if any(_inside(p, o) for o in old)}))
        return dataclasses.replace(self.projection, paths=paths)

    def focus(self, name: str) -> Projection:
        return dataclasses.replace(self.projection, focus=self._path(name))

    def arrange(self, values: Mapping[str, Any]) -> Any:
        """Returns one value for each stored path in the shape of an example."""
        if self.projection.focus in self.fields:
            return values[self.projection.focus]
        return decoding.nest((field.keys, values[path]) for path, field in self.fields.items())

    def read(self, record: Record) -> Any:
        """Returns an example. Of a sequence of frames, only those wanted are read and decoded."""
        frames, first_cuts = {}, {}
        for path, ((indices, _), *_) in self._cuts.items():
            if indices and (length := self._decoder.length(record, path)) is not None:
                single = isinstance(indices[0], int)
                wanted = (indices[0],) if single else indices[0]
                frames[path] = indexing.positions(wanted, length, path).tolist()
                first_cuts[path] = (0 if single else slice(None), *indices[1:])
        values = self._decoder.values(record, frames)
        for path, cuts in self._cuts.items():
            for indices, field in cuts:
                values[path] = indexing.cut_value(
                    values[path], first_cuts.pop(path, indices), field
                )
        return self.arrange(values)

    @functools.cached_property
    def _decoder(self) -> decoding.Decoder:
        return decoding.Decoder({path: feature_of(field) for path, field in self.stored.items()})

    def _path(self, name: str) -> str:
        if not isinstance(name, str):
            raise UsageError(f"Found {name!r:.60}, expected a field's path, such as 'origin/run'.")
        focus = self.projection.focus
        path = f"{focus}/{name.strip('/')}" if focus else name.strip("/")
        if path and any(_inside(known, path) for known in self.stored):
            return path
        parts = [field.path.split("/") for field in self.fields.values() if field.keys]
        known = {"/".join(keys[:end]) for keys in parts for end in range(1, len(keys) + 1)}
        nested = sorted(other for other in known if other.endswith(f"/{name}"))
        hint = f"Did you mean {' or '.join(nested)}?" if nested else suggestion(name, known)
        raise KeyError(f"No field {name} in {focus or 'this view'}. {hint}")


def feature_of(field: schema.Field) -> schema.Feature:
    """Returns a field's leaf inside its sequences."""
    feature: schema.Feature = field.leaf
    for length in reversed(field.lengths):
        feature = schema.Sequence(feature, length)
    return feature


def _inside(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def _below(field: schema.Field, focus: str) -> tuple[str, ...]:
    """Returns the keys that follow the focus. One key may hold slashes of its own."""
    keys = list(field.keys)
    for _ in focus.split("/") if focus else ():
        _, slash, keys[0] = keys[0].partition("/")
        keys = keys if slash else keys[1:]
    return tuple(keys)


def _narrowed(feature: schema.Feature, path: str, kept: Mapping[str, Any]) -> Any:
    inside = schema.fields({path: feature} if path else feature)
    if inside.keys() <= kept.keys():
        return feature if inside else None
    if isinstance(feature, schema.Sequence):
        inner = _narrowed(feature.feature, path, kept)
        return inner and schema.Sequence(inner, feature.length, feature.dataset)
    items = feature.items() if isinstance(feature, Mapping) else ()
    children = {key: _narrowed(child, f"{path}/{key}".lstrip("/"), kept) for key, child in items}
    return {key: child for key, child in children.items() if child} or None
