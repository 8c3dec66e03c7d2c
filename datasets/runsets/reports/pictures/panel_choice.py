"""An example's picture: a scene from above, or else its layers and plots, with text below."""

from collections.abc import Collection, Sequence

from runsets.display import Display, Example
from runsets.display.layers import Array
from runsets.errors import abridged
from runsets.reports.pictures import (
    box_panels,
    fault_panels,
    field_choice,
    layer_panels,
    panels,
    plot_panels,
    scene_panels,
)
from runsets.reports.pictures.panels import Panel
from runsets.reports.pictures.picture import Picture

_MOST_LAYERS = 12
_MOST_PLOTTED = 6


def draw(
    example: Example,
    display: Display,
    *,
    title: str,
    most_frames: int,
    frames: Sequence[int] = (),
    faulty: Collection[str] = (),
) -> Picture:
    """Returns a picture of at most `most_frames` evenly spaced frames.

    Args:
      frames: To draw in any case. The first that the example has is the still one, by default
        the middle one.
      faulty: The paths of fields to show in any case.
    """
    scene = display.scene(example)
    length = _longest_layer(example) if scene is None else scene.length
    frame, *others = [each for each in frames if 0 <= each < length] or [length // 2]
    steps = sorted({*panels.evenly_spaced(length, most_frames, including=frame), *others})
    arrays = fault_panels.arrays(example, faulty)
    if scene is None:
        usual = list(field_choice.arrays(example, display, length).items())
        arrays |= {path: values for path, values in usual[:_MOST_PLOTTED] if path not in arrays}
        drawn = _layer_panels(example, display, steps, faulty)
        facts = _facts(example, display, without={*arrays, *dict(usual)})
    else:
        drawn = scene_panels.draw(scene, steps)
        drawn += _faulty_layers(example, display, steps, faulty, beside=[])
        array_paths = {path for path in example.values if example.fields[path].shape}
        facts = _facts(example, display, without=array_paths)
    drawn += _plot_panels(example, display, arrays, steps, beside=drawn)
    titles = {panel.title for panel in drawn}
    first = fault_panels.facts(example, display, [path for path in faulty if path not in titles])
    facts = first + [fact for fact in facts if fact[0] not in faulty]
    if scene is None:
        shown = titles | {name for name, _ in facts}
        missing = [path for path in _expected_paths(example, display) if path not in shown]
        if missing:
            facts.append(("not drawn", abridged(missing, 8)))
    return Picture(
        title=title, frames=tuple(steps), frame=frame, panels=tuple(drawn), facts=tuple(facts)
    )


def frame_count(example: Example, display: Display) -> int:
    scene = display.scene(example)
    return _longest_layer(example) if scene is None else scene.length


def _longest_layer(example: Example) -> int:
    return max((len(layer.frames) for layer in example.layers.values()), default=1)


def _facts(example: Example, display: Display, *, without: set[str]) -> list[tuple[str, str]]:
    """Returns the display's facts, or else the brief fields other than those in `without`."""
    facts = display.facts(example)
    if facts is not None:
        return list(facts)
    return [fact for fact in field_choice.facts(example, display) if fact[0] not in without]


def _layer_panels(
    example: Example, display: Display, steps: list[int], faulty: Collection[str]
) -> list[Panel]:
    layers = field_choice.layers(example)[:_MOST_LAYERS]
    drawn = [layer_panels.draw(example, display, layer, steps) for layer in layers]
    if layers and layers[0].role == "colour":
        boxes = display.boxes(example, layers[0]) or box_panels.declared_boxes(example, layers[0])
        if boxes is not None:
            drawn.insert(1, box_panels.draw(boxes, drawn[0], steps))
    return drawn + _faulty_layers(example, display, steps, faulty, beside=drawn)


def _faulty_layers(
    example: Example,
    display: Display,
    steps: list[int],
    faulty: Collection[str],
    *,
    beside: list[Panel],
) -> list[Panel]:
    titles = {panel.title for panel in beside}
    paths = [path for path in faulty if path in example.layers and path not in titles]
    return [layer_panels.draw(example, display, example.layers[path], steps) for path in paths]


def _plot_panels(
    example: Example,
    display: Display,
    arrays: dict[str, Array],
    steps: list[int],
    *,
    beside: list[Panel],
) -> list[Panel]:
    length = _longest_layer(example)
    first_shares_a_row = 0 < sum(panel.size[0] for panel in beside) <= panels.WIDE
    drawn: list[Panel] = []
    for path, stored in arrays.items():
        values = display.in_units(example, path, stored)
        # An episode often has one state more than it has actions.
        runs_along_time = length > 1 and abs(len(values) - length) <= 1
        cursor_steps = steps if runs_along_time else []
        for columns in plot_panels.column_groups(values):
            height = panels.SIDE if first_shares_a_row and not drawn else plot_panels.HEIGHT
            drawn.append(plot_panels.draw(path, values, columns, cursor_steps, height))
    return drawn


def _expected_paths(example: Example, display: Display) -> list[str]:
    """Returns the fields that someone would miss if the picture lacked them."""
    paths = [layer.path for layer in field_choice.layers(example)]
    if display.plots_arrays(example):
        for path in example.values:
            if path not in example.layers and not field_choice.is_repeat(example, path):
                paths.append(path)
    return paths
