"""Which of a run's files make one field, and what it is called. Only names are looked at."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from runsets.errors import DataError, abridged
from runsets.readers import advice
from runsets.readers.files import formats
from runsets.readers.files.formats import Format

# A time may have a fraction, but `shot_01.0001` is a frame of a shot.
_SECONDS = r"(?:^|(?<=^t_)|(?<=^time_))[0-9]{1,10}\.[0-9]{1,9}$|[1-9][0-9]{9}\.[0-9]{1,9}"
_NUMBER = re.compile(rf"({_SECONDS}|[0-9]{{1,19}})")
_FIRST_TIME = 10**9
_SEPARATORS = "-_. "
_FRAME_WORDS = ("step", "frame", "timestep", "t")
_FRAME_FOLDER = re.compile(rf"(.*/)?(?:(?:{'|'.join(_FRAME_WORDS)})[-_]?)?([0-9]{{1,19}})/([^/]+)")
_DESCRIPTION = re.compile(
    r"(.*[-_])?(meta|metadata|config|params|settings|calib|calibration|intrinsics?)([-_0-9].*)?",
    re.IGNORECASE,
)
_SAME_FORMAT = {".jpeg": ".jpg", ".tiff": ".tif", ".yml": ".yaml"}


@dataclasses.dataclass(frozen=True)
class Stream:
    """One file, or a file for each frame.

    Attributes:
      path: The field's, or that of the group of its keys. Empty for the top of the example.
      names: The files' names in the run, in order.
      numbers: Each frame's. Empty for a file that is no frame.
    """

    path: str
    names: tuple[str, ...]
    numbers: tuple[Decimal, ...] = ()

    @property
    def format(self) -> Format:
        found = formats.of(self.names[0])
        assert found
        return found

    @property
    def is_numbered_by_time(self) -> bool:
        return bool(self.numbers) and _is_time(str(self.numbers[0]))


def of(stems: Mapping[str, str]) -> list[Stream]:
    """Returns a run's streams, given each file's path in the run without its ending, by name."""
    alike: dict[tuple[str, str, tuple[str, ...]], dict[str, list[str]]] = {}
    for name, stem in _with_frame_folders_as_numbers(stems).items():
        folder, _, base = stem.rpartition("/")
        pieces = _NUMBER.split(base)
        ending = formats.ending(name)
        key = (folder, _SAME_FORMAT.get(ending, ending), tuple(pieces[::2]))
        alike.setdefault(key, {})[name] = pieces
    found = [each for key, group in alike.items() for each in _streams(key[0], group)]
    return sorted(_told_apart(found), key=lambda stream: (stream.path, stream.names))


def is_named_as_frame(stem: str) -> bool:
    """Returns whether a name is like `step_12`."""
    word = stem.rstrip("0123456789")
    return word != stem and word.rstrip(_SEPARATORS).lower() in _FRAME_WORDS


def is_description(path: str) -> bool:
    """Returns whether a field's name says that it describes the episode, and has no steps."""
    return any(map(_DESCRIPTION.fullmatch, path.split("/")))


def check_numbers(stream: Stream, *, gaps: bool) -> None:
    """Raises DataError if two files have one number or, unless `gaps`, a number is missing."""
    numbers, names = stream.numbers, stream.names
    strides = [after - before for before, after in itertools.pairwise(numbers)]
    if 0 in strides:
        at = strides.index(Decimal(0))
        raise DataError(f"{names[at]} and {names[at + 1]} are the same frame. Remove one of them")
    if gaps or not strides or stream.is_numbered_by_time:
        return
    # Every tenth frame is a sequence too, but two files are no evidence of that.
    stride = min(strides) if len(strides) > 1 else 1
    holes = [at for at, each in enumerate(strides) if each != stride]
    if holes:
        expected = int((numbers[-1] - numbers[0]) // stride) + 1
        between = abridged((f"{names[at]} and {names[at + 1]}" for at in holes), 3)
        raise DataError(
            f"frame {numbers[holes[0]] + stride} is missing: found {len(numbers):,} files, "
            f"expected {expected:,} from {numbers[0]} to {numbers[-1]}. There is a gap between "
            f"{between}. Restore the files, or take the frames as they are with "
            "`--option gaps=true`"
        )


def check_strays(found: Sequence[Stream]) -> None:
    """Raises DataError for a file like `rgb/7 (1).png`, whose field would lie inside `rgb`."""
    frames = {each.path for each in found if each.numbers and each.format is Format.PICTURE}
    for stream in found:
        folder = stream.path.rpartition("/")[0]
        if folder and folder in frames:
            raise DataError(
                f"{stream.names[0]} lies among the frames of {folder}, but is not named like them. "
                f"Move it, or leave it out with `{advice.adding('drop', stream.path)}`"
            )


def numbering_warnings(found: Iterable[Stream]) -> list[str]:
    """Returns a warning if sequences that are joined by position are numbered differently."""
    counted = [each for each in found if each.numbers and not each.is_numbered_by_time]
    for first, other in itertools.pairwise(counted):
        for at, (ours, theirs) in enumerate(zip(first.numbers, other.numbers, strict=False)):
            if ours != theirs:
                return [
                    f"Frames are joined by their order, not their numbers: {first.names[at]} "
                    f"stands beside {other.names[at]}."
                ]
    return []


def _with_frame_folders_as_numbers(stems: Mapping[str, str]) -> dict[str, str]:
    """Reads `step_7/rgb` as `rgb_7`, unless the files in such folders are numbered themselves."""
    matches = {name: _FRAME_FOLDER.fullmatch(stem) for name, stem in stems.items()}
    inside = {name: match for name, match in matches.items() if match}
    for name, match in inside.items():
        is_frame = match[3].isdecimal() or _is_set_off(match[3].rstrip("0123456789"), match[3])
        if is_frame or formats.of(name) is Format.VIDEO:
            return dict(stems)
    moved = {name: f"{match[1] or ''}{match[3]}_{match[2]}" for name, match in inside.items()}
    return {**stems, **moved}


def _is_set_off(word: str, base: str) -> bool:
    return word != base and word.endswith(tuple(_SEPARATORS))


def _streams(folder: str, group: Mapping[str, list[str]]) -> list[Stream]:
    """Divides files whose names are the same but for numbers. Odd pieces are the numbers."""
    sample_name, sample = next(iter(group.items()))
    places = range(1, len(sample), 2)
    # The number that takes the most values counts frames; others, as in `cam0`, tell streams apart.
    place = max(places, key=lambda at: _likeness_to_a_count(group, at), default=None)
    if place is None or not _counts_frames(sample_name, list(group.values()), place):
        return [Stream(_joined(folder, "".join(each)), (name,)) for name, each in group.items()]
    frames = collections.defaultdict(list)
    for name, pieces in _without_second_count(group, place).items():
        before, after = "".join(pieces[:place]), "".join(pieces[place + 1 :])
        frames[before, after].append((Decimal(pieces[place]), name))
    found = []
    for (before, after), numbered in frames.items():
        base = "_".join(filter(None, (before.rstrip(_SEPARATORS), after.strip(_SEPARATORS))))
        if base.lower() in _FRAME_WORDS and formats.of(sample_name) is not Format.PICTURE:
            base = ""
        numbers, names = zip(*sorted(numbered), strict=True)
        found.append(Stream(_joined(folder, base), names, numbers))
    return found


def _without_second_count(group: Mapping[str, list[str]], place: int) -> Mapping[str, list[str]]:
    """Reads `7_1700000000` as its time alone, where no two files would be one stream otherwise."""
    sample = next(iter(group.values()))
    others = [at for at in range(1, len(sample), 2) if at != place]
    rests = {tuple(pieces[at] for at in others) for pieces in group.values()}
    if not others or len(rests) < len(group) or not _is_time(sample[place]):
        return group
    second = max(others, key=lambda at: _likeness_to_a_count(group, at))
    if not _likeness_to_a_count(group, second)[0]:
        return group
    return {name: [*each[:second], "", *each[second + 1 :]] for name, each in group.items()}


def _is_time(number: str) -> bool:
    return "." in number or Decimal(number) >= _FIRST_TIME


def _likeness_to_a_count(group: Mapping[str, list[str]], place: int) -> tuple[int, ...]:
    """A number that is part of a word is the last choice, however short the run is."""
    sample = next(iter(group.values()))
    stands_alone = not sample[place - 1][-1:].isalpha() or len(sample[place]) > 2
    values = len({pieces[place] for pieces in group.values()})
    return stands_alone, values, _is_time(sample[place]), place


def _counts_frames(name: str, group: Sequence[list[str]], place: int) -> bool:
    file_format = formats.of(name)
    if file_format is Format.VIDEO:  # `cam0.mp4` and `cam1.mp4` are sequences already.
        return False
    before, number = "".join(group[0][:place]), group[0][place]
    is_padded = len(number) > 2 and number.startswith("0")
    if not before or is_padded or is_named_as_frame(before + number):
        return True
    if file_format is Format.TABLE:  # And so are `arm_1.csv` and `arm_2.csv`.
        return False
    return len(group) > 1 or (before.endswith(tuple(_SEPARATORS)) and not group[0][place + 1])


def _told_apart(found: Sequence[Stream]) -> Iterable[Stream]:
    """Adds the ending where streams would have one path. A lone picture or video keeps it."""
    by_path = collections.defaultdict(list)
    for stream in found:
        by_path[stream.path or stream.format].append(stream)
    for together in by_path.values():
        visual = [each for each in together if each.format in (Format.PICTURE, Format.VIDEO)]
        for stream in together:
            if len(together) == 1 or visual == [stream]:
                yield stream
                continue
            ending = formats.ending(stream.names[0])[1:]
            yield dataclasses.replace(stream, path=f"{stream.path}_{ending}".lstrip("_"))


def _joined(folder: str, base: str) -> str:
    return f"{folder}/{base}".strip("/")
