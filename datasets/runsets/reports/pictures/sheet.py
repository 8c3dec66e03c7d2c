"""Laying out a title, panels and lines of text as one image."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from runsets.display.wording import clipped, clipped_inside
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import FAINT, GAP, INK, WIDE, Panel

_MARGIN = 20
_TITLE_HEIGHT, _CAPTION_HEIGHT, _LINE_HEIGHT = 30, 24, 20
_FULL_WIDTH = 2 * WIDE + GAP
_MOST_FACTS = 12


class _Layout(NamedTuple):
    """Each panel's top left corner, the width that they take, and where they end."""

    corners: list[tuple[int, int]]
    width: int
    bottom: int


def draw(
    *,
    title: str,
    note: str,
    tiles: Sequence[Panel],
    facts: Sequence[tuple[str, str]],
    place: int,
) -> Image.Image:
    """Returns the sheet that shows each panel's frame at `place`."""
    layout = _in_rows(tiles)
    lines = list(facts[:_MOST_FACTS])
    if len(facts) > len(lines):
        lines.append(("", f"and {len(facts) - len(lines):,} more"))
    height = layout.bottom + _LINE_HEIGHT * len(lines) + _MARGIN
    sheet = Image.new("RGB", (layout.width + 2 * _MARGIN, height), "white")
    pen = ImageDraw.Draw(sheet)
    _draw_caption(pen, (_MARGIN, _MARGIN), title, note, width=layout.width, size=15)
    for panel, corner in zip(tiles, layout.corners, strict=True):
        sheet.paste(panel.frame(place).resize(panel.size, Image.Resampling.LANCZOS), corner)
        _draw_surround(pen, panel, corner, place)
    _draw_facts(pen, lines, top=layout.bottom, width=layout.width)
    return sheet


def printable(text: str) -> str:
    """Returns text on one line, with what is not Unicode escaped."""
    return " ".join(text.encode(errors="backslashreplace").decode().split())


def _in_rows(tiles: Sequence[Panel]) -> _Layout:
    corners = []
    widest = WIDE if tiles else _FULL_WIDTH
    left, top, row_height = 0, _MARGIN + _TITLE_HEIGHT, 0
    for panel in tiles:
        width, height = panel.size
        if left + width > _FULL_WIDTH:
            top += row_height
            left, row_height = 0, 0
        corners.append((_MARGIN + left, top + _CAPTION_HEIGHT))
        widest = max(widest, left + width)
        row_height = max(row_height, height + _CAPTION_HEIGHT + GAP)
        left += width + GAP
    return _Layout(corners, widest, top + row_height)


def _draw_surround(
    pen: ImageDraw.ImageDraw, panel: Panel, corner: tuple[int, int], place: int
) -> None:
    """Draws a panel's border, caption and cursor."""
    left, top = corner
    width, height = panel.size
    pen.rectangle((left, top, left + width - 1, top + height - 1), outline="#e2e6ed")
    caption_corner = (left, top - _CAPTION_HEIGHT + 5)
    _draw_caption(pen, caption_corner, panel.title, panel.caption, width=width, size=12)
    if panel.cursor:
        x = left + panel.cursor[place] * width
        pen.line((x, top + panels.KEY_HEIGHT, x, top + (1 - panels.AXIS_SHARE) * height), INK)


def _draw_caption(
    pen: ImageDraw.ImageDraw,
    corner: tuple[int, int],
    title: str,
    note: str,
    *,
    width: int,
    size: int,
) -> None:
    bold, plain = panels.font(size, bold=True), panels.font(size - 1)
    title = _fitted(title, bold, width, clipped_inside)
    pen.text(corner, title, INK, bold)
    note_offset = bold.getlength(title) + 8
    if note_offset + plain.getlength(note) <= width:
        pen.text((corner[0] + note_offset, corner[1] + 1), note, FAINT, plain)


def _draw_facts(
    pen: ImageDraw.ImageDraw, facts: list[tuple[str, str]], *, top: int, width: int
) -> None:
    font = panels.font(12)
    longest_name = max((font.getlength(printable(name)) for name, _ in facts), default=0)
    name_width = min(longest_name, width / 3)
    text_width = width - name_width - 16
    for row, (name, text) in enumerate(facts):
        y = top + _LINE_HEIGHT * row
        pen.text((_MARGIN, y), _fitted(name, font, name_width, clipped_inside), FAINT, font)
        pen.text(
            (_MARGIN + name_width + 16, y), _fitted(text, font, text_width, clipped), INK, font
        )


def _fitted(
    text: str, font: ImageFont.FreeTypeFont, width: float, cut: Callable[[str, int], str]
) -> str:
    text = whole = printable(text)
    while len(text) > 1:
        length = font.getlength(text)
        if length <= width:
            break
        kept = min(len(text) - 2, int(len(text) * width / length))
        text = cut(whole, kept + 1)
    return text
