"""The examples that a report shows: which they are, and their frames as the page holds them."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from PIL import ImageOps

from runsets import digests
from runsets.display import Display
from runsets.errors import DataError
from runsets.reports import outline
from runsets.reports.pictures import image_files, panel_choice, view_examples
from runsets.reports.pictures.picture import Picture
from runsets.reports.statistics.flags import UNREADABLE, Flag, unreadable
from runsets.store.manifest import RunEntry
from runsets.store.snapshot import Snapshot
from runsets.views import view as views

# What all frames together may take in the page. Beyond it, examples keep fewer of theirs.
BYTES = 9 * 10**6
_MOST_FRAMES = 24
_MOST_SUSPECTS = 4
_THUMBNAIL_SIZE = (88, 88)


@dataclasses.dataclass(frozen=True)
class Sample:
    """An example to show: its number within its run, and the frame to open it at."""

    run: RunEntry
    number: int
    frame: int | None = None
    suspect: bool = False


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
    """The samples that were drawn, and a flag for each that was damaged after being measured."""

    exhibits: list[Exhibit]
    flags: list[Flag]


def choose(snapshot: Snapshot, flags: Sequence[Flag], most: int) -> list[Sample]:
    """Returns `most` examples, from each split in turn, and then one of each kind of suspect."""
    if not most:
        return []
    damaged = {flag.run for flag in flags if flag.kind == UNREADABLE}
    ordinary = itertools.islice(_splits_in_turn(snapshot, damaged), most)
    samples = {(sample.run.name, sample.number): sample for sample in ordinary}
    suspects = _suspects(snapshot, [flag for flag in flags if flag.run not in damaged])
    for sample in suspects[:_MOST_SUSPECTS]:
        samples[sample.run.name, sample.number] = sample
    return list(samples.values())


def draw(snapshot: Snapshot, samples: Sequence[Sample], display: Display) -> Gallery:
    first_indices: dict[str, int] = {}
    total = 0
    for sample in samples:
        if sample.run.name not in first_indices:
            first_indices[sample.run.name] = total
            total += sample.run.examples
    view = views.open(snapshot.path, run=list(first_indices))
    gallery = Gallery(exhibits=[], flags=[])
    for sample in samples:
        index = first_indices[sample.run.name] + sample.number
        try:
            title = view_examples.title(view, index)
            example = view_examples.read(view, index, display)
        except DataError as error:
            gallery.flags.append(unreadable(sample.run, str(error)))
            continue
        picture = panel_choice.draw(
            example, display, title=title, most_frames=_MOST_FRAMES, frame=sample.frame
        )
        gallery.exhibits.append(_exhibit(sample, picture, BYTES // len(samples)))
    return gallery


def _splits_in_turn(snapshot: Snapshot, damaged: set[str]) -> Iterator[Sample]:
    by_split: dict[str, list[RunEntry]] = {s.name: [] for s in outline.splits(snapshot.manifest)}
    for run in snapshot.manifest.runs:
        if run.examples and run.name not in damaged:
            by_split[run.split].append(run)
    for turn in itertools.zip_longest(*map(_shuffled, by_split.values())):
        yield from (sample for sample in turn if sample is not None)


def _suspects(snapshot: Snapshot, flags: Sequence[Flag]) -> list[Sample]:
    """Returns the example of the first flag of each kind."""
    first_of_kind = {flag.kind: flag for flag in reversed(flags)}
    samples = {}
    # Where two flags share an example, the one that names a frame comes later, and wins.
    for flag in sorted(first_of_kind.values(), key=lambda flag: flag.frame is not None):
        run = snapshot.runs[flag.run]
        samples[flag.run, flag.example] = Sample(run, flag.example, flag.frame, suspect=True)
    return list(samples.values())


def _shuffled(runs: list[RunEntry]) -> Iterator[Sample]:
    """Yields every example once, one of each run first. New runs leave the old in their order."""
    order = sorted((int(digests.of_json(run.name), 16), i) for i, run in enumerate(runs))
    for turn in range(max((run.examples for run in runs), default=0)):
        for start, place in order:
            if turn < runs[place].examples:
                yield Sample(runs[place], (start + turn) % runs[place].examples)


def _exhibit(sample: Sample, picture: Picture, allowed_bytes: int) -> Exhibit:
    all_sources = [list(map(image_files.webp_url, panel.frames)) for panel in picture.panels]
    still = picture.frames.index(picture.frame)
    length = len(picture.frames)
    for stride in range(1, length + 1):
        places = list(range(still % stride, length, stride))
        sources = [urls if len(urls) == 1 else [urls[i] for i in places] for urls in all_sources]
        if sum(len(url) for urls in sources for url in urls) <= allowed_bytes:
            break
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
