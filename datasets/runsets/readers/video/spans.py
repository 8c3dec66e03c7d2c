"""Finding frames in a video from its packets alone: how many, at which times, and their digest."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from runsets import digests, limits
from runsets.errors import DataError
from runsets.readers.video import container
from runsets.readers.video.container import VideoFile

# Decoding order is never further than this from the order of showing.
_MOST_REORDERED = 16


@dataclasses.dataclass(frozen=True)
class Span:
    """Consecutive frames of a video.

    Attributes:
      ticks: Each frame's time in the file, ascending.
      tick: The seconds in one of those.
      seek_to: Where decoding starts; None at the start of the file.
      has_times: False for a container that only counts its frames, as AVI does.
      pixel_format: FFmpeg's name for how the frames are stored.
      is_lossy: Whether the codec may have changed the pixels.
      size: The bytes of these frames in the file.
      digest: Of all that their pixels depend on. Adding frames after them does not change it.
      frames_after: Whether the file goes on.
    """

    video: VideoFile
    ticks: tuple[int, ...]
    tick: Fraction
    seek_to: int | None
    has_times: bool
    height: int
    width: int
    pixel_format: str
    is_lossy: bool
    size: int
    digest: str
    frames_after: bool

    def __len__(self) -> int:
        return len(self.ticks)

    def seconds(self) -> list[float]:
        """Returns each frame's time in the file."""
        return [float(ticks * self.tick) for ticks in self.ticks]


class _Packet(NamedTuple):
    ticks: int
    size: int
    digest: str
    is_key: bool
    is_shown: bool


def whole(video: VideoFile) -> Span:
    """Returns all of a video's frames, at whatever times they are."""
    with container.opened(video) as (file, stream):
        packets = list(_packets(file.demux(stream)))
        shown = [packet for packet in packets if packet.is_shown]
        if not shown:
            raise DataError("found no frames")
        _check_not_cut_off(file, stream, packets)
        return _span(video, stream, packets, shown, seek_to=None, frames_after=False)


def evenly(video: VideoFile, *, start: float, count: int, fps: float) -> Span:
    """Returns `count` frames from `start` seconds on, each within half a period of its time.

    Only that part of the file is read.
    """
    with container.opened(video) as (file, stream):
        assert stream.time_base
        tick = float(stream.time_base)
        origin = start + (stream.start_time or 0) * tick
        first = math.ceil((origin - 0.5 / fps) / tick)
        stop = math.ceil((origin + (count - 0.5) / fps) / tick)
        if not 0 <= start / tick < 2**62 or stop > 2**62:
            raise DataError(f"found no frame at {start:g} s, which is outside any video")
        seek_to = _seek(file, stream, math.ceil((origin + 0.5 / fps) / tick) - 1) if start else None
        packets = _up_to(stop, _packets(file.demux(stream)))
        shown = [each for each in packets if each.is_shown and first <= each.ticks < stop]
        offsets = sorted(each.ticks * tick - origin for each in shown)
        _check_times(offsets, start=start, count=count, fps=fps)
        frames_after = any(each.ticks >= stop for each in packets)
        return _span(video, stream, packets, shown, seek_to=seek_to, frames_after=frames_after)


def _seek(file: InputContainer, stream: VideoStream, ticks: int) -> int:
    """Goes to a key frame that is shown no later than `ticks`, and returns what leads there."""
    # FFmpeg may choose one that is decoded before that time, but shown after it.
    back = 0
    while back < ticks:
        file.seek(ticks - back, stream=stream)
        key = next(_packets(file.demux(stream)), None)
        if key is not None and key.ticks <= ticks:
            break
        back = max(2 * back, key.ticks - ticks if key else 1)
    file.seek(max(ticks - back, 0), stream=stream)
    return max(ticks - back, 0)


def _packets(demuxed: Iterable["av.Packet[VideoStream]"]) -> Iterator[_Packet]:
    for number, packet in enumerate(demuxed, 1):
        if not packet.size:
            continue
        limits.check("frames in one video", number, limits.VIDEO_FRAMES)
        if packet.is_corrupt:
            raise DataError("the video is cut off or corrupt: a frame's bytes are incomplete")
        ticks = packet.dts if packet.pts is None else packet.pts
        if ticks is None:
            raise DataError("found a frame without a time")
        digest = digests.of_bytes(bytes(packet))
        yield _Packet(ticks, packet.size, digest, packet.is_keyframe, not packet.is_discard)


def _up_to(stop: int, packets: Iterable[_Packet]) -> list[_Packet]:
    """Returns packets until no later one can be shown before `stop`."""
    taken, beyond = [], 0
    for packet in packets:
        taken.append(packet)
        if packet.ticks >= stop:
            beyond += 1
        if beyond > _MOST_REORDERED:
            break
    return taken


def _check_times(offsets: list[float], *, start: float, count: int, fps: float) -> None:
    if len(offsets) != count:
        raise DataError(
            f"found {len(offsets):,} frames from {start:g} s to {start + count / fps:g} s, "
            f"expected {count:,}, one for each row at {fps:g} a second"
        )
    for index, offset in enumerate(offsets):
        if abs(offset * fps - index) > 0.5:
            raise DataError(
                f"found frame {index} at {start + offset:g} s, expected it at "
                f"{start + index / fps:g} s, at {fps:g} a second"
            )


def _check_not_cut_off(file: InputContainer, stream: VideoStream, packets: list[_Packet]) -> None:
    """FFmpeg takes an early end of the file for the end of the video."""
    assert stream.time_base
    ticks = [packet.ticks for packet in packets]
    if file.format.name.startswith("mov"):
        found, stated = len(packets), len(stream.index_entries)
    elif file.format.name == "avi":  # It counts the frames that a recorder skipped.
        found, stated = max(ticks) + 1, stream.frames
    elif file.duration and stream.average_rate and len(file.streams) == 1:
        found = round(max(ticks) * stream.time_base * stream.average_rate) + 1
        # The last frame may be shown for longer than the others.
        stated = math.floor(Fraction(file.duration, av.time_base) * stream.average_rate) - 1
    else:
        return
    if found < stated:
        raise DataError(f"the video is cut off: found {len(packets):,} frames, expected {stated:,}")


def _span(
    video: VideoFile,
    stream: VideoStream,
    packets: list[_Packet],
    shown: list[_Packet],
    *,
    seek_to: int | None,
    frames_after: bool,
) -> Span:
    codec = stream.codec_context
    assert codec.format and stream.time_base
    ticks = tuple(sorted(packet.ticks for packet in shown))
    needed = packets[: packets.index(shown[-1]) + 1]
    keys = [at for at, packet in enumerate(needed) if packet.is_key and packet.ticks <= ticks[0]]
    needed = needed[max(keys, default=0) :]
    lead = sum(packet.ticks < ticks[0] for packet in needed)
    form = [codec.name, codec.height, codec.width, codec.format.name]
    colours = [int(codec.colorspace), int(codec.color_range)]
    setup = digests.of_bytes(codec.extradata or b"")
    return Span(
        video=video,
        ticks=ticks,
        tick=stream.time_base,
        seek_to=seek_to,
        has_times=stream.container.format.name not in ("avi", "asf"),
        height=codec.height,
        width=codec.width,
        pixel_format=codec.format.name,
        is_lossy=codec.codec.lossy,
        size=sum(packet.size for packet in shown),
        digest=digests.of_json(
            [form, colours, setup, lead, len(ticks), [packet.digest for packet in needed]]
        ),
        frames_after=frames_after,
    )
