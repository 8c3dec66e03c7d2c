"""Image layers as their field shows them: masks in colour, flow on the wheel, depth without sky."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colors
from PIL import Image, ImageColor

from runsets.display import Display, Example, Layer, Role
from runsets.display.layers import Array, is_sky
from runsets.display.wording import number
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import NOT_A_NUMBER, SIDE, WIDE, Panel

BACKGROUND = (24, 28, 38)
SKY = (226, 236, 246)

_WHEEL_SIDE = 36


class _Painted(NamedTuple):
    """Frames as RGB bytes, and a few words on their scale."""

    frames: list[Array]
    caption: str


def draw(
    example: Example, display: Display, layer: Layer, steps: Sequence[int], *, side: int = SIDE
) -> Panel:
    """Returns these frames of a layer, all on one scale of colours."""
    frames = _frames_in_units(example, display, layer, steps)
    with np.errstate(all="ignore"):
        painted = _PAINTERS[layer.role](frames)
    for pixels, frame in zip(painted.frames, frames, strict=True):
        if frame.dtype.kind == "f":
            pixels[np.isnan(frame).any(-1)] = NOT_A_NUMBER
    height, width = frames[0].shape[:2]
    scale = min(side / height, side * WIDE / SIDE / width)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    method = Image.Resampling.LANCZOS if scale < 1 else Image.Resampling.NEAREST
    images = [Image.fromarray(pixels).resize(size, method) for pixels in painted.frames]
    if layer.role == "flow" and min(size) > 3 * _WHEEL_SIDE:
        _add_wheel(images)
    return Panel(title=layer.path, caption=painted.caption, frames=images, size=size)


def wheel(x: Array, y: Array) -> Array:
    """Returns motion as RGB: white at rest, and at length 1 red for right and cyan for left."""
    x = np.nan_to_num(x, posinf=0, neginf=0)
    y = np.nan_to_num(y, posinf=0, neginf=0)
    hue = np.arctan2(y, x) / (2 * np.pi) % 1
    saturation = np.hypot(x, y).clip(0, 1)
    return _as_bytes(colors.hsv_to_rgb(np.stack([hue, saturation, np.ones_like(hue)], -1)))


def _frames_in_units(
    example: Example, display: Display, layer: Layer, steps: Sequence[int]
) -> list[Array]:
    """Returns a layer's frames at these steps, or its only one. Flow becomes (x, y)."""
    last = len(layer.frames) - 1
    if last == 0:
        steps = [0]
    frames = [display.in_units(example, layer.path, layer.frames[min(s, last)]) for s in steps]
    if layer.role == "flow" and display.is_flow_rows_first(example, layer.path):
        return [frame[..., [1, 0]] for frame in frames]
    return frames


def _colour(frames: list[Array]) -> _Painted:
    frames = [frame[..., :3] for frame in frames]
    caption = ""
    if frames[0].dtype == np.uint16:
        frames = [_as_bytes(_fractions(frame, 0, 65535)) for frame in frames]
    elif frames[0].dtype != np.uint8:
        low, high = _finite_range(frames)
        if low >= 0 and high <= 1:
            low, high = 0, 1
        caption = f"{number(low)} to {number(high)}"
        frames = [_as_bytes(_fractions(frame, low, high)) for frame in frames]
    rgb = [np.broadcast_to(frame, (*frame.shape[:2], 3)).copy() for frame in frames]
    return _Painted(rgb, caption)


def _mask(frames: list[Array]) -> _Painted:
    palette = np.array([ImageColor.getrgb(code) for code in panels.COLOURS], np.uint8)
    painted = []
    seen_ids: set[int] = set()
    for frame in frames:
        ids = frame[..., 0].astype(np.int64)
        pixels = palette[(ids - 1) % len(palette)]
        pixels[ids == 0] = BACKGROUND
        painted.append(pixels)
        seen_ids.update(np.unique(ids).tolist())
    return _Painted(painted, f"{len(seen_ids - {0})} in view")


def _depth(frames: list[Array]) -> _Painted:
    depths = [frame[..., 0] for frame in frames]
    skies = [is_sky(depth) for depth in depths]
    without_sky = [depth[~sky] for depth, sky in zip(depths, skies, strict=True)]
    low, high = _finite_range(without_sky, trim=0.5)
    caption = f"{number(low)} to {number(high)}"
    if any(sky.any() for sky in skies):
        caption += ", without sky"
    if low > 0 and frames[0].dtype.kind == "f":
        # In proportion, or a floor that runs to the horizon would take all the colours.
        depths = [np.log(depth) for depth in depths]
        low, high = float(np.log(low)), float(np.log(high))
    painted = []
    for depth, sky in zip(depths, skies, strict=True):
        pixels = panels.colour_map("turbo_r", 0.06 + 0.9 * _fractions(depth, low, high))
        pixels[sky] = SKY
        painted.append(pixels)
    return _Painted(painted, caption)


def _flow(frames: list[Array]) -> _Painted:
    coded = frames[0].dtype.kind == "u"
    frames = [frame[..., :2].astype(np.float32) for frame in frames]
    if coded:  # Without their range, only a guess says which code is no motion.
        at_rest = np.median(frames[0], (0, 1))
        frames = [frame - at_rest for frame in frames]
    lengths = [np.hypot(frame[..., 0], frame[..., 1]) for frame in frames]
    _, longest = _finite_range(lengths, trim=0.05)
    # Rounding leaves a still scene with tiny motion, which must not fill the wheel.
    reach = max(longest, 0.1)
    painted = [wheel(frame[..., 0] / reach, frame[..., 1] / reach) for frame in frames]
    caption = "codes, around their median" if coded else f"up to {number(reach)} px"
    return _Painted(painted, caption)


def _vectors(frames: list[Array]) -> _Painted:
    if frames[0].dtype.kind == "f":
        low, _ = _finite_range(frames)
        if low < 0:
            frames = [(frame / 2 + 0.5).clip(0, 1) for frame in frames]
    return _Painted(_colour(frames).frames, caption="")


_PAINTERS: dict[Role, Callable[[list[Array]], _Painted]] = {
    "colour": _colour,
    "alpha": _colour,
    "mask": _mask,
    "depth": _depth,
    "flow": _flow,
    "vectors": _vectors,
}


def _finite_range(frames: list[Array], trim: float = 0) -> tuple[float, float]:
    """Returns the ends of the finite values, less `trim` percent at each."""
    values = np.concatenate([frame.reshape(-1) for frame in frames])
    values = values[np.isfinite(values)].astype(np.float64)
    if not values.size:
        return 0, 0
    low, high = np.percentile(values, [trim, 100 - trim], method="nearest")
    return float(low), float(high)


def _fractions(frame: Array, low: float, high: float) -> Array:
    span = high - low if high != low else 1
    return np.nan_to_num((frame.astype(np.float64) - low) / span).clip(0, 1)


def _as_bytes(fractions: Array) -> Array:
    return np.asarray((fractions * 255).round(), np.uint8)


def _add_wheel(images: list[Image.Image]) -> None:
    axis = np.linspace(-1.05, 1.05, _WHEEL_SIDE)
    x, y = np.meshgrid(axis, axis)
    key = Image.fromarray(wheel(x, y))
    pixels_inside_rim = (1 - np.hypot(x, y)) * _WHEEL_SIDE / 2
    disc = Image.fromarray(_as_bytes((pixels_inside_rim + 0.5).clip(0, 1)))
    for image in images:
        image.paste(key, (image.width - _WHEEL_SIDE - 6, image.height - _WHEEL_SIDE - 6), disc)
