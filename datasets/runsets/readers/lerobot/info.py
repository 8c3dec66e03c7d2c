"""meta/info.json: the version, the cameras, the files' names and the owner's splits."""

import dataclasses
import itertools
import posixpath
import re
import string

from runsets.errors import DataError
from runsets.readers.lerobot import meta_files
from runsets.readers.lerobot.location import DepthScale
from runsets.readers.lerobot.meta_files import Record
from runsets.readers.runs import Run

NAME = "meta/info.json"

_VERSIONS = ("v2.0", "v2.1", "v3.0")
_FPS_RANGE = (1e-3, 1e6)
_DEPTH_DEFAULTS = {
    "video.depth_min": 0.01,
    "video.depth_max": 10.0,
    "video.shift": 3.5,
    "video.use_log": True,
}


@dataclasses.dataclass(frozen=True)
class Info:
    """What a dataset declares.

    Attributes:
      shares_files: Whether episodes lie together in tables and videos, as from v3.0 on.
      chunk_size: The episodes in a folder, if each has files of its own.
      columns: The keys of the features that are no videos.
      cameras: The keys of those that are, each with its scale if it is of depth.
      splits: The episodes of each split, if the owner chose any.
    """

    shares_files: bool
    fps: float
    chunk_size: int
    data_path: str
    video_path: str
    columns: list[str]
    cameras: dict[str, DepthScale | None]
    total_episodes: object
    splits: dict[str, range]
    warnings: list[str]


def read(run: Run) -> Info:
    """Returns a dataset's info, or raises DataError if it is of a form that is not read."""
    if NAME not in run.files and "meta_data/info.json" in run.files:
        raise DataError(
            "meta_data/info.json: found LeRobot's format v1, expected v2.0 or later. "
            "Convert it with LeRobot's own script, convert_dataset_v1_to_v2"
        )
    return parse(meta_files.read(run, NAME))


def parse(data: bytes) -> Info:
    """Does the work of `read`, given the file's bytes."""
    stated = meta_files.record(data, NAME)
    shares_files = _version(stated) == "v3.0"
    fps = meta_files.number(stated, "fps", NAME)
    if not _FPS_RANGE[0] <= fps <= _FPS_RANGE[1]:
        raise DataError(f"{NAME}: found fps = {fps:g}, expected 0.001 to 1,000,000")
    features = meta_files.typed(stated, "features", dict, NAME)
    cameras = {}
    for key in features:
        feature = meta_files.typed(features, key, dict, f"{NAME}, features")
        if feature.get("dtype") == "video":
            cameras[key] = _depth_scale(feature, f"{NAME}, {key}")
    splits, warnings = _splits(stated.get("splits"))
    return Info(
        shares_files=shares_files,
        fps=fps,
        chunk_size=1 if shares_files else meta_files.whole(stated, "chunks_size", NAME, least=1),
        data_path=meta_files.typed(stated, "data_path", str, NAME),
        video_path=meta_files.typed(stated, "video_path", str, NAME) if cameras else "",
        columns=[key for key in features if key not in cameras],
        cameras=cameras,
        total_episodes=stated.get("total_episodes"),
        splits=splits,
        warnings=warnings,
    )


def file_name(template: str, **fields: int | str) -> str:
    """Fills in a template of the dataset's. Only these fields, padded at most, are allowed."""
    try:
        for _, field, form, conversion in string.Formatter().parse(template):
            is_plain = not conversion and re.fullmatch(r"[0-9]{0,2}[ds]?", form or "")
            if field is not None and not (field in fields and is_plain):
                raise ValueError(f"expected only the fields {', '.join(fields)}")
        name = posixpath.normpath(template.format(**fields))
    except ValueError as error:
        raise DataError(f"{NAME}: found the template {template!r:.100}: {error}") from error
    if name.startswith(("/", "../")):
        raise DataError(f"{NAME}: found the path {name!r:.100}, expected one inside the dataset")
    return name


def _version(stated: Record) -> object:
    if "codebase_version" not in stated:
        raise DataError(f"{NAME}: found no codebase_version, so this is no LeRobot dataset")
    version = stated["codebase_version"]
    if version not in _VERSIONS:
        raise DataError(
            f"{NAME}: found codebase_version {version!r:.40}, expected {', '.join(_VERSIONS)}"
        )
    if stated.get("storage_format") not in (None, "parquet", "lerobot"):
        raise DataError(
            f"{NAME}: found the storage format {stated['storage_format']!r:.40}. "
            "Only Parquet tables with MP4 videos are read"
        )
    return version


def _depth_scale(feature: Record, place: str) -> DepthScale | None:
    told: dict[str, object] = dict(_DEPTH_DEFAULTS)
    for section in (feature.get("video_info"), feature.get("info")):
        if isinstance(section, dict):
            told.update(section)
    if not (told.get("is_depth_map") or told.get("video.is_depth_map")):
        return None
    scale = DepthScale(
        least=meta_files.number(told, "video.depth_min", place),
        most=meta_files.number(told, "video.depth_max", place),
        shift=meta_files.number(told, "video.shift", place),
        is_logarithmic=meta_files.typed(told, "video.use_log", bool, place),
    )
    if scale.least >= scale.most or (scale.is_logarithmic and scale.least + scale.shift <= 0):
        raise DataError(
            f"{place}: found depths from {scale.least:g} to {scale.most:g} with a shift of "
            f"{scale.shift:g}, expected a rising range that the shift makes positive"
        )
    return scale


def _splits(stated: object) -> tuple[dict[str, range], list[str]]:
    """Returns the owner's splits, and a warning if they cannot be used."""
    # LeRobot itself calls every episode train.
    if not isinstance(stated, dict) or stated.keys() <= {"train"}:
        return {}, []
    unused = f"The splits in {NAME} are not used, since"
    splits = {}
    for name, text in stated.items():
        match = re.fullmatch(r" *([0-9]{1,18}) *: *([0-9]{1,18}) *", str(text))
        if not match:
            return {}, [f"{unused} {text!r:.40} is not of the form START:STOP."]
        splits[name] = range(int(match[1]), int(match[2]))
    ordered = sorted(filter(splits.get, splits), key=lambda name: splits[name].start)
    for first, second in itertools.pairwise(ordered):
        if splits[second].start < splits[first].stop:
            return {}, [f"{unused} {first} and {second} overlap."]
    return splits, []
