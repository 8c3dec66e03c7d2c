"""The picture of one example."""

from typing import Any

from runsets.errors import UsageError, count
from runsets.fs import files
from runsets.reports.example import Example
from runsets.reports.pictures import panel_choice
from runsets.reports.pictures.picture import Picture, picture_target
from runsets.views import view as views
from runsets.views.view import View

_MOST_FRAMES = 48


def show(
    dataset: files.PathLike | View,
    index: int = 0,
    *,
    split: Any = None,
    run: str | None = None,
    frame: int | None = None,
    output: files.PathLike | None = None,
    data_dir: files.PathLike | None = None,
) -> Picture:
    """Returns the picture of one example, which a notebook shows inline.

    Args:
      dataset: A view, or what `runsets.open` takes, as do `split`, `run` and `data_dir`.
      index: The example's place in that view.
      frame: Draw only this frame. Otherwise a PNG shows the middle one, and a GIF up to 48.
      output: A file to write, whose name ends in .png or .gif.
    """
    path = None if output is None else picture_target(output)
    if not isinstance(dataset, View):
        dataset = views.open(dataset, split=split, run=run, data_dir=data_dir)
    elif split is not None or run is not None:
        raise UsageError("Found a view with split or run. Give those to runsets.open instead.")
    if not -len(dataset) <= index < len(dataset):
        raise UsageError(f"Found the index {index}, but only {count(len(dataset), 'example')}.")
    most = _MOST_FRAMES if frame is None else 1
    picture = picture_of(dataset, index, most_frames=most, frame=frame)
    if path:
        picture.save(path)
    return picture


def picture_of(view: View, index: int, *, most_frames: int, frame: int | None) -> Picture:
    origin = view.origin(index)
    title = f"{origin.dataset} · {origin.split} · run {origin.run}"
    title += f" · example {origin.number}" * bool(origin.number)
    example = Example.nested(view[index], view.features)
    return panel_choice.draw(example, title, most_frames=most_frames, frame=frame)
