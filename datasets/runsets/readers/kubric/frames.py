"""A layer's image files, read with every frame held to the form of the first."""

from typing import Any

from numpy.typing import NDArray

from runsets.codecs import image_files, png
from runsets.errors import DataError
from runsets.readers.kubric.layout import Layer
from runsets.readers.kubric.tiffs import TiffReader
from runsets.readers.runs import Run

_REMEDY = "Restore the file, or render the run again."


class Frames:
    """The frames of one layer.

    Attributes:
      first: The name of the file that sets the form.
      shape: Each frame's (height, width, channels).
      dtype: The name of its samples' dtype.
    """

    def __init__(self, run: Run, layer: Layer, first: int) -> None:
        self.name, self.first = layer.name, layer.files[first]
        self._run, self._files = run, layer.files
        self._tiffs = TiffReader()
        self._first_image = self._open(self.first)
        self.shape, self.dtype = _form(self._first_image)

    @property
    def form(self) -> str:
        return _describe(self.shape, self.dtype)

    def image(self, frame: int) -> png.Png | NDArray[Any]:
        """Returns a frame: a PNG that may be stored as it is, or else its samples."""
        name = self._files[frame]
        image = self._first_image if name == self.first else self._open(name)
        if (form := _form(image)) != (self.shape, self.dtype):
            raise self.fault(frame, f"found {_describe(*form)}, but {self.first} is {self.form}")
        return image

    def samples(self, frame: int) -> NDArray[Any]:
        """Returns a frame's samples, as a view that may be big-endian."""
        image = self.image(frame)
        try:
            return image.samples() if isinstance(image, png.Png) else image
        except DataError as error:
            raise self.fault(frame, str(error)) from error

    def fault(self, frame: int, problem: str, remedy: str = _REMEDY) -> DataError:
        """Returns the error for a problem in one frame's file."""
        return DataError(f"{self._files[frame]}: {problem}. {remedy}")

    def _open(self, name: str) -> png.Png | NDArray[Any]:
        data = self._run.read(name)
        try:
            if not name.endswith(".png"):
                return self._tiffs.read(data)
            parsed = png.Png(data)
            # A palette holds ids, except where an optimiser has given one to a picture.
            coloured = parsed.header.palette and self.name in ("rgba", "rgb")
            return image_files.decode(data) if coloured else parsed
        except DataError as error:
            raise DataError(f"{name}: {str(error).rstrip('.')}. {_REMEDY}") from error


def _form(image: png.Png | NDArray[Any]) -> tuple[tuple[int, int, int], str]:
    if isinstance(image, png.Png):
        return image.header.shape, image.header.dtype
    return (image.shape[0], image.shape[1], image.shape[2]), image.dtype.name


def _describe(shape: tuple[int, int, int], dtype: str) -> str:
    return "{}[{},{},{}]".format(dtype, *shape)
