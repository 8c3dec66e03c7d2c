"""Pairing an episode's rows with the frames of its videos, and turning depth codes into metres."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from runsets import digests, schema
from runsets.errors import DataError
from runsets.readers.episodes import image_fields
from runsets.readers.episodes.fields import Field
from runsets.readers.lerobot import meta_files
from runsets.readers.lerobot.location import Camera, DepthScale
from runsets.readers.runs import Run
from runsets.readers.video import frames, spans
from runsets.readers.video.container import VideoFile
from runsets.readers.video.spans import Span

_DEPTH_CODES = frames.Pixels("gray12le", 1, "uint16")
_LARGEST_CODE = 4095


@dataclasses.dataclass(frozen=True)
class Timing:
    """When an episode's rows were recorded.

    Attributes:
      late: By how many periods the first row's timestamp is after 0.
      is_even: Whether each later row is within half a period of its place.
    """

    length: int
    fps: float
    late: int = 0
    is_even: bool = True


@dataclasses.dataclass(frozen=True)
class Footage:
    """One frame for each row, still encoded."""

    span: Span
    depth: DepthScale | None
    warnings: list[str]

    @property
    def digest(self) -> str:
        return digests.of_json([self.span.digest, self.depth])

    def field(self, *, vary: bool, portable: bool) -> Field:
        """Returns the frames as RGB, or as metres if they are depth."""
        span = self.span
        if self.depth is None:
            return frames.field(span, pixels=frames.RGB, vary=vary, portable=portable)
        if span.pixel_format != _DEPTH_CODES.name:  # An older set, whose scale is not recorded.
            found = frames.field(span, vary=vary, portable=portable)
            assert isinstance(found.row_feature, schema.Image)
            return _as_pictures(found, found.row_feature.shape, found.row_feature.dtype)
        decoded, metres = frames.Frames(span, _DEPTH_CODES), _metres(self.depth)

        def depths(start: int, stop: int) -> Iterator[np.ndarray]:
            return (metres[decoded.array(index)] for index in range(start, stop))

        found = image_fields.of_frames((len(span), span.height, span.width, 1), depths, vary=vary)
        assert isinstance(found.row_feature, schema.Image)
        return _as_pictures(found, found.row_feature.shape, "float32")


def footage(run: Run, camera: Camera, timing: Timing) -> Footage:
    """Returns a camera's frames for an episode, or raises DataError if they cannot be told."""
    if not camera.file:
        raise DataError(f"the list of episodes names no video for {camera.key}")
    meta_files.require(run, camera.file)
    video = VideoFile.of(run, camera.file)
    length, fps = timing.length, timing.fps
    stated = None if camera.stop is None else round(min((camera.stop - camera.start) * fps, 2**62))
    if stated is not None and stated < length:
        raise DataError(
            f"{camera.file}: the episode's part, from {camera.start:g} s to {camera.stop:g} s, "
            f"has {max(stated, 0):,} frames, expected {length:,}, one for each row"
        )
    span = spans.evenly(video, start=camera.start, count=length, fps=fps)
    if not (span.frames_after if stated is None else stated > length):
        return Footage(span, camera.depth, [] if timing.is_even else [_uneven(camera)])
    if not timing.is_even:
        raise DataError(
            f"{camera.file}: found more frames than the {length:,} rows, whose timestamps are not "
            f"1/{fps:g} s apart, so they cannot be paired"
        )
    if timing.late:  # The first rows were cut from the table, but not from the video.
        if stated is not None and not 0 < timing.late <= stated - length:
            raise DataError(
                f"{camera.file}: the rows start at {timing.late / fps:g} s, and so do not lie "
                f"within the episode's {stated:,} frames"
            )
        span = spans.evenly(video, start=camera.start + timing.late / fps, count=length, fps=fps)
    warning = f"{camera.key} has more frames than rows. Those without a row are left out."
    return Footage(span, camera.depth, [warning])


def _uneven(camera: Camera) -> str:
    return (
        f"The timestamps are not evenly spaced, but {camera.key} has a frame for each row. "
        "They are paired in order."
    )


def _metres(scale: DepthScale) -> np.ndarray:
    """Returns the depth that each code stands for."""
    share = np.arange(_LARGEST_CODE + 1) / _LARGEST_CODE
    if not scale.is_logarithmic:
        return (scale.least + share * (scale.most - scale.least)).astype(np.float32)
    least, most = scale.least + scale.shift, scale.most + scale.shift
    return (least * (most / least) ** share - scale.shift).astype(np.float32)


def _as_pictures(field: Field, shape: schema.Shape, dtype: str) -> Field:
    """Returns a field whose frames no preset makes JPEG of."""
    image = schema.Image(shape, dtype)
    return dataclasses.replace(field, feature=schema.Sequence(image), row_feature=image)
