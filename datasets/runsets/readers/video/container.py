"""Opening a video with PyAV, so that FFmpeg reads that one file and nothing else."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import IO, Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream
from packaging.version import Version

from runsets import libraries, limits
from runsets.errors import DataError
from runsets.readers import lfs
from runsets.readers.runs import Run

_OPTIONS = {
    # Playlists and scripts, such as hls and concat, name other files and URLs.
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,ogg,asf,gif",
    "protocol_whitelist": "none",
    "max_pixels": str(limits.VIDEO_PIXELS),
}
# A title need not be UTF-8. PyAV 19 accepts that by itself, and no longer has the argument.
_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if Version(av.__version__).major < 19 else {}


@dataclasses.dataclass(frozen=True)
class VideoFile:
    """A video's name in errors, and what opens its bytes."""

    name: str
    open: Callable[[], IO[bytes]]

    @classmethod
    def of(cls, run: Run, name: str) -> "VideoFile":
        """Returns one of a run's files."""
        return cls(name, functools.partial(run.open, name))


@contextlib.contextmanager
def opened(video: VideoFile) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Yields the file and its first video stream. Any error inside is given the file's name."""
    libraries.require("av", "Reading video")
    try:
        with video.open() as file, _container(file) as container:
            yield container, _stream(container)
    except av.FFmpegError as error:
        raise DataError(f"{video.name}: the video is corrupt ({error.strerror})") from error
    except DataError as error:
        raise DataError(f"{video.name}: {error}") from error


class _Bytes:
    """A file without a name, so that FFmpeg goes by its content and has no folder to look in."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.read = file.read
        self.tell = file.tell

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):  # A corrupt file may point anywhere.
            return -1


def _container(file: IO[bytes]) -> InputContainer:
    start = file.read(lfs.START_BYTES)
    if not start:
        raise DataError("the file is empty")
    lfs.refuse_pointer(start)
    file.seek(0)
    try:
        container: InputContainer = av.open(_Bytes(file), "r", options=dict(_OPTIONS), **_TAGS)
    except av.FFmpegError as error:
        raise DataError(
            f"it is cut off, or is no video in a usual container such as MP4 ({error.strerror})"
        ) from error
    return container


def _stream(container: InputContainer) -> VideoStream:
    cover = av.stream.Disposition.attached_pic
    streams = [each for each in container.streams.video if not each.disposition & cover]
    if not streams:
        raise DataError("found no video stream: the file is cut off, or holds only sound")
    stream = streams[0]
    codec = stream.codec_context
    if codec is None:
        raise DataError("PyAV has no decoder for its codec")
    limits.check("pixels in one frame", codec.height * codec.width, limits.VIDEO_PIXELS)
    if not (codec.format and codec.height and codec.width and stream.time_base):
        raise DataError("the video is cut off or corrupt: no frame of it can be decoded")
    return stream
