"""What a PNG or a JPEG says of itself."""

import dataclasses
from typing import Literal

from runsets import limits


@dataclasses.dataclass(frozen=True)
class ImageHeader:
    """An encoded image's form.

    Attributes:
      shape: Height, width and stored channels.
      bits: Of each sample.
      palette: Whether the samples are indices of colours.
      transparent: Whether it has a tRNS chunk, which makes decoders add an alpha channel.
    """

    format: Literal["png", "jpeg"]
    shape: tuple[int, int, int]
    bits: int
    palette: bool = False
    transparent: bool = False

    @property
    def dtype(self) -> str:
        return "uint16" if self.bits == 16 else "uint8"

    @property
    def plain(self) -> bool:
        """Whether every decoder returns the stored samples as they are."""
        return self.bits >= 8 and not self.palette and not self.transparent


def check_pixel_count(height: int, width: int) -> None:
    limits.check("pixels in an image", height * width, limits.IMAGE_PIXELS)
