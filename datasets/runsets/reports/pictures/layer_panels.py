"""Image layers as their field shows them: masks in colour, flow on the wheel, depth without sky."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import colors
from PIL import Image, ImageColor

from runsets.reports.example import Array, Example, Layer, is_sky
from runsets.reports.pictures import panels
from runsets.reports.pictures.panels import SIDE, WIDE, Panel
from runsets.reports.statistics.survey import number

BACKGROUND, SKY, NOT_A_NUMBER = (24, 28, 38), (226, 236, 246), (255, 0, 255)

_Painted = tuple[list[Array], str]
_WHEEL_SIDE = 36
_ORDER = ("colour", "mask", "depth", "flow", "vectors", "alpha")


def ordered(example: Example) -> list[Layer]:
    """Returns the layers that are worth showing, the most telling first."""
    found = [
        layer
        for path, layer in example.layers.items()
        if not example.is_repeat(path)
        and not (layer.role == "alpha" and all(np.all(frame == 255) for frame in layer.frames))
    ]
    usual = ("video", "rgba", "image", "forward_flow")
    return sorted(found, key=lambda layer: (_ORDER.index(layer.role), layer.path not in usual))


def panel(example: Example, layer: Layer, steps: Sequence[int], *, side: int = SIDE) -> Panel:
    """Returns these frames of a layer, all on one scale of colours."""
    last = len(layer.frames) - 1
    frames = [layer.frames[min(step, last)] for step in (steps if last else [0])]
    frames = [example.in_units(layer.path, frame) for frame in frames]
    if layer.role == "flow" and example.has_range(layer.path):
        frames = [frame[..., ::-1] for frame in frames]  # Kubric's is (rows, columns).
    with np.errstate(all="ignore"):
        painted, caption = _PAINTERS[layer.role](frames)
    for pixels, frame in zip(painted, frames, strict=True):
        if frame.dtype.kind == "f":
            pixels[np.isnan(frame).any(-1)] = NOT_A_NUMBER
    height, width = frames[0].shape[:2]
    scale = min(side / height, side * WIDE / SIDE / width)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    method = Image.Resampling.LANCZOS if scale < 1 else Image.Resampling.NEAREST
    images = [Image.fromarray(pixels).resize(size, method) for pixels in painted]
    if layer.role == "flow" and min(size) > 3 * _WHEEL_SIDE:
        _add_wheel(images)
    return Panel(layer.path, caption, images, size)


def wheel(x: Array, y: Array) -> Array:
    """Returns motion as RGB: white at rest, and at length 1 red for right and cyan for left."""
    x, y = (np.nan_to_num(part, posinf=0, neginf=0) for part in (x, y))
    hue, strength = np.arctan2(y, x) / (2 * np.pi) % 1, np.hypot(x, y).clip(0, 1)
    return _bytes(colors.hsv_to_rgb(np.stack([hue, strength, np.ones_like(hue)], -1)))


def _colour(frames: list[Array]) -> _Painted:
    frames = [frame[..., :3] for frame in frames]
    low, high = 0.0, 255.0 if frames[0].dtype == np.uint8 else 65535.0
    caption = ""
    if frames[0].dtype not in (np.uint8, np.uint16):
        low, high = _range(frames)
        low, high = (0, 1) if low >= 0 and high <= 1 else (low, high)
        caption = f"{number(low)} to {number(high)}"
    if frames[0].dtype != np.uint8:
        frames = [_bytes(_fractions(frame, low, high)) for frame in frames]
    return [np.broadcast_to(frame, (*frame.shape[:2], 3)).copy() for frame in frames], caption


def _mask(frames: list[Array]) -> _Painted:
    palette = np.array([ImageColor.getrgb(code) for code in panels.COLOURS], np.uint8)
    painted, ids = [], set[int]()
    for frame in frames:
        numbers = frame[..., 0].astype(np.int64)
        pixels = palette[(numbers - 1) % len(palette)]
        pixels[numbers == 0] = BACKGROUND
        painted.append(pixels)
        ids.update(np.unique(numbers).tolist())
    return painted, f"{len(ids - {0})} in view"


def _depth(frames: list[Array]) -> _Painted:
    skies = [is_sky(frame[..., 0]) for frame in frames]
    low, high = _range([frame[~sky] for frame, sky in zip(frames, skies, strict=True)], trim=0.5)
    # In proportion, or a floor that runs to the horizon would take all the colours.
    scale = np.log if low > 0 and frames[0].dtype.kind == "f" else np.asarray
    fractions = (
        _fractions(scale(f[..., 0]), float(scale(low)), float(scale(high))) for f in frames
    )
    painted = [panels.colour_map("turbo_r", 0.06 + 0.9 * each) for each in fractions]
    for pixels, sky in zip(painted, skies, strict=True):
        pixels[sky] = SKY
    return painted, f"{number(low)} to {number(high)}" + ", without sky" * any(map(np.any, skies))


def _flow(frames: list[Array]) -> _Painted:
    coded = frames[0].dtype.kind == "u"
    frames = [frame[..., :2].astype(np.float32) for frame in frames]
    if coded:  # Without their range, only a guess says which code is no motion.
        frames = [frame - np.median(frames[0], (0, 1)) for frame in frames]
    _, longest = _range([np.hypot(f[..., 0], f[..., 1]) for f in frames], trim=0.05)
    # Rounding leaves a still scene with tiny motion, which must not fill the wheel.
    reach = max(longest, 0.1)
    painted = [wheel(frame[..., 0] / reach, frame[..., 1] / reach) for frame in frames]
    return painted, "codes, around their median" if coded else f"up to {number(reach)} px"


def _vectors(frames: list[Array]) -> _Painted:
    if frames[0].dtype.kind == "f" and _range(frames)[0] < 0:
        frames = [(frame / 2 + 0.5).clip(0, 1) for frame in frames]
    return _colour(frames)[0], ""


_PAINTERS: dict[str, Callable[[list[Array]], _Painted]] = {
    "colour": _colour,
    "alpha": _colour,
    "mask": _mask,
    "depth": _depth,
    "flow": _flow,
    "vectors": _vectors,
}


def _range(frames: list[Array], trim: float = 0) -> tuple[float, float]:
    """Returns the ends of the finite values, less `trim` percent at each."""
    values = np.concatenate([frame.reshape(-1) for frame in frames])
    values = values[np.isfinite(values)].astype(np.float64)
    if not values.size:
        return 0, 0
    low, high = np.percentile(values, [trim, 100 - trim], method="nearest")
    return float(low), float(high)


def _fractions(frame: Array, low: float, high: float) -> Array:
    return np.nan_to_num((frame.astype(np.float64) - low) / (high - low or 1)).clip(0, 1)


def _bytes(fractions: Array) -> Array:
    return np.asarray((fractions * 255).round(), np.uint8)


def _add_wheel(images: list[Image.Image]) -> None:
    axis = np.linspace(-1.05, 1.05, _WHEEL_SIDE)
    x, y = np.meshgrid(axis, axis)
    key = Image.fromarray(wheel(x, y))
    disc = Image.fromarray(_bytes(((1 - np.hypot(x, y)) * _WHEEL_SIDE / 2 + 0.5).clip(0, 1)))
    for image in images:
        image.paste(key, (image.width - _WHEEL_SIDE - 6, image.height - _WHEEL_SIDE - 6), disc)
