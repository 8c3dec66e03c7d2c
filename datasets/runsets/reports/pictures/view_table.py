"""A view as a table in a notebook."""

from collections.abc import Mapping

from runsets import schema
from runsets.display import Display, Example, wording
from runsets.reports import templating
from runsets.reports.pictures import field_choice, image_files, layer_panels, view_examples
from runsets.views.view import View

_MOST_ROWS = 5
_MOST_COLUMNS = 24
_THUMBNAIL_SIDE = 72
_LONGEST_CELL = 60


def render(view: View) -> str:
    """Returns the first examples as HTML. Of a sequence of images, only the first is read."""
    head = view[:_MOST_ROWS]
    display = view_examples.display_of(view)
    examples = [_with_first_frames(head, index, display) for index in range(len(head))]
    if examples:
        layer_paths = [layer.path for layer in field_choice.layers(examples[0])]
        columns = _columns(examples[0].fields, layer_paths)
    else:
        columns = _columns(schema.fields(view.features), [])
    shown = columns[:_MOST_COLUMNS]
    rows = []
    for index, example in enumerate(examples):
        cells = [_cell(example, display, field) for field in shown]
        rows.append((head.origin(index), cells))
    return templating.render("view.html", view=view, columns=shown, rows=rows, fields=len(columns))


def _columns(fields: Mapping[str, schema.Field], layer_paths: list[str]) -> list[schema.Field]:
    """Returns the layers, and then the other fields by their number of axes."""
    others = [
        field
        for path, field in fields.items()
        if path not in layer_paths and not path.startswith("origin/")
    ]
    others.sort(key=lambda field: len(field.shape))
    return [fields[path] for path in layer_paths] + others


def _with_first_frames(view: View, index: int, display: Display) -> Example:
    if not isinstance(view.features, Mapping):
        return view_examples.read(view, index, display)
    fields = schema.fields(view.features)
    videos = [path for path, field in fields.items() if _is_shaped_like_video(field)]
    others = [path for path in fields if path not in videos]
    if not videos or not others:
        return view_examples.read(view, index, display)
    values = view_examples.read(view.select(*others), index, display).values
    for path in videos:
        values[path] = view[path, index, :1]
    return Example(values, fields, display.role)


def _is_shaped_like_video(field: schema.Field) -> bool:
    return len(field.lengths) == 1 and len(field.shape) == 4


def _cell(example: Example, display: Display, field: schema.Field) -> dict[str, str]:
    layer = example.layers.get(field.path)
    if layer is not None:
        panel = layer_panels.draw(example, display, layer, [0], side=_THUMBNAIL_SIDE)
        return {"image": image_files.png_url(panel.frame(0))}
    if _is_shaped_like_video(field):
        return {"text": field.describe()}  # Only its first item was read.
    return {"text": wording.clipped(example.text(field.path), _LONGEST_CELL)}
