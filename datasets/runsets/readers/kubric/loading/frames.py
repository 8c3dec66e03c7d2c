"""A layer's image files, read with every frame held to the form of the first."""

import dataclasses
from typing import TypeAlias

import numpy as np

from runsets.codecs import image_files, png
from runsets.errors import DataError
from runsets.readers.kubric.file_names import Layer
from runsets.readers.runs import Run
from runsets.readers.tiffs import TiffReader

# A PNG that may be stored as it is, or else (height, width, channels) samples.
Image: TypeAlias = png.Png | np.ndarray

_REMEDY = "Restore the file, or render the run again."


@dataclasses.dataclass(frozen=True)
class Form:
    """An image's size and the name of its samples' dtype."""

    height: int
    width: int
    channels: int
    dtype: str

    def __str__(self) -> str:
        return f"{self.dtype}[{self.height},{self.width},{self.channels}]"


class Frames:
    """The frames of one layer.

    Attributes:
      name: The layer's name.
      first_file: The name of the file that sets the form.
      form: What every frame must be.
    """

    def __init__(self, run: Run, layer: Layer, first_frame: int) -> None:
        self.name = layer.name
        self.first_file = layer.files[first_frame]
        self._run = run
        self._files = layer.files
        self._tiffs = TiffReader()
        self._first_image = self._open(self.first_file)
        self.form = _form(self._first_image)

    def image(self, frame: int) -> Image:
        """Returns a frame, without decoding a PNG."""
        name = self._files[frame]
        if name == self.first_file:
            return self._first_image
        image = self._open(name)
        form = _form(image)
        if form != self.form:
            raise self.fault(frame, f"found {form}, but {self.first_file} is {self.form}")
        return image

    def samples(self, frame: int) -> np.ndarray:
        """Returns a frame's samples, as a view that may be big-endian."""
        image = self.image(frame)
        if not isinstance(image, png.Png):
            return image
        try:
            return image.samples()
        except DataError as error:
            raise self.fault(frame, str(error)) from error

    def fault(self, frame: int, problem: str, remedy: str = _REMEDY) -> DataError:
        """Returns the error for a problem in one frame's file."""
        return DataError(f"{self._files[frame]}: {problem}. {remedy}")

    def _open(self, name: str) -> Image:
        data = self._run.read(name)
        try:
            if not name.endswith(".png"):
                return self._tiffs.read(data)
            parsed = png.Png(data)
            # A palette holds ids, except where an optimiser has given one to a picture.
            if parsed.header.palette and self.name in ("rgba", "rgb"):
                return image_files.decode(data)
            return parsed
        except DataError as error:
            raise DataError(f"{name}: {str(error).rstrip('.')}. {_REMEDY}") from error


def _form(image: Image) -> Form:
    if isinstance(image, png.Png):
        height, width, channels = image.header.shape
        return Form(height, width, channels, image.header.dtype)
    height, width, channels = image.shape
    return Form(height, width, channels, image.dtype.name)
