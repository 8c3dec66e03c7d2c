"""The picture of one example, and its forms as a PNG, as a GIF and in a notebook."""

import base64
import dataclasses
import html
import io
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from runsets.errors import UsageError
from runsets.fs import files
from runsets.reports import output_file
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import ACCENT, FAINT, GAP, INK, WIDE, Panel

_MARGIN, _HEADER, _CAPTION, _LINE = 20, 38, 24, 20
_WIDTH = 2 * WIDE + GAP
_MOST_FACTS = 12
_FRAME_MILLISECONDS = 120


@dataclasses.dataclass(frozen=True)
class Picture:
    """One example as `runsets.show` drew it. A notebook shows it inline.

    Attributes:
      frames: The numbers of the example's frames that were drawn.
      frame: The one that a still picture shows.
      facts: Text, labels and single numbers, each with its name.
    """

    title: str
    frames: tuple[int, ...]
    frame: int
    panels: tuple[Panel, ...] = dataclasses.field(repr=False)
    facts: tuple[tuple[str, str], ...] = dataclasses.field(repr=False)

    def png(self) -> bytes:
        """Returns one frame as a PNG file."""
        return encoded(self._sheet(self.frames.index(self.frame)), "PNG")

    def gif(self) -> bytes:
        """Returns all its frames as a GIF file that loops."""
        # One palette keeps colours from flickering, and dithering keeps gradients from banding.
        some = map(self._sheet, panels.steps(len(self.frames), 4))
        sample = Image.fromarray(np.vstack([np.asarray(sheet) for sheet in some]))
        palette = sample.quantize(method=Image.Quantize.FASTOCTREE)
        return _animation((sheet.quantize(palette=palette) for sheet in self._sheets()), "GIF")

    def save(self, path: files.PathLike) -> str:
        """Writes a PNG or a GIF, as the name ends, and returns the full path."""
        target = picture_target(path)
        output_file.write(target, self.gif() if target.lower().endswith(".gif") else self.png())
        return target

    def _repr_png_(self) -> bytes:
        return self.png()

    def _repr_html_(self) -> str | None:
        if len(self.frames) == 1:
            return None  # The notebook then takes the PNG.
        source = data_url(_animation(self._sheets(), "WEBP", quality=88, method=2), "webp")
        return f'<img src="{source}" alt="{html.escape(_printable(self.title))}">'

    def _sheets(self) -> Iterator[Image.Image]:
        return map(self._sheet, range(len(self.frames)))

    def _sheet(self, place: int) -> Image.Image:
        corners, width, top = _arranged(self.panels)
        facts = self.facts[:_MOST_FACTS]
        if more := len(self.facts) - len(facts):
            facts += (("", f"and {more:,} more"),)
        size = (width + 2 * _MARGIN, top + _LINE * len(facts) + _MARGIN)
        sheet = Image.new("RGB", size, "white")
        pen, plain = ImageDraw.Draw(sheet), panels.font(12)
        frame = f"· frame {self.frames[place]}" * (self.frames != (0,))
        _caption(pen, (_MARGIN, _MARGIN), width, self.title, frame, 15)
        for panel, (x, y) in zip(self.panels, corners, strict=True):
            sheet.paste(panel.frame(place).resize(panel.size, Image.Resampling.LANCZOS), (x, y))
            pen.rectangle((x, y, x + panel.size[0] - 1, y + panel.size[1] - 1), outline="#e2e6ed")
            _caption(pen, (x, y - _CAPTION + 5), panel.size[0], panel.title, panel.caption, 12)
            if panel.cursor:
                at = x + panel.cursor[place] * panel.size[0]
                pen.line((at, y + 8, at, y + 0.86 * panel.size[1]), ACCENT, 2)
        names = min(max((plain.getlength(_printable(n)) for n, _ in facts), default=0), width / 3)
        for row, (name, text) in enumerate(facts):
            y = top + _LINE * row
            pen.text((_MARGIN, y), _fitted(name, plain, names), FAINT, plain)
            pen.text(
                (_MARGIN + names + 16, y), _fitted(text, plain, width - names - 16), INK, plain
            )
        return sheet


def picture_target(output: files.PathLike) -> str:
    path = output_file.target(output)
    if not path.lower().endswith((".png", ".gif")):
        raise UsageError(f"--output: found {path}, expected a name that ends in .png or .gif.")
    return path


def encoded(image: Image.Image, file_format: str, **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def data_url(data: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(data).decode()}"


def _animation(frames: Iterator[Image.Image], file_format: str, **options: object) -> bytes:
    first, *rest = frames
    options |= {"duration": _FRAME_MILLISECONDS, "loop": 0}
    return encoded(first, file_format, save_all=True, append_images=rest, **options)


def _arranged(tiles: tuple[Panel, ...]) -> tuple[list[tuple[int, int]], int, int]:
    """Returns each panel's corner, in rows, then the width they take and where they end."""
    corners, x, top, height, widest = [], 0, _MARGIN + _HEADER - 8, 0, WIDE if tiles else _WIDTH
    for panel in tiles:
        if x + panel.size[0] > _WIDTH:
            x, top, height = 0, top + height, 0
        corners.append((_MARGIN + x, top + _CAPTION))
        widest, height = max(widest, x + panel.size[0]), max(height, panel.size[1] + _CAPTION + GAP)
        x += panel.size[0] + GAP
    return corners, widest, top + height


def _caption(
    pen: ImageDraw.ImageDraw, corner: tuple[int, int], width: int, title: str, note: str, size: int
) -> None:
    bold, plain = panels.font(size, bold=True), panels.font(size - 1)
    title = _fitted(title, bold, width)
    pen.text(corner, title, INK, bold)
    if bold.getlength(title) + plain.getlength(note) + 8 <= width:
        pen.text((corner[0] + bold.getlength(title) + 8, corner[1] + 1), note, FAINT, plain)


def _fitted(text: str, font: ImageFont.FreeTypeFont, width: float) -> str:
    text = _printable(text)
    while len(text) > 1 and (length := font.getlength(text)) > width:
        text = text[: min(len(text) - 2, int(len(text) * width / length))] + "…"
    return text


def _printable(text: str) -> str:
    return " ".join(text.encode(errors="backslashreplace").decode().split())
