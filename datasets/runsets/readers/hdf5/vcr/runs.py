"""Runs that are a block of VCR's lines, with their token features, images and detections."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping

from runsets import digests, schema
from runsets.codecs.checked import Checked
from runsets.errors import DataError
from runsets.readers import advice, last_loaded
from runsets.readers.episodes.path_patterns import drop_warnings, matches
from runsets.readers.hdf5 import file
from runsets.readers.hdf5.jsonl.join_check import JoinChecker, block_lines
from runsets.readers.hdf5.jsonl.lines import Line
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.hdf5.vcr import questions, side_files
from runsets.readers.hdf5.vcr.file_names import IMAGE_FOLDER
from runsets.readers.hdf5.vcr.token_files import TokenFile
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

_FEATURES = {**questions.FEATURES, **side_files.FEATURES}
_NO_TOKENS = Checked(b"")


@dataclasses.dataclass(frozen=True)
class _Block:
    lines: list[Line]
    arrays: dict[str, list[dict[str, bytes]]]  # By file, line and dataset.
    side_files: dict[str, bytes]


def divide(run: Run, options: Hdf5Options) -> list[Run]:
    """Checks the whole join, and returns a run for each block of lines."""
    if options.steps or options.clip:
        raise DataError("the options steps and clip are for episodes, and VCR has none")
    present = [TokenFile(name) for name in run.detail["arrays"]]
    token_files = [each for each in present if not matches(each.feature_name, options.drop)]
    naming_fields = [
        field for key, field in side_files.NAMED_BY.items() if not matches(key, options.drop)
    ]
    checker = JoinChecker(run, [each.file_name for each in token_files], options)
    drop = advice.adding("drop", "image", "detections")
    without_images = f"To build without that folder, use `{drop}`"
    for line in checker.lines():
        lengths = _checked_lengths(line)
        for token_file in token_files:
            check_group = functools.partial(token_file.check, token_file.expected(lengths))
            checker.check(token_file.file_name, line, check_group)
        for field in naming_fields:
            name = line.value.get(field) or f"({field})"
            checker.need(line, IMAGE_FOLDER, name, without_images)
    types = {each.file_name: [each.width, each.dtype] for each in token_files}
    left_out = [each.feature_name for each in present if each not in token_files]
    dropped = {"dropped": left_out} if left_out else {}
    return checker.runs({"types": types, **dropped})


def fingerprint(run: Run, options: Hdf5Options) -> Mapping[str, str]:
    """Returns digests of the block's values, which line ends and other blocks do not change."""
    block = last_loaded.keep(_load, run, options)
    values = [run.part, [line.value for line in block.lines]]
    found = {run.detail["lines"]: digests.of_json(values)}
    for name, groups in block.arrays.items():
        digest = digests.hasher(repr(list(run.detail["types"][name])).encode())
        for group in groups:
            for data in group.values():
                digest.update(data)
        found[name] = digest.hexdigest()
    side_digests = {name: digests.of_bytes(data) for name, data in block.side_files.items()}
    found[IMAGE_FOLDER] = digests.of_json(side_digests)
    return found


def read(run: Run, options: Hdf5Options) -> Contents:
    """Returns an example for each line, keyed by the line's index. All splits fit the features."""
    features = {key: each for key, each in _FEATURES.items() if not matches(key, options.drop)}
    token_files = _token_files(run)
    token_features = _token_features(token_files)
    block = last_loaded.take(_load, run, options)

    def examples() -> Iterator[tuple[int, Mapping[str, object]]]:
        converter = side_files.Converter(block.side_files, wanted=features)
        for place, line in enumerate(block.lines):
            values = questions.example(line.value) | converter.values(line)
            example = {key: values[key] for key in features}
            tokens = {
                name: dict.fromkeys(each, _NO_TOKENS) for name, each in token_features.items()
            }
            for token_file in token_files:
                for key, data in block.arrays[token_file.file_name][place].items():
                    tokens[token_file.feature_name][key] = Checked(data)
            yield line.position.index, example | tokens

    kept = {**features, **token_features}
    dropped = {*(_FEATURES.keys() - features.keys()), *run.detail.get("dropped", ())}
    return Contents(examples(), kept, drop_warnings(options.drop, dropped, kept))


def _token_files(run: Run) -> list[TokenFile]:
    return [TokenFile(name, *run.detail["types"][name]) for name in run.detail["arrays"]]


def _token_features(token_files: list[TokenFile]) -> dict[str, dict[str, schema.Feature]]:
    features: dict[str, dict[str, schema.Feature]] = {}
    for token_file in token_files:
        name = token_file.feature_name
        if name in _FEATURES:
            raise DataError(f"{token_file.file_name}: {name} is a field of VCR. Rename it.")
        features.setdefault(name, {}).update(token_file.features())
    return features


def _checked_lengths(line: Line) -> questions.Lengths:
    questions.restore_integers(line.value)
    try:
        return questions.lengths(line.value)
    except DataError as error:
        raise DataError(f"{line.where}: {error}") from error


def _load(run: Run, options: Hdf5Options) -> _Block:
    lines = block_lines(run)
    lengths_by_index = {line.position.index: _checked_lengths(line) for line in lines}
    arrays = {}
    for token_file in _token_files(run):
        with file.opened(run, token_file.file_name) as root:
            arrays[token_file.file_name] = [
                token_file.read(root, index, token_file.expected(lengths))
                for index, lengths in lengths_by_index.items()
            ]
    names = [name for name in run.files if name.startswith(f"{IMAGE_FOLDER}/")]
    return _Block(lines, arrays, {name: run.read(name) for name in names})
