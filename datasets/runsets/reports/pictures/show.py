"""`runsets.show`: from its arguments to the picture of one example."""

from collections.abc import Mapping

from runsets.errors import UsageError, count
from runsets.fs import files
from runsets.reports.pictures import panel_choice, view_examples
from runsets.reports.pictures.picture import Picture, picture_target
from runsets.views import view as views
from runsets.views.split_syntax import TfdsSplit
from runsets.views.view import View

_MOST_FRAMES = 48


def show(
    dataset: files.PathLike | View,
    index: int = 0,
    *,
    split: str | TfdsSplit | None = None,
    run: str | None = None,
    frame: int | None = None,
    output: files.PathLike | None = None,
    data_dir: files.PathLike | None = None,
) -> Picture:
    """Returns the picture of one example, which a notebook shows inline.

    Example:
      runsets.show("scenes", 2, split="train", output="example.gif")

    Args:
      dataset: A view, a name such as `scenes` or `scenes:2.0.0`, or a path as for `runsets.open`.
      index: The example's place in the view, dataset, split or run.
      split: Count within this split, as for `runsets.open`. Not with a view.
      run: Count within this run. Not with a view.
      frame: Draw only this frame. Otherwise a PNG shows the middle one, and a GIF up to 48.
      output: A file to write, whose name ends in .png or .gif.
      data_dir: Where a name is looked up. By default TFDS's data directory.
    """
    path = None if output is None else picture_target(output)
    if isinstance(dataset, Mapping):
        raise UsageError("Found an example, expected its dataset or view: `show(view, index)`.")
    if not isinstance(dataset, View):
        view = views.open(dataset, split=split, run=run, data_dir=data_dir)
    elif split is None and run is None:
        view = dataset
    else:
        raise UsageError("Found a view with split or run. Give those to runsets.open instead.")
    if not -len(view) <= index < len(view):
        raise UsageError(f"Found the index {index}, but only {count(len(view), 'example')}.")
    display = view_examples.display_of(view)
    example = view_examples.read(view, index, display)
    if frame is not None:
        frame = _frame_from_start(frame, panel_choice.frame_count(example, display))
    picture = panel_choice.draw(
        example,
        display,
        title=view_examples.title(view, index),
        most_frames=_MOST_FRAMES if frame is None else 1,
        frames=[] if frame is None else [frame],
    )
    if path:
        picture.save(path)
    return picture


def _frame_from_start(frame: int, length: int) -> int:
    if not -length <= frame < length:
        raise UsageError(f"--frame: found {frame}, but the example has {count(length, 'frame')}.")
    return frame % length
