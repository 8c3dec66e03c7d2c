"""The options of the `lerobot` kind."""

from runsets.readers.episodes.options import EpisodeOptions


class LerobotOptions(EpisodeOptions):
    """Those of every kind of episode, and one more.

    Attributes:
      portable: Whether colours are converted alike on every processor, in place of as LeRobot's
        loader converts them on this one.
    """

    portable: bool = False
