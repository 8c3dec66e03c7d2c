"""Layers as image features: shrunk by MOVi's rule, and stored with as little coding as can be."""

import functools
from collections.abc import Callable
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs import png
from runsets.codecs.arrays import contiguous_image
from runsets.codecs.checked import Checked
from runsets.errors import DataError
from runsets.readers.kubric import columns, layout, values
from runsets.readers.kubric.columns import Column, Columns
from runsets.readers.kubric.frames import Frames
from runsets.readers.kubric.layout import RANGES
from runsets.readers.kubric.render import Render

# Above this share of its samples' size, an image counts as badly compressed.
_POOR_RATIO = 0.4
_TRIAL_STEP = 32


def colour(render: Render, frames: Frames, *, alpha: bool) -> tuple[Column, Column | None]:
    """Returns a picture's RGB, and its alpha if it has one and that is asked for."""
    expect(frames, channels=(3, 4), dtypes=("uint8", "uint16"))
    alpha = alpha and frames.shape[2] == 4
    if frames.shape[2] == 3 and render.downscale == 1:
        return stored(render, frames), None

    @functools.lru_cache(maxsize=1)
    def split(clip: range) -> list[list[Checked]]:
        parts = (slice(0, 3), slice(3, 4))[: 1 + alpha]
        pictures = (_box_mean(frames.samples(frame), render.downscale) for frame in clip)
        return [[Checked(png.encode(p[..., part])) for part in parts] for p in pictures]

    def column(index: int, channels: int) -> Column:
        feature = schema.Image((*render.declared_size, channels), frames.dtype)
        return render.timeline.sequence(feature, lambda clip: [x[index] for x in split(clip)])

    return column(0, 3), column(1, 1) if alpha else None


def stored(render: Render, frames: Frames) -> Column:
    """Returns a layer with its own channels and dtype."""

    def frame(number: int) -> Any:
        if render.downscale > 1 or not isinstance(feature, schema.Image):
            return nearest(frames.samples(number), render.downscale)
        image = frames.image(number)
        if not isinstance(image, png.Png):
            return image
        try:
            data = image.plain()
        except DataError as error:
            raise frames.fault(number, str(error)) from error
        if image.unfiltered and len(data) > _POOR_RATIO * (samples := image.samples()).nbytes:
            data = min(data, png.encode(samples), key=len)
        return Checked(data)

    feature = _feature(render, frames.shape[2], frames.dtype)
    return computed(render, frames.shape[2], frames.dtype, frame)


def flow(render: Render, frames: Frames) -> Column:
    """Returns a flow layer's two channels: a PNG's codes, or a TIFF's pixels."""
    if frames.dtype.startswith("float"):
        return computed(
            render,
            frames.shape[2],
            frames.dtype,
            lambda n: nearest(frames.samples(n), render.downscale) / render.downscale,
        )
    expect(frames, channels=(2, 3), dtypes=("uint16",))

    def frame(number: int) -> NDArray[Any]:
        codes = frames.samples(number)
        # Zero is the same in either byte order, and swapping bytes is the slow part.
        if codes.view(np.uint16)[..., 2:].any():
            raise frames.fault(number, "found values in the third channel, expected zeros")
        return nearest(codes[..., :2], render.downscale)

    return computed(render, 2, "uint16", frame)


def computed(render: Render, channels: int, dtype: str, frame: Callable[[int], Any]) -> Column:
    """Returns the layer whose frames a function gives, each encoded as soon as it is made."""
    feature = _feature(render, channels, dtype)

    def encode(pixels: Any) -> Any:
        if isinstance(pixels, Checked):
            return pixels
        if isinstance(feature, schema.Image):
            return Checked(_float_png(pixels) if dtype == "float32" else png.encode(pixels))
        pixels = contiguous_image(pixels, dtype)
        if dtype == "uint32" or None in feature.shape:
            return pixels
        # Flow is mostly long runs of one value, which zlib-ng finds twice as fast as libdeflate.
        return Checked(imagecodecs.zlibng_encode(pixels, level=1))

    return render.timeline.sequence(feature, lambda clip: [encode(frame(n)) for n in clip])


def ranges(render: Render) -> Columns:
    """Returns `LAYER_range` for each layer that data_ranges.json scales."""
    recorded, result = render.parse(RANGES), Columns()
    for name, frames in render.layers.items():
        if frames.dtype.startswith("float"):
            continue
        if name in layout.FLOWS:
            render.require(RANGES, f"{name} cannot be decoded without it")
        elif name not in recorded:
            continue
        where = f"{RANGES}: {name}"
        entry = values.mapping(values.required(recorded, name, RANGES), where)
        ends = [values.required(entry, key, where) for key in ("min", "max")]
        span = values.array(ends, where, (2,), "float64")
        if not (np.isfinite(span).all() and span[0] <= span[1]):
            raise values.unexpected(where, f"min {ends[0]} and max {ends[1]}", "a finite range")
        span = span / render.downscale if name in layout.FLOWS else span
        result[f"{name}_range"] = columns.tensor(values.array(span.tolist(), where, (2,)))
    if render.timeline.clips[0].step > 1 and not set(layout.FLOWS).isdisjoint(render.layers):
        render.warnings.append(
            f"frames={render.options.frames} skips frames, but flow still shows the motion over "
            "one rendered frame, not from one kept frame to the next."
        )
    return result


def expect(frames: Frames, *, channels: tuple[int, ...], dtypes: tuple[str, ...] = ()) -> None:
    """Raises unless a layer has one of these channel counts and, if any are given, dtypes."""
    if frames.shape[2] not in channels or frames.dtype not in (dtypes or [frames.dtype]):
        wanted = f"{' or '.join(dtypes)} with {' or '.join(map(str, channels))} channels".strip()
        raise values.unexpected(frames.first, frames.form, wanted if dtypes else "one channel")


def nearest(pixels: NDArray[Any], factor: int) -> NDArray[Any]:
    """Returns the pixel nearest the centre of each box; of two, the upper and left."""
    offset = (factor - 1) // 2
    return pixels[offset::factor, offset::factor]


def _float_png(pixels: NDArray[Any]) -> bytes:
    # TFDS stores a float32 image as its four bytes a pixel. The low two are mostly noise, which
    # is slow to deflate and to inflate, so a few rows decide whether that is worth the time.
    as_bytes = np.ascontiguousarray(pixels, "<f4").view(np.uint8)
    rows = as_bytes[::_TRIAL_STEP]
    shrinks = len(png.encode(rows)) < _POOR_RATIO * rows.nbytes
    return png.encode(as_bytes, level=int(shrinks))


def _box_mean(pixels: NDArray[Any], factor: int) -> NDArray[Any]:
    if factor == 1:
        return pixels
    # Adding whole rows, and then whole columns, is ten times faster than NumPy's mean.
    exact = np.float32 if factor**2 * 256**pixels.itemsize < 2**22 else np.float64
    rows: NDArray[Any] = pixels[::factor].astype(exact)
    for offset in range(1, factor):
        rows += pixels[offset::factor]
    planes = rows.transpose(2, 0, 1)
    total = np.ascontiguousarray(planes[..., ::factor])
    for offset in range(1, factor):
        total += planes[..., offset::factor]
    mean: NDArray[Any] = np.rint(total / factor**2).astype(pixels.dtype.name)
    return mean.transpose(1, 2, 0)


def _feature(render: Render, channels: int, dtype: str) -> schema.Image | schema.Tensor:
    shape = (*render.declared_size, channels)
    drawable = {"uint8": (1, 3, 4), "uint16": (1, 3, 4), "float32": (1,)}
    if channels in drawable.get(dtype, ()):
        return schema.Image(shape, dtype)
    return schema.Tensor(shape, dtype, "zlib")
