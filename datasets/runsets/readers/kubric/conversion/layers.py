"""Layers as image features: shrunk by MOVi's rule, and stored with as little coding as can be."""

import functools
from collections.abc import Callable

import imagecodecs
import numpy as np

from runsets import schema
from runsets.codecs import png, quick_deflate
from runsets.codecs.arrays import contiguous_image
from runsets.codecs.checked import Checked
from runsets.codecs.quick_deflate import Deflate
from runsets.errors import DataError
from runsets.readers.kubric import file_names
from runsets.readers.kubric.conversion import columns, downscaling
from runsets.readers.kubric.conversion.columns import Column, Columns
from runsets.readers.kubric.file_names import RANGES
from runsets.readers.kubric.loading import json_values
from runsets.readers.kubric.loading.frames import Frames
from runsets.readers.kubric.loading.render import Render

# Above this share of its samples' size, an image counts as badly compressed.
_POOR_RATIO = 0.4
_TRIAL_ROW_STEP = 32
_STORE = functools.partial(imagecodecs.deflate_encode, level=0)
_IMAGE_CHANNELS = {"uint8": (1, 3, 4), "uint16": (1, 3, 4), "float32": (1,)}


def colour(render: Render, frames: Frames, *, alpha: bool) -> tuple[Column, Column | None]:
    """Returns a picture's RGB, and its alpha if it has one and that is asked for."""
    expect(frames, channels=(3, 4), dtypes=("uint8", "uint16"))
    if frames.form.channels == 3 and render.downscale == 1:
        return stored(render, frames), None
    with_alpha = alpha and frames.form.channels == 4
    deflate, deflate_alpha = _deflate(frames.form.dtype), _deflate(frames.form.dtype)

    # The two columns ask for a clip in turn, and its frames are decoded once for both.
    @functools.lru_cache(maxsize=1)
    def encode(clip: range) -> tuple[list[Checked], list[Checked]]:
        colours = []
        alphas = []
        for number in clip:
            pixels = downscaling.box_mean(frames.samples(number), render.downscale)
            colours.append(Checked(png.encode(pixels[..., :3], deflate)))
            if with_alpha:
                alphas.append(Checked(png.encode(pixels[..., 3:], deflate_alpha)))
        return colours, alphas

    def column(channels: int, images: Callable[[range], list[Checked]]) -> Column:
        feature = schema.Image((*render.declared_size, channels), frames.form.dtype)
        return columns.frame_sequence(feature, images, render.timeline)

    rgb = column(3, lambda clip: encode(clip)[0])
    if not with_alpha:
        return rgb, None
    return rgb, column(1, lambda clip: encode(clip)[1])


def stored(render: Render, frames: Frames) -> Column:
    """Returns a layer with its own channels and dtype."""
    form = frames.form
    is_image = isinstance(_feature(render, form.channels, form.dtype), schema.Image)
    deflate = _deflate(form.dtype)

    def frame(number: int) -> np.ndarray | Checked:
        if render.downscale > 1 or not is_image:
            return downscaling.nearest(frames.samples(number), render.downscale)
        return _without_decoding(frames, number, deflate)

    return computed(render, form.channels, form.dtype, frame)


def flow(render: Render, frames: Frames) -> Column:
    """Returns a flow layer's two channels: a PNG's codes, or a TIFF's pixels."""

    def pixels(number: int) -> np.ndarray:
        motion = downscaling.nearest(frames.samples(number), render.downscale)
        scaled: np.ndarray = motion / render.downscale
        return scaled

    def codes(number: int) -> np.ndarray:
        samples = frames.samples(number)
        # Zero is the same in either byte order, and swapping bytes is the slow part.
        if samples.view(np.uint16)[..., 2:].max(initial=0):
            raise frames.fault(number, "found values in the third channel, expected zeros")
        return downscaling.nearest(samples[..., :2], render.downscale)

    if frames.form.dtype.startswith("float"):
        return computed(render, frames.form.channels, frames.form.dtype, pixels)
    expect(frames, channels=(2, 3), dtypes=("uint16",))
    return computed(render, 2, "uint16", codes)


def computed(
    render: Render, channels: int, dtype: str, frame: Callable[[int], np.ndarray | Checked]
) -> Column:
    """Returns the layer whose frames a function gives, each encoded as soon as it is made."""
    feature = _feature(render, channels, dtype)
    deflate = _deflate(dtype) if isinstance(feature, schema.Image) else _deflate_tensors()

    def encode(clip: range) -> list[np.ndarray | Checked]:
        return [_encode(frame(number), feature, deflate) for number in clip]

    return columns.frame_sequence(feature, encode, render.timeline)


def ranges(render: Render) -> Columns:
    """Returns `LAYER_range` for each layer that data_ranges.json scales."""
    recorded = render.parse(RANGES)
    result = Columns()
    for name, frames in render.layers.items():
        if frames.form.dtype.startswith("float"):
            continue
        if name in file_names.FLOWS:
            render.require(RANGES, f"{name} cannot be decoded without it")
            result[f"{name}_range"] = _range(recorded, name, divisor=render.downscale)
        elif name in recorded:
            result[f"{name}_range"] = _range(recorded, name, divisor=1)
    skips_frames = render.timeline.clips[0].step > 1
    has_flow = any(name in render.layers for name in file_names.FLOWS)
    if skips_frames and has_flow:
        render.warnings.append(
            f"frames={render.options.frames} skips frames, but flow still shows the motion over "
            "one rendered frame, not from one kept frame to the next."
        )
    return result


def expect(frames: Frames, *, channels: tuple[int, ...], dtypes: tuple[str, ...]) -> None:
    """Raises unless a layer has one of these channel counts and one of these dtypes."""
    if frames.form.channels not in channels or frames.form.dtype not in dtypes:
        expected = f"{' or '.join(dtypes)} with {' or '.join(map(str, channels))} channels"
        raise json_values.unexpected(frames.first_file, str(frames.form), expected)


def expect_one_channel(frames: Frames) -> None:
    """Raises unless a layer has one channel, of any dtype."""
    if frames.form.channels != 1:
        raise json_values.unexpected(frames.first_file, str(frames.form), "one channel")


def _deflate(dtype: str) -> Deflate:
    return quick_deflate.for_frames(png.usual_deflate, is_smooth=dtype == "uint16")


def _deflate_tensors() -> Deflate:
    # Flow is mostly long runs of one value, which zlib-ng finds twice as fast as libdeflate.
    usual = functools.partial(imagecodecs.zlibng_encode, level=1)
    return quick_deflate.for_frames(usual, is_smooth=False)


def _feature(render: Render, channels: int, dtype: str) -> schema.Image | schema.Tensor:
    shape = (*render.declared_size, channels)
    if channels in _IMAGE_CHANNELS.get(dtype, ()):
        return schema.Image(shape, dtype)
    return schema.Tensor(shape, dtype, "zlib")


def _range(recorded: json_values.JsonObject, layer: str, *, divisor: int) -> Column:
    where = f"{RANGES}: {layer}"
    entry = json_values.mapping(json_values.required(recorded, layer, RANGES), where)
    low = json_values.required(entry, "min", where)
    high = json_values.required(entry, "max", where)
    ends = json_values.array([low, high], where, (2,), "float64")
    if not np.isfinite(ends).all() or ends[0] > ends[1]:
        raise json_values.unexpected(where, f"min {low} and max {high}", "a finite range")
    scaled = ends / divisor
    return columns.tensor(json_values.array(scaled.tolist(), where, (2,)))


def _without_decoding(frames: Frames, number: int, deflate: Deflate) -> np.ndarray | Checked:
    """Returns a PNG frame's own bytes, unless encoding it again is cheap and saves much."""
    image = frames.image(number)
    if not isinstance(image, png.Png):
        return image
    if image.unfiltered:
        samples = image.samples()
        if image.compressed_bytes > _POOR_RATIO * samples.nbytes:
            again = png.encode(samples, deflate)
            if len(again) < image.compressed_bytes:
                return Checked(again)
    try:
        return Checked(image.plain())
    except DataError as error:
        raise frames.fault(number, str(error)) from error


def _encode(
    pixels: np.ndarray | Checked, feature: schema.Image | schema.Tensor, deflate: Deflate
) -> np.ndarray | Checked:
    if isinstance(pixels, Checked):
        return pixels
    if isinstance(feature, schema.Image):
        if feature.dtype == "float32":
            return Checked(_float_png(pixels, deflate))
        return Checked(png.encode(pixels, deflate))
    pixels = contiguous_image(pixels, feature.dtype)
    if feature.dtype == "uint32" or None in feature.shape:
        return pixels
    return Checked(deflate(pixels))


def _float_png(pixels: np.ndarray, deflate: Deflate) -> bytes:
    # TFDS stores a float32 image as its four bytes a pixel. The low two are mostly noise, which
    # is slow to deflate and to inflate, so a few rows decide whether that is worth the time.
    as_bytes = np.ascontiguousarray(pixels, "<f4").view(np.uint8)
    trial_rows = as_bytes[::_TRIAL_ROW_STEP]
    shrinks = len(png.encode(trial_rows)) < _POOR_RATIO * trial_rows.nbytes
    return png.encode(as_bytes, deflate if shrinks else _STORE)
