"""A view's items as the examples that are drawn."""

from collections.abc import Mapping

from runsets import schema
from runsets.display import Display, Example
from runsets.reports import displays
from runsets.views.view import View

# The name under which the items of a column, such as `view["video"]`, are shown.
_COLUMN = "value"


def display_of(view: View) -> Display:
    return displays.find(_fields(view), view.kind)


def read(view: View, index: int, display: Display) -> Example:
    item = view[index]
    if not isinstance(view.features, Mapping):
        item = {_COLUMN: item}
    fields = _fields(view)
    values = {}
    for path, field in fields.items():
        value = item
        for key in field.keys:
            value = value[key]
        values[path] = value
    return Example(values, fields, display.role)


def title(view: View, index: int) -> str:
    origin = view.origin(index)
    parts = [origin.dataset, origin.split, f"run {origin.run}"]
    if origin.number:
        parts.append(f"example {origin.number}")
    return " · ".join(parts)


def _fields(view: View) -> dict[str, schema.Field]:
    if isinstance(view.features, Mapping):
        return schema.fields(view.features)
    return schema.fields({_COLUMN: view.features})
