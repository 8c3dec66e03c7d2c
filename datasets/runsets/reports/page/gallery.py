"""The examples that a report shows: which they are, and their frames as the page holds them."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from PIL import Image, ImageOps

from runsets import digests
from runsets.errors import DataError
from runsets.reports import outline
from runsets.reports.pictures import show
from runsets.reports.pictures.picture import Picture, data_url, encoded
from runsets.reports.statistics.survey import Flag
from runsets.store.manifest import RunEntry
from runsets.store.snapshot import Snapshot
from runsets.views import view as views

# What all frames together may take in the page. Beyond it, examples keep fewer of theirs.
BYTES = 9 * 10**6
_MOST_FRAMES, _MOST_SUSPECTS, _THUMBNAIL = 24, 4, (88, 88)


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


def choose(snapshot: Snapshot, flags: Sequence[Flag], most: int) -> list[Sample]:
    """Returns `most` examples, from each split in turn, and then one of each kind of suspect."""
    unreadable = {flag.run for flag in flags if flag.kind == "unreadable"}
    by_split: dict[str, list[RunEntry]] = {s.name: [] for s in outline.splits(snapshot.manifest)}
    for run in snapshot.manifest.runs:
        if run.examples and run.name not in unreadable:
            by_split[run.split].append(run)
    turns = itertools.zip_longest(*map(_shuffled, by_split.values()))
    chosen = list(itertools.islice(filter(None, itertools.chain.from_iterable(turns)), most))
    firsts = {flag.kind: flag for flag in reversed(flags) if flag.run not in unreadable}
    suspects = {
        (f.run, f.example): Sample(snapshot.runs[f.run], f.example, f.frame, suspect=True)
        for f in sorted(firsts.values(), key=lambda flag: flag.frame is not None)
    }
    samples = {(sample.run.name, sample.number): sample for sample in chosen}
    samples.update(itertools.islice(suspects.items(), _MOST_SUSPECTS if most else 0))
    return list(samples.values())


def exhibits(snapshot: Snapshot, samples: Sequence[Sample]) -> Iterator[Exhibit | Flag]:
    """Yields each sample drawn, or a flag if it has been damaged since its run was measured."""
    names = list(dict.fromkeys(sample.run.name for sample in samples))
    view = views.open(snapshot.path, run=names)
    for sample in samples:
        before = sum(snapshot.runs[name].examples for name in names[: names.index(sample.run.name)])
        try:
            picture = show.picture_of(
                view, before + sample.number, most_frames=_MOST_FRAMES, frame=sample.frame
            )
        except DataError as error:
            yield Flag(sample.run.name, "unreadable", "", f"Cannot be read: {error}")
        else:
            yield _exhibit(sample, picture, BYTES // len(samples))


def _shuffled(runs: list[RunEntry]) -> Iterator[Sample]:
    """Yields every example once, one of each run first. New runs leave the old in their order."""
    order = sorted((int(digests.of_json(run.name), 16), i) for i, run in enumerate(runs))
    for turn in range(max((run.examples for run in runs), default=0)):
        for start, place in order:
            if turn < runs[place].examples:
                yield Sample(runs[place], (start + turn) % runs[place].examples)


def _exhibit(sample: Sample, picture: Picture, allowed: int) -> Exhibit:
    everything = [[_url(frame) for frame in panel.frames] for panel in picture.panels]
    still, frames = picture.frames.index(picture.frame), len(picture.frames)
    for stride in range(1, frames + 1):
        places = list(range(still % stride, frames, stride))
        sources = [[urls[i] for i in places] if urls[1:] else urls for urls in everything]
        if sum(len(url) for urls in sources for url in urls) <= allowed:
            break
    first = [_url(ImageOps.fit(panel.frame(still), _THUMBNAIL)) for panel in picture.panels[:1]]
    bare = tuple(dataclasses.replace(panel, frames=[]) for panel in picture.panels)
    return Exhibit(
        sample, dataclasses.replace(picture, panels=bare), places, sources, "".join(first)
    )


def _url(image: Image.Image) -> str:
    return data_url(encoded(image, "WEBP", quality=88, method=2), "webp")
