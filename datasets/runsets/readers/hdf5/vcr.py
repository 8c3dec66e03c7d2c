"""VCR: each JSONL line with its token features, its image and the image's detections."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from runsets import digests, json_text, schema
from runsets.codecs import image_files, png
from runsets.codecs.checked import Checked
from runsets.errors import DataError
from runsets.readers import last_loaded
from runsets.readers.hdf5 import file, join, jsonl, vcr_lines
from runsets.readers.hdf5.reader import VCR_IMAGES
from runsets.readers.hdf5.settings import Settings, matches
from runsets.readers.hdf5.vcr_arrays import FeatureFile, Lengths
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

# The features that come from files of their own, with the field that names the file.
_SIDE_FILES = {"image": "img_fn", "detections": "metadata_fn"}
_FEATURES = {
    **vcr_lines.LINE,
    "image": schema.Image((None, None, 3), format=None),
    "detections": vcr_lines.DETECTIONS,
}
_NO_TOKENS = Checked(b"")


@dataclasses.dataclass(frozen=True)
class _Block:
    lines: list[jsonl.Line]
    arrays: dict[str, list[dict[str, bytes]]]  # By file, line and dataset.
    side_files: dict[str, bytes]


def divide(run: Run, settings: Settings) -> list[Run]:
    """Checks the whole join, and returns a run for each block of lines."""
    if settings.steps or settings.clip:
        raise DataError("the options steps and clip are for episodes, and VCR has none")
    sources = [FeatureFile(name) for name in run.detail["arrays"]]
    sources = [source for source in sources if not matches(source.name, settings.drop)]
    side_files = _wanted_side_files(settings)
    checker = join.Checker(run, [source.file_name for source in sources], settings)
    for line in checker.lines():
        lengths, label = _lengths(line)
        for source in sources:
            fits = functools.partial(source.check, source.expected(lengths, label))
            checker.check(source.file_name, line, fits)
        for field in side_files.values():
            remedy = "To build without that folder, use `--option drop=image,detections`"
            checker.need(line, VCR_IMAGES, line.value.get(field) or f"({field})", remedy)
    return checker.runs({"types": {s.file_name: [s.width, s.dtype] for s in sources}})


def fingerprint(run: Run, settings: Settings) -> Mapping[str, str]:
    """Returns digests of the block's values, which line ends and other blocks do not change."""
    block = last_loaded.keep(_load, run, settings)
    values = [run.part, [line.value for line in block.lines]]
    found = {run.detail["lines"]: digests.of_json(values)}
    for name, groups in block.arrays.items():
        digest = digests.hasher(repr(list(run.detail["types"][name])).encode())
        for data in (data for group in groups for data in group.values()):
            digest.update(data)
        found[name] = digest.hexdigest()
    side_files = {name: digests.of_bytes(data) for name, data in block.side_files.items()}
    return {**found, VCR_IMAGES: digests.of_json(side_files)}


def read(run: Run, settings: Settings) -> Contents:
    """Returns an example for each line, keyed by the line's index. All splits fit the features."""
    features = {key: kind for key, kind in _FEATURES.items() if not matches(key, settings.drop)}
    sources = _sources(run)
    arrays: dict[str, dict[str, schema.Feature]] = {}
    for source in sources:
        if source.name in _FEATURES:
            raise DataError(f"{source.file_name}: {source.name} is a field of VCR. Rename it.")
        arrays.setdefault(source.name, {}).update(source.features())
    block = last_loaded.take(_load, run, settings)

    def examples() -> Iterator[tuple[int, Mapping[str, Any]]]:
        side_files = _SideFiles(block.side_files, _wanted_side_files(settings))
        for place, line in enumerate(block.lines):
            values = vcr_lines.example(line.value) | side_files.of(line)
            example = {key: values[key] for key in features}
            example |= {name: dict.fromkeys(found, _NO_TOKENS) for name, found in arrays.items()}
            for source in sources:
                group = block.arrays[source.file_name][place]
                example[source.name].update({key: Checked(data) for key, data in group.items()})
            yield line.position.index, example

    return Contents(examples(), {**features, **arrays})


class _SideFiles:
    """Gives a line's image and detections, converting those that lines share only once."""

    def __init__(self, contents: dict[str, bytes], wanted: dict[str, str]) -> None:
        self._contents = contents
        self._wanted = wanted
        self._last: dict[str, tuple[str, Any]] = {}

    def of(self, line: jsonl.Line) -> dict[str, Any]:
        values = {key: self._get(key, line.value[field]) for key, field in self._wanted.items()}
        objects = len(line.value["objects"])
        if "detections" in values and (boxes := len(values["detections"]["boxes"])) != objects:
            raise DataError(
                f"{VCR_IMAGES}/{line.value['metadata_fn']}: found {boxes} boxes, expected one "
                f"for each of the {objects} objects of {line.where}"
            )
        return values

    def _get(self, key: str, name: str) -> Any:
        path = f"{VCR_IMAGES}/{name}"
        if key not in self._last or self._last[key][0] != path:
            data = self._contents[path]
            content = data if key == "image" else json_text.parse(data, path)
            try:
                value = _image(data) if key == "image" else vcr_lines.detections(content)
            except DataError as error:
                raise DataError(f"{path}: {error}") from error
            self._last[key] = (path, value)
        return self._last[key][1]


def _image(data: bytes) -> Checked:
    header = image_files.inspect(data)
    if not header.plain or header.bits != 8 or header.shape[2] not in (1, 3):
        raise DataError("found an image that is not 8-bit grey or RGB")
    if header.shape[2] == 1:
        # Left as it is, it would have three channels in TensorFlow and one in NumPy.
        data = png.encode(image_files.decode(data).repeat(3, axis=2))
    return Checked(data)


def _wanted_side_files(settings: Settings) -> dict[str, str]:
    return {key: field for key, field in _SIDE_FILES.items() if not matches(key, settings.drop)}


def _sources(run: Run) -> list[FeatureFile]:
    return [FeatureFile(name, *run.detail["types"][name]) for name in run.detail["arrays"]]


def _lengths(line: jsonl.Line) -> tuple[Lengths, int]:
    """Returns the lengths of a line's sentences, and its answer's label or -1."""
    vcr_lines.restore_integers(line.value)
    try:
        lengths = vcr_lines.lengths(line.value)
    except DataError as error:
        raise DataError(f"{line.where}: {error}") from error
    label = line.value.get("answer_label")
    return lengths, -1 if label is None else label


def _load(run: Run, settings: Settings) -> _Block:
    lines = join.block_lines(run)
    lengths = [_lengths(line) for line in lines]
    arrays = {}
    for source in _sources(run):
        with file.opened(run, source.file_name) as root:
            arrays[source.file_name] = [
                source.read(root, line.position.index, source.expected(*sizes))
                for line, sizes in zip(lines, lengths, strict=True)
            ]
    names = [name for name in run.files if name.startswith(f"{VCR_IMAGES}/")]
    return _Block(lines, arrays, {name: run.read(name) for name in names})
