"""Panels, of which pictures are made, and the colours and type that they share."""

import dataclasses
import functools

import matplotlib
import numpy as np
from PIL import Image, ImageFont

from runsets.display.layers import Array

# Two square panels and the gap between them are as wide as a wide one.
SIDE, GAP = 256, 12
WIDE = 2 * SIDE + GAP
# An array with more columns is drawn as a heat map.
MOST_CURVES = 48
# Above a plot, the pixels for the key to its curves; below it, the share for its axis.
KEY_HEIGHT, AXIS_SHARE = 24, 0.14
INK, FAINT = "#1c2230", "#687385"
NOT_A_NUMBER = (255, 0, 255)

_PALETTE = "4c8dff ff8a3d 2fc48d f2547d a67cff ffd23f 35c9e8 b6e04b ff9ecd b9835a 7ee8c7 d94ad9"
COLOURS = [f"#{code}" for code in _PALETTE.split()]


@dataclasses.dataclass(frozen=True)
class Panel:
    """One tile of a picture.

    Attributes:
      title: What it shows, mostly a field's path.
      caption: A few words on its scale or size.
      frames: One for each of the picture's steps, or one for all.
      size: As shown. The frames may be finer.
      cursor: For each step, where a line marks it, as a fraction of the width.
    """

    title: str
    caption: str
    frames: list[Image.Image]
    size: tuple[int, int]
    cursor: tuple[float, ...] = ()

    def frame(self, step: int) -> Image.Image:
        """Returns the panel's image at one of the picture's steps.

        Example:
          runsets.show("scenes").panels[0].frame(0).save("first.png")

        Args:
          step: A place in the picture's `frames`.
        """
        return self.frames[min(step, len(self.frames) - 1)]


def colour(number: int) -> str:
    """Returns the colour of the object with this number, counted from 0."""
    return COLOURS[number % len(COLOURS)]


def colour_map(name: str, fractions: Array) -> Array:
    """Returns values from 0 to 1 as RGB."""
    return np.asarray(matplotlib.colormaps[name](fractions, bytes=True))[..., :3].copy()


@functools.cache
def font(size: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/{name}", size)


def evenly_spaced(length: int, most: int, *, including: int | None = None) -> list[int]:
    """Returns at most `most` numbers below `length`. `including` replaces the nearest one."""
    chosen = np.unique(np.linspace(0, length - 1, min(length, most)).round().astype(int))
    if including is not None:
        chosen[np.abs(chosen - including).argmin()] = including
    return [int(step) for step in chosen]
