"""A view as a table in a notebook."""

from collections.abc import Mapping

from runsets import schema
from runsets.reports import templating
from runsets.reports.example import Example, clipped
from runsets.reports.pictures import facts, layer_panels
from runsets.reports.pictures.picture import data_url, encoded
from runsets.views.view import View

_ROWS, _COLUMNS, _THUMBNAIL = 5, 24, 72


def render(view: View) -> str:
    """Returns the first examples as HTML. Of a sequence of images, only the first is read."""
    head = view[:_ROWS]
    examples = [_example(head, index) for index in range(len(head))]
    fields = examples[0].fields if examples else schema.fields(view.features)
    drawn = [layer.path for layer in layer_panels.ordered(examples[0])] if examples else []
    rest = [path for path in fields if path not in drawn and not path.startswith("origin/")]
    paths = [*drawn, *sorted(rest, key=lambda path: len(fields[path].shape))]
    columns = [fields[path] for path in paths[:_COLUMNS]]
    rows = [
        (head.origin(index), [_cell(example, path) for path in paths[:_COLUMNS]])
        for index, example in enumerate(examples)
    ]
    return templating.render("view.html", view=view, columns=columns, rows=rows, fields=len(paths))


def _example(view: View, index: int) -> Example:
    features = view.features
    fields = schema.fields(features) if isinstance(features, Mapping) else {}
    films = [path for path, f in fields.items() if len(f.lengths) == 1 and len(f.shape) == 4]
    films = [path for path in films if not path.startswith("instances/")]
    if len(films) in (0, len(fields)):
        return Example.nested(view[index], features)
    rest = view.select(*(path for path in fields if path not in films))
    values = Example.nested(rest[index], rest.features).values
    return Example(values | {path: view[path, index, :1] for path in films}, fields)


def _cell(example: Example, path: str) -> dict[str, str]:
    if layer := example.layers.get(path):
        (image,) = layer_panels.panel(example, layer, [0], side=_THUMBNAIL).frames
        return {"image": data_url(encoded(image, "PNG"), "png")}
    field = example.fields[path]
    cut = len(field.lengths) == 1 and len(field.shape) == 4
    return {"text": field.describe() if cut else clipped(facts.text(example, path), 60)}
