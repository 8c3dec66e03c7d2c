"""A driving scene from above: all of it, and the surroundings of the recording car."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from runsets.errors import count
from runsets.reports.example import Array
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import WIDE, Panel
from runsets.reports.traffic import CYCLIST, EGO, OTHER, PEDESTRIAN, VEHICLE, Traffic

KINDS = {
    OTHER: ("other", "#667085"),
    VEHICLE: ("vehicle", "#4c8dff"),
    CYCLIST: ("cyclist", "#2fc48d"),
    PEDESTRIAN: ("pedestrian", "#ffd23f"),
    EGO: ("recording car", "#f2547d"),
}
_GROUND, _TEXT = "#141824", "#c5ccda"
# By Waymo's codes: lane centres, painted lines, road edges, stop signs, and areas.
_LINE_COLOURS = ((4, "#2b3346"), (13, "#5d677d"), (16, "#a3adc2"), (17, "#ff5c5c"), (99, "#7a7048"))
_AREAS = range(18, 21)
_LIGHT_COLOURS = dict.fromkeys((1, 4, 7), "#ff4d4d") | dict.fromkeys((2, 5, 8), "#ffb020")
_LIGHT_COLOURS |= dict.fromkeys((3, 6), "#3ddc84")
_NEAR_METRES = 70.0
# Drawn this many times too large, then shrunk, for smooth edges.
_FINE = 2
_CORNERS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) / 2


def draw(traffic: Traffic, steps: Sequence[int]) -> list[Panel]:
    sound = np.asarray(np.isfinite(traffic.boxes).all(1))
    tracks = _tracks(traffic, sound)
    places = traffic.boxes[sound, :2]
    if not len(places):
        places = np.concatenate([np.zeros((not traffic.lines, 2)), *(p for _, p in traffic.lines)])
    low, high = np.percentile(places, [0.5, 99.5], axis=0)
    middle, span = low / 2 + high / 2, max(1.15 * float((high - low).max()), _NEAR_METRES / 2)
    ground = _Map(middle, span).with_lines(traffic, tracks)
    whole = [ground.copy().with_users(traffic, sound, step, key=True) for step in steps]
    found = [Panel("whole scene", count(len(tracks), "track"), whole, (WIDE, WIDE))]
    if len(ego := np.flatnonzero(sound & (traffic.kind == EGO))):
        near = []
        for step in steps:
            centre = traffic.boxes[ego[np.abs(traffic.step[ego] - step).argmin()], :2]
            view = _Map(centre, _NEAR_METRES).with_lines(traffic, tracks)
            near.append(view.with_users(traffic, sound, step, key=False))
        found.append(Panel("around the recording car", "", near, (WIDE, WIDE)))
    return found


def _tracks(traffic: Traffic, sound: Array) -> list[tuple[int, Array]]:
    """Returns each road user's kind and path, with those that matter most last."""
    rows = np.flatnonzero(sound)
    rows = rows[np.lexsort((traffic.step[rows], traffic.track[rows]))]
    groups = np.split(rows, np.flatnonzero(np.diff(traffic.track[rows])) + 1)
    tracks = [(int(traffic.kind[g[len(g) // 2]]), traffic.boxes[g, :2]) for g in groups if len(g)]
    return sorted(tracks, key=lambda track: list(KINDS).index(track[0]))


class _Map:
    """A square of the world, `span` metres wide, with x to the right and y upward."""

    def __init__(self, centre: Array, span: float, image: Image.Image | None = None) -> None:
        self._centre, self._span, self._side = centre, span, WIDE * _FINE
        self._image = image or Image.new("RGB", (self._side, self._side), _GROUND)
        self._pen = ImageDraw.Draw(self._image)

    def copy(self) -> "_Map":
        return _Map(self._centre, self._span, self._image.copy())

    def with_lines(self, traffic: Traffic, tracks: list[tuple[int, Array]]) -> "_Map":
        for code, points in sorted(traffic.lines, key=lambda line: line[0]):
            colour = next((c for last, c in _LINE_COLOURS if code <= last), _GROUND)
            self._line(np.vstack([points, points[0]]) if code in _AREAS else points, colour)
        for kind, points in tracks:
            if len(points) > 1:
                faded = _faded(KINDS[kind][1], {EGO: 0.9, OTHER: 0.3}.get(kind, 0.55))
                self._line(points, faded, 2 * _FINE if kind == EGO else _FINE)
        return self

    def with_users(self, traffic: Traffic, sound: Array, step: int, *, key: bool) -> Image.Image:
        """Returns the finished frame of one step."""
        for _, x, y, state in traffic.lights[traffic.lights[:, 0] == step]:
            if state in _LIGHT_COLOURS and math.isfinite(x + y):
                self._dot(self._pixels(np.array([x, y])), _LIGHT_COLOURS[int(state)], 3 * _FINE)
        now = sound & (traffic.step == step)
        for kind, (_, colour) in KINDS.items():
            for box in traffic.boxes[now & (traffic.kind == kind)]:
                self._box(box, colour, filled=kind != OTHER)
        image = self._image.reduce(_FINE)
        _annotate(image, self._span, set(traffic.kind.tolist()) if key else set())
        return image

    def _pixels(self, points: Array) -> Array:
        shares = (points - self._centre) / self._span * (1, -1) + 0.5
        return np.asarray(shares.clip(-20, 20) * self._side)

    def _line(self, points: Array, colour: str, width: int = _FINE) -> None:
        pixels = self._pixels(points)
        if len(pixels) == 1:
            self._dot(pixels[0], colour, 1.5 * _FINE)
        elif (pixels.max(0) > 0).all() and (pixels.min(0) < self._side).all():
            self._pen.line(pixels.ravel().tolist(), colour, width)

    def _dot(self, pixel: Array, colour: str, radius: float) -> None:
        self._pen.ellipse([*(pixel - radius), *(pixel + radius)], colour)

    def _box(self, box: Array, colour: str, *, filled: bool) -> None:
        # No road user may shrink out of sight.
        size = np.maximum(box[2:4], (4 if filled else 2) * self._span / WIDE)
        cos, sin = math.cos(box[4]), math.sin(box[4])
        corners = self._pixels(box[:2] + _CORNERS * size @ np.array([(cos, sin), (-sin, cos)]))
        self._pen.polygon(corners.ravel().tolist(), colour if filled else None, colour)
        if filled and size[0] > 12 * self._span / WIDE:
            front = corners[:2].mean(0)
            heading = [*(front / 2 + corners.mean(0) / 2), *front]
            self._pen.line(heading, "white", _FINE)


def _faded(colour: str, strength: float) -> str:
    mixed = zip(ImageColor.getrgb(colour), ImageColor.getrgb(_GROUND), strict=True)
    return "#" + "".join(f"{round(a * strength + b * (1 - strength)):02x}" for a, b in mixed)


def _annotate(image: Image.Image, span: float, kinds: set[int]) -> None:
    """Adds a scale, and a key to these kinds of road user."""
    pen, font = ImageDraw.Draw(image), panels.font(11)
    power = 10.0 ** math.floor(math.log10(span / 4))
    metres = max(power * factor for factor in (1, 2, 5) if power * factor <= span / 3.99)
    left, bottom = 14, WIDE - 14
    pen.line((left, bottom, left + metres / span * WIDE, bottom), _TEXT, 2)
    pen.text((left, bottom - 18), f"{metres:g} m", _TEXT, font)
    for row, kind in enumerate(kind for kind in reversed(KINDS) if kind in kinds):
        name, colour = KINDS[kind]
        top = 14 + 17 * row
        pen.rectangle((left, top + 2, left + 9, top + 11), colour)
        pen.text((left + 16, top), name, _TEXT, font, stroke_width=2, stroke_fill=_GROUND)
