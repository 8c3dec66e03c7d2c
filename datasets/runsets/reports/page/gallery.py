"""The examples that a report shows, and their frames as the page holds them."""

import dataclasses
from collections.abc import Sequence

from PIL import ImageOps

from runsets.display import Display, Example
from runsets.errors import DataError
from runsets.reports.flags import Flag, unreadable
from runsets.reports.page.samples import Sample
from runsets.reports.pictures import fault_panels, image_files, panel_choice, view_examples
from runsets.reports.pictures.picture import Picture
from runsets.store.snapshot import Snapshot
from runsets.views import view as views

# What all frames together may take in the page. Beyond it, examples keep fewer of theirs.
BYTES = 9 * 10**6
_MOST_FRAMES = 24
_MOST_FAULTY_FIELDS = 8
_THUMBNAIL_SIZE = (88, 88)
# By how much frames shrink, where even those that must stay take too much.
_REDUCTIONS = (2, 4, 8)


@dataclasses.dataclass(frozen=True)
class Exhibit:
    """A drawn example.

    Attributes:
      places: Those of the picture's frames that the page holds.
      sources: For each panel, a data URL for each of these, or one for all.
    """

    sample: Sample
    picture: Picture
    places: list[int]
    sources: list[list[str]]
    thumbnail: str


@dataclasses.dataclass(frozen=True)
class Gallery:
    """The samples that were drawn, and a flag for each run that proved damaged only now."""

    exhibits: list[Exhibit]
    flags: list[Flag]


def draw(snapshot: Snapshot, samples: Sequence[Sample], display: Display) -> Gallery:
    first_indices: dict[str, int] = {}
    total = 0
    for sample in samples:
        if sample.run.name not in first_indices:
            first_indices[sample.run.name] = total
            total += sample.run.examples
    view = views.open(snapshot.path, run=list(first_indices))
    exhibits = []
    damaged: dict[str, Flag] = {}
    for sample in samples:
        index = first_indices[sample.run.name] + sample.number
        try:
            title = view_examples.title(view, index)
            example = view_examples.read(view, index, display)
        except DataError as error:
            damaged.setdefault(sample.run.name, unreadable(sample.run.name, str(error)))
            continue
        paths = dict.fromkeys(flag.field for flag in (*sample.own_flags, *sample.flags))
        faulty = [path for path in paths if path][:_MOST_FAULTY_FIELDS]
        frames = _faulty_frames(sample, example, faulty)
        picture = panel_choice.draw(
            example, display, title=title, most_frames=_MOST_FRAMES, frames=frames, faulty=faulty
        )
        exhibits.append(_exhibit(sample, picture, frames, BYTES // len(samples)))
    return Gallery(exhibits, list(damaged.values()))


def _faulty_frames(sample: Sample, example: Example, faulty: list[str]) -> list[int]:
    frames = [flag.frame for flag in sample.own_flags[:_MOST_FAULTY_FIELDS]]
    frames.append(fault_panels.first_frame_not_finite(example, faulty))
    return [frame for frame in frames if frame is not None]


def _exhibit(sample: Sample, picture: Picture, frames: list[int], allowed_bytes: int) -> Exhibit:
    still = picture.frames.index(picture.frame)
    needed = {still, *(place for place, frame in enumerate(picture.frames) if frame in frames)}
    places, sources = _within(picture, needed, allowed_bytes)
    thumbnail = ""
    if picture.panels:
        image = ImageOps.fit(picture.panels[0].frame(still), _THUMBNAIL_SIZE)
        thumbnail = image_files.webp_url(image)
    # The URLs stand for the frames, which take far more memory.
    bare_panels = tuple(dataclasses.replace(panel, frames=[]) for panel in picture.panels)
    return Exhibit(
        sample=sample,
        picture=dataclasses.replace(picture, panels=bare_panels),
        places=places,
        sources=sources,
        thumbnail=thumbnail,
    )


def _within(
    picture: Picture, needed: set[int], allowed_bytes: int
) -> tuple[list[int], list[list[str]]]:
    """Returns an exhibit's `places` and `sources`, with fewer frames or else coarser ones."""
    all_sources = [list(map(image_files.webp_url, panel.frames)) for panel in picture.panels]
    length = len(picture.frames)
    for stride in range(1, length + 1):
        places = sorted({*range(min(needed) % stride, length, stride), *needed})
        sources = [urls if len(urls) == 1 else [urls[i] for i in places] for urls in all_sources]
        if _size(sources) <= allowed_bytes:
            return places, sources
    for factor in _REDUCTIONS:
        sources = []
        for panel in picture.panels:
            images = panel.frames if len(panel.frames) == 1 else [panel.frames[i] for i in places]
            sources.append([image_files.webp_url(image.reduce(factor)) for image in images])
        if _size(sources) <= allowed_bytes:
            break
    return places, sources


def _size(sources: list[list[str]]) -> int:
    return sum(len(url) for urls in sources for url in urls)
