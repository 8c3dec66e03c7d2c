"""Drawn images as the bytes of files, and as URLs that a page can hold."""

import base64
import io
from collections.abc import Iterable

from PIL import Image

_FRAME_MILLISECONDS = 120


def png(image: Image.Image) -> bytes:
    return _encoded(image, "PNG")


def gif(frames: Iterable[Image.Image]) -> bytes:
    """Returns a GIF that loops."""
    return _animation(frames, "GIF")


def png_url(image: Image.Image) -> str:
    return _data_url(png(image), "png")


def webp_url(image: Image.Image) -> str:
    """Returns an image in lossy compression."""
    return _data_url(_encoded(image, "WEBP", quality=88, method=2), "webp")


def animated_webp_url(frames: Iterable[Image.Image]) -> str:
    """Returns frames that loop, in lossy compression."""
    return _data_url(_animation(frames, "WEBP", quality=88, method=2), "webp")


def _animation(frames: Iterable[Image.Image], file_format: str, **options: object) -> bytes:
    first, *rest = frames
    return _encoded(
        first,
        file_format,
        save_all=True,
        append_images=rest,
        duration=_FRAME_MILLISECONDS,
        loop=0,
        **options,
    )


def _encoded(image: Image.Image, file_format: str, **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def _data_url(data: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(data).decode()}"
