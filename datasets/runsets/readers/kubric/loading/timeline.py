"""Which of a run's frames make each example."""

import dataclasses

from runsets import schema


@dataclasses.dataclass(frozen=True)
class Timeline:
    """How a run's frames become examples.

    Attributes:
      count: The frames rendered.
      clips: The frames of each example.
      axis: The frame axis of features: (length,), (None,), or () for single frames.
      whole: Whether the one example is the whole run.
    """

    count: int
    clips: list[range]
    axis: schema.Shape
    whole: bool

    def index(self, clip: range) -> slice | int:
        """Returns the index that takes a clip from an axis of all the frames."""
        if self.axis:
            return slice(clip.start, clip.stop, clip.step)
        return clip.start

    def kept_frames(self) -> list[int]:
        """Returns the frames that are in some example."""
        return [frame for clip in self.clips for frame in clip]
