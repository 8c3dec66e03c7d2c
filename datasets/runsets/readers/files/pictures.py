"""Picture files. PNG and JPEG are stored as they are; the other formats are decoded to arrays."""

import contextlib
import dataclasses
import io
from collections.abc import Iterator, Sequence

import numpy as np

from runsets import libraries, limits, schema
from runsets.codecs import image_checks, image_files, png
from runsets.codecs.checked import Checked
from runsets.codecs.image_header import ImageHeader, check_pixel_count
from runsets.codecs.lazy_items import LazyItems
from runsets.errors import DataError
from runsets.readers import advice
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.fields import Field
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.files import formats
from runsets.readers.files.target import Columns, Target

_STORED_AS_THEY_ARE = (".png", ".jpg", ".jpeg")
_CHANNELS = {"png": (1, 3, 4), "jpeg": (1, 3)}
_ANIMATION = "found an animation, expected one picture"
# DWA and ZIP pack a flat picture no tighter.
_BEST_EXR_RATIO = 2**15


def passing_through(first: Target, names: Sequence[str], *, is_sequence: bool) -> Field | None:
    """Returns the field that stores these files undecoded, unless they cannot be."""
    options, path = first.options, first.field(first.path)
    if not options.images or formats.ending(first.name) not in _STORED_AS_THEY_ARE:
        return None
    with first.blamed():
        expected = image_files.inspect(first.read())
    channels = expected.shape[2]
    if channels not in _CHANNELS[expected.format] or (options.swap_red_blue and channels == 3):
        return None
    vary = matches(path, options.vary)

    def frames(start: int, stop: int) -> Iterator[Checked]:
        for name in names[start:stop]:
            file = dataclasses.replace(first, name=name)
            with file.blamed():
                data, found = _plain(file)
                _check_alike(found, expected, first, any_size=vary and options.steps)
            yield Checked(data)

    def rows(start: int, stop: int) -> LazyItems:
        return LazyItems(stop - start, lambda: frames(start, stop))

    shape = (None, None, channels) if vary else expected.shape
    image = schema.Image(shape, expected.dtype, format=None)
    if is_sequence:
        return Field(len(names), schema.Sequence(image), image, rows)
    return Field(1, image, image, rows, lambda one: next(iter(one)))


def decoded(file: Target) -> Columns:
    """Returns a picture's samples as height, width and channels; an EXR's by layer."""
    data = file.read()
    ending = formats.ending(file.name)
    if ending == ".exr":
        return _exr(file, data)
    if ending in (".tif", ".tiff"):
        from runsets.readers.tiffs import TiffReader

        pixels = TiffReader().read(data)
    elif ending not in _STORED_AS_THEY_ARE:
        pixels = _by_pillow(file, data)
    elif data.startswith(png.SIGNATURE):
        _refuse_animation(data)
        picture = png.Png(data)
        if picture.header.palette:
            _warn_of_palette(file)
        pixels = picture.samples()
    else:
        image_checks.check(data)
        pixels = image_files.decode(data)
    if file.options.swap_red_blue and pixels.shape[2] == 3:
        pixels = pixels[..., ::-1]
    return {file.field(file.path): Column.of(np.ascontiguousarray(pixels, pixels.dtype.name))}


def _plain(file: Target) -> tuple[bytes, ImageHeader]:
    """Returns a file of which every decoder gives the stored samples, and its header."""
    data = file.read()
    header = image_checks.check(data)
    if header.format == "png":
        _refuse_animation(data)
    if header.plain:
        return data, header
    if header.format != "png":
        raise DataError(f"found a JPEG of {header.bits} bits, expected 8")
    if header.palette:
        _warn_of_palette(file)
    return png.Png(data).plain(), header


def _warn_of_palette(file: Target) -> None:
    file.warn(f"{file.field(file.path)} has a palette. Its indices are stored, as for a mask.")


def _refuse_animation(data: bytes) -> None:
    """Decoders would give an animated PNG's first frame alone."""
    if b"\0\0\0\x08acTL" in data[: data.find(b"IDAT")]:
        raise DataError(_ANIMATION)


def _check_alike(found: ImageHeader, expected: ImageHeader, first: Target, any_size: bool) -> None:
    same_samples = (found.shape[2], found.dtype) == (expected.shape[2], expected.dtype)
    if same_samples and (any_size or found.shape == expected.shape):
        return
    path = first.field(first.path)
    remedy = (
        f" With `steps`, `{advice.adding('vary', path)}` allows any size. If each picture is an "
        f"example of its own, use `--option runs='**/*{formats.ending(first.name)}'`"
    )
    raise DataError(
        f"found {found.dtype}{list(found.shape)}, expected {expected.dtype}{list(expected.shape)} "
        f"as in {first.name}.{remedy if same_samples else ''}"
    )


def _by_pillow(file: Target, data: bytes) -> np.ndarray:
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(data), formats=("BMP", "WEBP")) as image:
            check_pixel_count(image.height, image.width)
            if getattr(image, "is_animated", False):
                raise DataError(_ANIMATION)
            if image.mode == "P":
                _warn_of_palette(file)
            return np.atleast_3d(np.asarray(image).astype(np.uint8))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        problem = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
        raise DataError(f"the picture is cut off or corrupt{problem}") from error


def _exr(file: Target, data: bytes) -> Columns:
    libraries.require("OpenEXR", "Reading EXR")
    import OpenEXR

    # The library prints what went wrong, and leaves the part out.
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            headers = [
                part.header for part in OpenEXR.File(io.BytesIO(data), header_only=True).parts
            ]
            _check_exr(headers, len(data))
            parts = OpenEXR.File(io.BytesIO(data)).parts
            layers = [(name, each.pixels) for part in parts for name, each in part.channels.items()]
    except (RuntimeError, ValueError, LookupError) as error:
        raise DataError("the EXR is cut off or corrupt") from error
    if not layers or len(parts) != len(headers):
        raise DataError("the EXR is cut off or corrupt: some of its pixels are missing")
    if len(dict(layers)) < len(layers) or any(pixels.dtype == object for _, pixels in layers):
        raise DataError("found deep pixels or parts with equal channels, expected a flat EXR")
    if len(layers) == 1:
        return {file.field(file.path): Column.of(np.atleast_3d(layers[0][1]))}
    paths = {file.below(file.path, name.replace(".", "/")): pixels for name, pixels in layers}
    return {
        path: Column.of(np.atleast_3d(each)) for path, each in paths.items() if file.wants(path)
    }


def _check_exr(headers: list[dict[str, list[np.ndarray]]], size: int) -> None:
    declared = 0
    for header in headers:
        (left, top), (right, bottom) = (corner.tolist() for corner in header["dataWindow"])
        height, width = bottom - top + 1, right - left + 1
        check_pixel_count(height, width)
        declared += height * width * len(header["channels"]) * 4
    limits.check("bytes in an image", declared, min(limits.ARRAY_BYTES, size * _BEST_EXR_RATIO))
