"""A traffic scene from above: all of it, and the surroundings of the recording car."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from runsets.display import LineType, Scene, SignalColour, UserType
from runsets.display.layers import Array
from runsets.errors import count
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import WIDE, Panel


class _Style(NamedTuple):
    name: str
    colour: str
    track_strength: float = 0.55


# In the order in which they are drawn, so that those which matter most lie on top.
USER_STYLES = {
    UserType.OTHER: _Style("other", "#667085", track_strength=0.3),
    UserType.VEHICLE: _Style("vehicle", "#4c8dff"),
    UserType.CYCLIST: _Style("cyclist", "#2fc48d"),
    UserType.PEDESTRIAN: _Style("pedestrian", "#ffd23f"),
    UserType.EGO: _Style("recording car", "#f2547d", track_strength=0.9),
}
_LINE_COLOURS = {
    LineType.LANE_CENTRE: "#2b3346",
    LineType.PAINTED_LINE: "#5d677d",
    LineType.ROAD_EDGE: "#a3adc2",
    LineType.STOP_SIGN: "#ff5c5c",
    LineType.AREA: "#7a7048",
}
_SIGNAL_COLOURS = {
    SignalColour.RED: "#ff4d4d",
    SignalColour.AMBER: "#ffb020",
    SignalColour.GREEN: "#3ddc84",
}
_GROUND, _TEXT = "#141824", "#c5ccda"
_NEAR_METRES = 70.0
# Drawn this many times too large, then shrunk, for smooth edges.
_OVERSAMPLING = 2
_SIDE = WIDE * _OVERSAMPLING
_UNIT_BOX = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) / 2


class _Track(NamedTuple):
    type: UserType
    points: Array


def draw(scene: Scene, steps: Sequence[int]) -> list[Panel]:
    present_types = set(scene.types.tolist())
    scene = _finite_rows(scene)
    tracks = _tracks(scene)
    background = _Canvas(*_extent(scene))
    background.draw_map(scene, tracks)
    whole = []
    for step in steps:
        canvas = background.copy()
        canvas.draw_step(scene, step)
        whole.append(canvas.finish(key=present_types))
    drawn = [Panel("whole scene", count(len(tracks), "track"), whole, (WIDE, WIDE))]
    if np.any(scene.types == UserType.EGO):
        near = [_around_ego(scene, tracks, step) for step in steps]
        drawn.append(Panel("around the recording car", "", near, (WIDE, WIDE)))
    return drawn


def _finite_rows(scene: Scene) -> Scene:
    finite = np.isfinite(scene.boxes).all(1)
    return dataclasses.replace(
        scene,
        boxes=scene.boxes[finite],
        steps=scene.steps[finite],
        tracks=scene.tracks[finite],
        types=scene.types[finite],
    )


def _tracks(scene: Scene) -> list[_Track]:
    """Returns each road user's path, in the order in which they are drawn."""
    rows = np.lexsort((scene.steps, scene.tracks))
    starts = np.flatnonzero(np.diff(scene.tracks[rows])) + 1
    tracks = []
    for group in np.split(rows, starts):
        if len(group):
            middle_row = group[len(group) // 2]
            tracks.append(_Track(UserType(scene.types[middle_row]), scene.boxes[group, :2]))
    order = list(USER_STYLES)
    return sorted(tracks, key=lambda track: order.index(track.type))


def _extent(scene: Scene) -> tuple[Array, float]:
    """Returns the centre and the width of a square around nearly all road users, or the map."""
    if len(scene.boxes):
        points = scene.boxes[:, :2]
    elif scene.lines:
        points = np.concatenate([line.points for line in scene.lines])
    else:
        points = np.zeros((1, 2))
    low, high = np.percentile(points, [0.5, 99.5], axis=0)
    return low / 2 + high / 2, max(1.15 * float((high - low).max()), _NEAR_METRES / 2)


def _around_ego(scene: Scene, tracks: list[_Track], step: int) -> Image.Image:
    rows = np.flatnonzero(scene.types == UserType.EGO)
    nearest_row = rows[np.abs(scene.steps[rows] - step).argmin()]
    canvas = _Canvas(scene.boxes[nearest_row, :2], _NEAR_METRES)
    canvas.draw_map(scene, tracks)
    canvas.draw_step(scene, step)
    return canvas.finish(key=())


class _Canvas:
    """A square of the world, `span` metres wide, with x to the right and y upward."""

    def __init__(self, centre: Array, span: float, image: Image.Image | None = None) -> None:
        self._centre = centre
        self._span = span
        self._image = image or Image.new("RGB", (_SIDE, _SIDE), _GROUND)
        self._pen = ImageDraw.Draw(self._image)

    def copy(self) -> "_Canvas":
        return _Canvas(self._centre, self._span, self._image.copy())

    def draw_map(self, scene: Scene, tracks: list[_Track]) -> None:
        """Draws what is the same at every step."""
        for line in scene.lines:
            points = np.vstack([line.points, line.points[0]]) if line.closed else line.points
            self._line(points, _LINE_COLOURS[line.type], _OVERSAMPLING)
        for track in tracks:
            if len(track.points) > 1:
                style = USER_STYLES[track.type]
                width = 2 * _OVERSAMPLING if track.type == UserType.EGO else _OVERSAMPLING
                self._line(track.points, _faded(style.colour, style.track_strength), width)

    def draw_step(self, scene: Scene, step: int) -> None:
        """Draws the signals and the road users of one step."""
        for signal in scene.signals:
            if signal.step == step and math.isfinite(signal.x + signal.y):
                pixel = self._pixels(np.array([signal.x, signal.y]))
                self._dot(pixel, _SIGNAL_COLOURS[signal.colour], 3 * _OVERSAMPLING)
        now = scene.steps == step
        for user_type, style in USER_STYLES.items():
            for box in scene.boxes[now & (scene.types == user_type)]:
                self._box(box, style.colour, filled=user_type != UserType.OTHER)

    def finish(self, *, key: Collection[int]) -> Image.Image:
        """Returns the frame at its final size, with a scale and a key to these types of user."""
        image = self._image.reduce(_OVERSAMPLING)
        pen = ImageDraw.Draw(image)
        _draw_scale(pen, self._span)
        _draw_key(pen, key)
        return image

    def _pixels(self, points: Array) -> Array:
        shares = (points - self._centre) / self._span * (1, -1) + 0.5
        return np.asarray(shares.clip(-20, 20) * _SIDE)

    def _line(self, points: Array, colour: str, width: int) -> None:
        pixels = self._pixels(points)
        if len(pixels) == 1:
            self._dot(pixels[0], colour, 1.5 * _OVERSAMPLING)
        elif (pixels.max(0) > 0).all() and (pixels.min(0) < _SIDE).all():
            self._pen.line(pixels.ravel().tolist(), colour, width)

    def _dot(self, pixel: Array, colour: str, radius: float) -> None:
        x, y = pixel
        self._pen.ellipse([x - radius, y - radius, x + radius, y + radius], colour)

    def _box(self, box: Array, colour: str, *, filled: bool) -> None:
        # No road user may shrink out of sight.
        fewest_pixels = 4 if filled else 2
        size = np.maximum(box[2:4], fewest_pixels * self._span / WIDE)
        cos, sin = math.cos(box[4]), math.sin(box[4])
        rotation = np.array([(cos, sin), (-sin, cos)])
        corners = self._pixels(box[:2] + _UNIT_BOX * size @ rotation)
        self._pen.polygon(corners.ravel().tolist(), colour if filled else None, colour)
        if filled and size[0] > 12 * self._span / WIDE:
            front = corners[:2].mean(0)
            halfway = front / 2 + corners.mean(0) / 2
            self._pen.line([tuple(halfway), tuple(front)], "white", _OVERSAMPLING)


def _faded(colour: str, strength: float) -> str:
    mixed = zip(ImageColor.getrgb(colour), ImageColor.getrgb(_GROUND), strict=True)
    return "#" + "".join(f"{round(a * strength + b * (1 - strength)):02x}" for a, b in mixed)


def _draw_scale(pen: ImageDraw.ImageDraw, span: float) -> None:
    power = 10.0 ** math.floor(math.log10(span / 4))
    metres = max(power * factor for factor in (1, 2, 5) if power * factor <= span / 3.99)
    left, bottom = 14, WIDE - 14
    pen.line((left, bottom, left + metres / span * WIDE, bottom), _TEXT, 2)
    pen.text((left, bottom - 18), f"{metres:g} m", _TEXT, panels.font(11))


def _draw_key(pen: ImageDraw.ImageDraw, types: Collection[int]) -> None:
    font, left = panels.font(11), 14
    styles = [style for user_type, style in reversed(USER_STYLES.items()) if user_type in types]
    for row, style in enumerate(styles):
        top = 14 + 17 * row
        pen.rectangle((left, top + 2, left + 9, top + 11), style.colour)
        pen.text((left + 16, top), style.name, _TEXT, font, stroke_width=2, stroke_fill=_GROUND)
