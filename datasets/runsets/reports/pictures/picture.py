"""What `runsets.show` returns, and its forms as a PNG, as a GIF and in a notebook."""

import dataclasses
import html
from collections.abc import Iterator

import numpy as np
from PIL import Image

from runsets.errors import UsageError
from runsets.fs import files
from runsets.reports import output_file
from runsets.reports.pictures import image_files, sheet
from runsets.reports.pictures.panels import Panel, evenly_spaced

_PALETTE_FRAMES = 4


@dataclasses.dataclass(frozen=True)
class Picture:
    """One example as `runsets.show` drew it. A notebook shows it inline.

    Attributes:
      title: The example's dataset, split and run.
      frames: The numbers of the example's frames that were drawn.
      frame: The one that a still picture shows.
      panels: Its images and plots.
      facts: Text, labels and single numbers, each with its name.
    """

    title: str
    frames: tuple[int, ...]
    frame: int
    panels: tuple[Panel, ...] = dataclasses.field(repr=False)
    facts: tuple[tuple[str, str], ...] = dataclasses.field(repr=False)

    def png(self) -> bytes:
        """Returns one frame as a PNG file.

        Example:
          data = runsets.show("scenes", frame=0).png()
        """
        return image_files.png(self._sheet(self.frames.index(self.frame)))

    def gif(self) -> bytes:
        """Returns all its frames as a GIF file that loops.

        Example:
          data = runsets.show("scenes").gif()
        """
        # One palette keeps colours from flickering, and dithering keeps gradients from banding.
        places = evenly_spaced(len(self.frames), _PALETTE_FRAMES)
        sample = Image.fromarray(np.vstack([np.asarray(self._sheet(place)) for place in places]))
        palette = sample.quantize(method=Image.Quantize.FASTOCTREE)
        return image_files.gif(image.quantize(palette=palette) for image in self._sheets())

    def save(self, path: files.PathLike) -> str:
        """Writes the picture to a file, and returns its full path.

        Example:
          runsets.show("scenes").save("example.gif")

        Args:
          path: A path or a bucket's URL that ends in .png or .gif, which chooses the format.
        """
        target = picture_target(path)
        data = self.gif() if target.lower().endswith(".gif") else self.png()
        output_file.write(target, data)
        return target

    def _repr_png_(self) -> bytes:
        return self.png()

    def _repr_html_(self) -> str | None:
        if len(self.frames) == 1:
            return None  # The notebook then takes the PNG.
        source = image_files.animated_webp_url(self._sheets())
        return f'<img src="{source}" alt="{html.escape(sheet.printable(self.title))}">'

    def _sheets(self) -> Iterator[Image.Image]:
        return map(self._sheet, range(len(self.frames)))

    def _sheet(self, place: int) -> Image.Image:
        note = "" if self.frames == (0,) else f"· frame {self.frames[place]}"
        return sheet.draw(
            title=self.title, note=note, tiles=self.panels, facts=self.facts, place=place
        )


def picture_target(output: files.PathLike) -> str:
    """Returns the full path of a picture's file, or raises UsageError if it cannot be one."""
    path = output_file.target(output)
    if not path.lower().endswith((".png", ".gif")):
        raise UsageError(f"--output: found {path}, expected a name that ends in .png or .gif.")
    return path
