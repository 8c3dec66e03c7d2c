"""Features laid flat: each leaf with its keys and the sequences around it. Edits change these."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from runsets import schema
from runsets.codecs.leaves.codec import ItemCodec, ListCodec
from runsets.codecs.leaves.registry import codec_for
from runsets.errors import DataError

Keys: TypeAlias = tuple[str, ...]


class Axis(NamedTuple):
    """A `schema.Sequence`, which stands at the first `level` keys of each field inside it."""

    level: int
    length: int | None = None
    dataset: bool = False


@dataclasses.dataclass(frozen=True)
class Slot:
    """The place of one leaf. `axes` are outermost first."""

    keys: Keys
    leaf: schema.Leaf
    axes: tuple[Axis, ...] = ()

    @functools.cached_property
    def path(self) -> str:
        return "/".join(self.keys)

    @functools.cached_property
    def codec(self) -> ListCodec | ItemCodec:
        return codec_for(self.leaf)

    @property
    def field(self) -> schema.Field:
        return schema.Field(self.keys, self.leaf, tuple(axis.length for axis in self.axes))

    @property
    def in_dataset(self) -> bool:
        """Whether it lies in a nested dataset, such as RLDS's `steps`."""
        return any(axis.dataset for axis in self.axes)

    def holding(self, leaf: schema.Leaf) -> "Slot":
        """Returns the slot with another leaf, in a form that TFDS gives back unchanged."""
        try:
            exact = codec_for(leaf).exact(in_sequence=bool(self.axes))
        except DataError as error:
            raise DataError(f"{self.path}: {error}") from error
        return Slot(self.keys, exact, self.axes)


Slots: TypeAlias = Mapping[str, Slot]


def of(feature: schema.Feature, keys: Keys = ()) -> dict[str, Slot]:
    """Returns the slots of a feature that stands at these keys, by path."""
    return {slot.path: slot for slot in _walk(feature, keys, ())}


def features(slots: Slots, original: schema.Features) -> schema.Features:
    """Returns slots as features. What is as in `original` keeps its descriptions and classes."""
    return _children(list(slots.values()), 0, 0, original)


def beside(slots: Slots, keys: Keys) -> tuple[Slot | None, tuple[Axis, ...]]:
    """Returns the sequences that a new field at these keys would lie in, and a field in them."""
    inside: list[tuple[Slot, tuple[Axis, ...]]] = []
    for slot in slots.values():
        above = [axis for axis in slot.axes if axis.level < min(len(keys), len(slot.keys))]
        shared = tuple(axis for axis in above if slot.keys[: axis.level] == keys[: axis.level])
        if shared:
            inside.append((slot, shared))
    if not inside:
        return None, ()
    # The innermost sequence, and of its fields the one whose items are cheapest to count.
    return max(inside, key=lambda pair: (len(pair[1]), not pair[0].leaf.shape))


def in_the_way(paths: Iterable[str], path: str) -> list[str]:
    """Returns the fields that are at a path, below it, or where it needs a group."""
    return [
        other
        for other in paths
        if f"{other}/".startswith(f"{path}/") or path.startswith(f"{other}/")
    ]


def _walk(feature: schema.Feature, keys: Keys, axes: tuple[Axis, ...]) -> Iterator[Slot]:
    if isinstance(feature, Mapping):
        for key, child in feature.items():
            yield from _walk(child, (*keys, key), axes)
    elif isinstance(feature, schema.Sequence):
        axis = Axis(len(keys), feature.length, feature.dataset)
        yield from _walk(feature.feature, keys, (*axes, axis))
    else:
        yield Slot(keys, feature, axes)


def _node(slots: list[Slot], level: int, depth: int, old: schema.Feature | None) -> schema.Feature:
    """Returns the feature of slots that share `level` keys and lie in `depth` sequences."""
    first = slots[0]
    if depth < len(first.axes) and first.axes[depth].level == level:
        axis = first.axes[depth]
        old_inner = old.feature if isinstance(old, schema.Sequence) else None
        inner = _node(slots, level, depth + 1, old_inner)
        sequence = schema.Sequence(inner, axis.length, axis.dataset)
        return old if old is not None and inner is old_inner and old == sequence else sequence
    if level == len(first.keys):
        return first.leaf
    return _children(slots, level, depth, old if isinstance(old, Mapping) else {})


def _children(slots: list[Slot], level: int, depth: int, old: schema.Features) -> schema.Features:
    by_key: dict[str, list[Slot]] = {}
    for slot in slots:
        by_key.setdefault(slot.keys[level], []).append(slot)
    children = {key: _node(each, level + 1, depth, old.get(key)) for key, each in by_key.items()}
    if children.keys() == old.keys() and all(children[key] is old[key] for key in old):
        return old
    return children
