"""Decoding a span's frames: once, in order, one at a time, and each checked against its time."""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from runsets import limits, schema
from runsets.codecs import threads
from runsets.codecs.lazy_items import LazyItems
from runsets.errors import DataError
from runsets.readers.episodes.fields import Field
from runsets.readers.video import container
from runsets.readers.video.spans import Span


class Pixels(NamedTuple):
    """The form of decoded frames. `name` is FFmpeg's."""

    name: str
    channels: int
    dtype: str


RGB = Pixels("rgb24", 3, "uint8")


def field(
    span: Span, *, pixels: Pixels | None = None, vary: bool = False, portable: bool = False
) -> Field:
    """Returns the field of a span's frames, which are decoded as they are taken.

    Args:
      span: The frames.
      pixels: Their form; by default one that keeps all the video's bits and channels.
      vary: Whether the feature leaves the size open.
      portable: Whether to convert colours alike on every processor, in place of as PyAV does.
    """
    pixels = pixels or pixels_of(span)
    frames = Frames(span, pixels, portable=portable)
    size = (None, None) if vary else (span.height, span.width)
    # Masks and depth are put in grey or RGB video so that they stay exact.
    is_lossy = span.is_lossy and pixels == RGB and span.pixel_format.startswith(("yuv", "nv"))
    image = schema.VideoFrame if is_lossy else schema.Image
    feature = image((*size, pixels.channels), pixels.dtype, format=None)
    return Field(len(span), schema.Sequence(feature), feature, frames.rows)


def pixels_of(span: Span) -> Pixels:
    """Returns the form that keeps all of a video's bits and channels."""
    stored = av.VideoFormat(span.pixel_format)
    is_wide = any(component.bits > 8 for component in stored.components)
    if stored.name.startswith("gray") and not stored.name.startswith("grayf"):
        return Pixels(stored.name, 1, "uint16" if is_wide else "uint8")
    if any(component.bits > 16 for component in stored.components) or "f16" in stored.name:
        raise DataError(f"{span.video.name}: found pixels of {stored.name}, expected integers")
    if any(component.is_alpha for component in stored.components):
        return Pixels("rgba64le", 4, "uint16") if is_wide else Pixels("rgba", 4, "uint8")
    return Pixels("rgb48le", 3, "uint16") if is_wide else RGB


class Frames:
    """A span's frames by number. The decoder stays where it is from one clip to the next.

    Asking for an earlier frame than the latest one starts it again.
    """

    def __init__(self, span: Span, pixels: Pixels, *, portable: bool = False) -> None:
        self._span = span
        self._pixels = pixels
        self._interpolation = _portable_interpolation() if portable else None
        self._reformatter = VideoReformatter()
        self._decoder = _decoded(span)
        self._latest: av.VideoFrame | None = None
        self._taken = 0

    def rows(self, start: int, stop: int) -> LazyItems:
        """Returns some frames, each an array of height, width and channels."""
        return LazyItems(stop - start, lambda: map(self.array, range(start, stop)))

    def array(self, index: int) -> np.ndarray:
        """Returns one frame."""
        frame = self._reformatter.reformat(
            self._frame(index),
            format=self._pixels.name,
            interpolation=self._interpolation,
            threads=1,
        )
        return frame.to_ndarray().reshape(frame.height, frame.width, self._pixels.channels)

    def _frame(self, index: int) -> av.VideoFrame:
        if index < self._taken - 1 or self._latest is None:
            self._decoder.close()
            self._decoder = _decoded(self._span)
            self._taken = 0
        while self._taken <= index:
            self._latest = None  # After an error, the next call starts again.
            self._latest = next(self._decoder)
            self._taken += 1
        if self._taken == len(self._span):
            self._decoder.close()
        assert self._latest is not None
        return self._latest


def _portable_interpolation() -> Interpolation:
    """Returns flags that keep FFmpeg from a processor's own instructions, whose rounding differs.

    An old PyAV lacks them, and must still be able to import this module.
    """
    return Interpolation.POINT | Interpolation.ACCURATE_RND | Interpolation.BITEXACT


def _decoded(span: Span) -> Generator[av.VideoFrame, None, None]:
    with container.opened(span.video) as (file, stream):
        codec = stream.codec_context
        # A decoder would otherwise paint over what is damaged.
        codec.options = {"err_detect": "crccheck+explode", "max_pixels": str(limits.VIDEO_PIXELS)}
        codec.thread_count = threads.count()
        if span.seek_to is not None:
            file.seek(span.seek_to, stream=stream)
        frames = _from_first(span, file.decode(stream))
        for index in range(len(span)):
            frame = next(frames, None)
            if frame is None:
                raise DataError(f"only {index:,} frames can be decoded, expected {len(span):,}")
            _check(span, index, frame)
            yield frame


def _from_first(span: Span, frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Passes over the frames between the key frame and the span."""
    for frame in frames:
        if span.seek_to is None or frame.pts is None or frame.pts >= span.ticks[0]:
            yield frame


def _check(span: Span, index: int, frame: av.VideoFrame) -> None:
    if frame.is_corrupt:
        raise DataError(f"frame {index} is corrupt")
    if span.has_times and frame.pts != span.ticks[index]:
        found = "no time" if frame.pts is None else f"{float(frame.pts * span.tick):g} s"
        raise DataError(
            f"found frame {index} at {found}, expected it at {span.seconds()[index]:g} s"
        )
    if (frame.height, frame.width) != (span.height, span.width):
        raise DataError(
            f"found frame {index} of {frame.height}x{frame.width} pixels, "
            f"expected {span.height}x{span.width} as before"
        )
