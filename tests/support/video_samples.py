"""Small made-up videos, and what PyAV decodes from them."""

import fractions

import av
import numpy as np

# With AVX-512, the bytes that x264's macroblock tree leads to depend on what unset memory holds.
_REPEATABLE = {"libx264": {"mbtree": "0"}}


def pictures(count, height=32, width=48, seed=0):
    """Returns frames that differ clearly from each other, even after lossy coding."""
    y, x = np.mgrid[:height, :width]
    waves = [
        [np.sin(x / (3 + c) + y / (5 - c) + 0.9 * t + seed) for c in range(3)] for t in range(count)
    ]
    return (128 + 100 * np.moveaxis(np.array(waves), 1, -1)).astype(np.uint8)


def write(
    path,
    frames,
    *,
    fps=10,
    codec="libx264",
    stored="yuv420p",
    given="rgb24",
    numbers=None,
    options=None,
    muxing=None,
):
    """Writes frames as a video. `numbers` are their times, in periods."""
    assert codec != "libx265" or min(frames[0].shape[:2]) >= 64, "x265 would corrupt the heap"
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=muxing or {}) as file:
        rate = fractions.Fraction(fps).limit_denominator(1001)
        stream = file.add_stream(codec, rate, options=_REPEATABLE.get(codec, {}) | (options or {}))
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = stored
        encoder.thread_count = 1
        for number, pixels in zip(numbers or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format=given)
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def decoded(path, pixels="rgb24"):
    with av.open(str(path)) as file:
        return np.stack([frame.to_ndarray(format=pixels) for frame in file.decode(video=0)])
