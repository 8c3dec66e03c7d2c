"""What an example's fields mean, going by their names and forms. No kind is asked."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runsets import kubric, schema
from runsets.codecs import decoding

Array: TypeAlias = NDArray[Any]
Role: TypeAlias = Literal["colour", "mask", "depth", "flow", "vectors", "alpha"]

_SMALLEST_SIDE = 8
# The words in a field's name that give its role, and the channels that such a layer may have.
_ROLES: tuple[tuple[Role, str, tuple[int, ...]], ...] = (
    ("flow", "flow", (2, 3, 4)),
    ("depth", "depth|disparity", (1,)),
    ("mask", "seg|mask|label|instance", (1,)),
    ("vectors", "normal|coordinates|(?<![a-z])uv", (3,)),
    ("alpha", "alpha", (1,)),
    ("colour", "rgb|image(?!_pos)|img|video|pixels", (1, 3, 4)),
)


@dataclasses.dataclass(frozen=True)
class Layer:
    """A field that is a picture. `frames` is (frames, height, width, channels), or such a list."""

    path: str
    role: Role
    frames: Any


class Example:
    """One decoded example, with its values by path."""

    def __init__(self, values: Mapping[str, Any], fields: Mapping[str, schema.Field]) -> None:
        self.values = {path: v for path, v in values.items() if not path.startswith("origin/")}
        self.fields = fields

    @classmethod
    def nested(cls, item: Any, features: schema.Feature) -> "Example":
        """Returns an item of a view. That of a column becomes a field named `value`."""
        if not isinstance(item, Mapping):
            item, features = {"value": item}, {"value": features}
        fields = schema.fields(features)
        values = {
            path: functools.reduce(lambda node, key: node[key], field.keys, item)
            for path, field in fields.items()
        }
        return cls(values, fields)

    def has(self, *paths: str) -> bool:
        return all(path in self.values for path in paths)

    @functools.cached_property
    def layers(self) -> dict[str, Layer]:
        """The fields that are pictures, by path."""
        found = (_layer(self.fields[path], value) for path, value in self.values.items())
        return {layer.path: layer for layer in found if layer}

    def is_repeat(self, path: str) -> bool:
        """Whether a field is another one a step later, as `next_obs/image` is of `obs/image`."""
        name = path.rpartition("/")[2].removeprefix("next_")
        return "/next_" in f"/{path}" and any(
            other.rpartition("/")[2] == name and "/next_" not in f"/{other}"
            for other in self.values
        )

    def has_range(self, path: str) -> bool:
        """Whether a layer is Kubric's depth or flow, stored as codes within a range."""
        coded = path in self.layers and self.layers[path].role in ("depth", "flow")
        return coded and np.shape(self.values.get(f"metadata/{path}_range", np.empty(0))) == (2,)

    def in_units(self, path: str, codes: Array) -> Array:
        """Returns frames of a layer in pixels or world units, where the example says how."""
        if not self.has_range(path):
            return codes
        span = f"{path}_range"
        part = decoding.nest([([path], codes), (["metadata", span], self[f"metadata/{span}"])])
        return np.asarray(kubric.depth(part) if path == "depth" else kubric.flow(part, path))

    def label(self, path: str, value: Any) -> str:
        """Returns a value as text; that of a label as its class's name."""
        return class_name(self.fields[path], value)

    def __getitem__(self, path: str) -> Any:
        return self.values[path]


def class_name(field: schema.Field, value: Any) -> str:
    if not isinstance(field.leaf, schema.Label):
        return str(value)
    names, number = field.leaf.names, int(value)
    return names[number] if 0 <= number < len(names) else "no label" if number < 0 else str(number)


def pieces(value: Any) -> Iterator[Array]:
    """Yields the arrays of a value, which for a ragged one is nested lists."""
    if isinstance(value, list):
        for item in value:
            yield from pieces(item)
    else:
        yield np.asarray(value, object if isinstance(value, str | bytes) else None)


def is_sky(depth: Array) -> Array:
    """Returns where a ray met nothing."""
    return np.asarray(kubric.sky_mask({"depth": depth})) if depth.dtype.kind == "f" else depth < 0


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _layer(field: schema.Field, value: Any) -> Layer | None:
    declared = isinstance(field.leaf, schema.Image)
    if isinstance(value, list):  # Images of differing sizes.
        flat = list(pieces(value)) if declared and len(field.lengths) == 1 else []
        first = _layer(field, flat[0]) if flat else None
        return first and Layer(field.path, first.role, flat)
    if not isinstance(value, np.ndarray) or value.ndim < 2 or value.dtype.kind not in "biuf":
        return None
    role, channels = _named(field.path)
    if role is None and not declared and (value.dtype != np.uint8 or value.ndim < 3):
        return None
    if not declared and value.shape[-1] > 4:
        if value.ndim > 2 and value.shape[-3] == 3 and 3 in channels:
            value = np.moveaxis(value, -3, -1)
        elif role and 1 in channels and not field.path.endswith("probabilities"):
            value = value[..., None]
    if value.ndim not in (3, 4) or not value.size:
        return None
    if value.shape[-1] not in channels or (role == "mask" and value.dtype.kind == "f"):
        if value.shape[-1] not in (1, 3, 4) or not (declared or value.dtype == np.uint8):
            return None
        role = None
    if not declared and min(value.shape[-3:-1]) < _SMALLEST_SIDE:
        return None
    return Layer(field.path, role or "colour", value if value.ndim == 4 else value[None])


@functools.lru_cache(4096)
def _named(path: str) -> tuple[Role | None, tuple[int, ...]]:
    name = path.rpartition("/")[2].lower()
    for role, words, channels in _ROLES:
        if re.search(words, name):
            return role, channels
    return None, (1, 3, 4)
