"""The type of a JSONL field: the one that holds its values on every line without loss."""

import enum
import json
from collections.abc import Mapping
from typing import NamedTuple

from runsets import schema


class Item(enum.StrEnum):
    """The type of a single value, or of a list's items."""

    BOOL = "bool"
    INT = "int64"
    LARGE_INT = "large"  # An int64 that would not survive beside a float in the same field.
    FLOAT = "float64"
    TEXT = "string"
    JSON = "json"  # Anything else, which is stored as JSON text.


_ITEMS = {bool: Item.BOOL, int: Item.INT, float: Item.FLOAT, str: Item.TEXT}
_LIST_SUFFIX = "[]"


class Observed(NamedTuple):
    """The type of one line's value. An empty list has no `item`."""

    item: Item | None
    is_list: bool


ABSENT = Observed(Item.JSON, is_list=False)


class FieldType(NamedTuple):
    """How a field is stored."""

    item: Item
    is_list: bool

    @classmethod
    def from_name(cls, name: str) -> "FieldType":
        return cls(Item(name.removesuffix(_LIST_SUFFIX)), name.endswith(_LIST_SUFFIX))

    @property
    def name(self) -> str:
        """A spelling such as `int64[]`, which is part of runs' fingerprints."""
        return self.item.value + _LIST_SUFFIX if self.is_list else self.item.value

    def feature(self) -> schema.Feature:
        if self.item in (Item.TEXT, Item.JSON):
            return schema.Sequence(schema.Text()) if self.is_list else schema.Text()
        return schema.Tensor((None,) if self.is_list else (), self.item.value)

    def value(self, line: Mapping[str, object], key: str) -> object:
        """Returns a line's value of the field. Only JSON text can be absent, and is then empty."""
        if self.item is not Item.JSON:
            return line[key]
        return json.dumps(line[key], sort_keys=True) if key in line else ""


def observe(value: object) -> Observed:
    """Returns the type of one value."""
    if not isinstance(value, list):
        return Observed(_item(value), is_list=False)
    if not value:
        return Observed(None, is_list=True)
    return Observed(_common_item(set(map(_item, value))), is_list=True)


def common_type(observed: set[Observed]) -> FieldType:
    """Returns the type that holds values of all these types."""
    item = _common_item({each.item for each in observed if each.item is not None})
    is_list = {each.is_list for each in observed}
    if item is Item.JSON or len(is_list) > 1:
        return FieldType(Item.JSON, is_list=False)
    if item is Item.LARGE_INT:
        item = Item.INT
    return FieldType(item, is_list.pop())


def _item(value: object) -> Item:
    if type(value) is int and abs(value) > 2**53:
        return Item.LARGE_INT if abs(value) < 2**63 else Item.JSON
    return _ITEMS.get(type(value), Item.JSON)


def _common_item(items: set[Item]) -> Item:
    if len(items) == 1:
        return next(iter(items))
    if items == {Item.INT, Item.LARGE_INT}:
        return Item.LARGE_INT
    if items == {Item.INT, Item.FLOAT}:
        return Item.FLOAT
    return Item.JSON
