"""Reading a run: each stream with the module for its format, and all of them as one episode."""

import dataclasses
from collections.abc import Iterator, Mapping
from decimal import Decimal

import numpy as np

from runsets.errors import DataError
from runsets.readers.episodes import contents, fields, picture_forms
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.fields import Field
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.files import (
    bridge,
    finding,
    formats,
    pictures,
    stacking,
    streams,
    target,
    values,
)
from runsets.readers.files.formats import Format
from runsets.readers.files.options import FilesOptions
from runsets.readers.files.streams import Stream
from runsets.readers.files.target import Columns, Target
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

_NUMBERS = "frame_numbers"


def read(run: Run, options: FilesOptions) -> Contents:
    """Returns a run's examples, in the form that the options ask for."""
    shared = Target(run, "", "", options)
    found = streams.of(finding.stems(run))
    found = [stream for stream in found if shared.wants(stream.path)]
    columns: Columns = {}
    streams.check_strays(found)
    for stream in found:
        streams.check_numbers(stream, gaps=options.gaps)
    for stream in found:
        first = dataclasses.replace(shared, name=stream.names[0], path=stream.path)
        more = _of_frames(first, stream) if stream.numbers else _of_one_file(first)
        target.add(columns, more, first.name)
    if all(isinstance(each, Column) and each.shape[:1] == (0,) for each in columns.values()):
        raise DataError(f"found no values in {', '.join(list(run.files)[:3])}")
    if options.steps:
        columns = bridge.as_steps(run, columns)
    # Columns without rows, so that `drop` is seen to have matched.
    dropped = dict.fromkeys(shared.dropped, Column.of(np.empty(0)))
    episode = contents.of(dropped | columns, options, file_path=run.name, static=shared.static)
    warnings = [*streams.numbering_warnings(found), *episode.warnings]

    def examples() -> Iterator[tuple[str | int, Mapping[str, object] | bytes]]:
        yield from episode.examples
        warnings.extend(shared.warnings)  # Frames that are read late add theirs late.

    return Contents(examples(), episode.features, warnings)


def _of_one_file(file: Target) -> Columns:
    if formats.of(file.name) is Format.PICTURE:
        return _of_one_picture(file)
    with file.blamed():
        found = _load(file)
    is_yaml = formats.ending(file.name) in formats.YAML_ENDINGS
    is_keyed = formats.of(file.name) in (Format.ARRAYS, Format.DOCUMENT)
    for path in found:
        if is_yaml or (is_keyed and streams.is_description(path)):
            file.static.add(path)
    return found


def _of_one_picture(file: Target) -> Columns:
    field = pictures.passing_through(file, [file.name], is_sequence=False)
    if field:
        return {file.field(file.path): field}
    found = _of_picture_arrays(file, (file.name,))
    return {path: picture_forms.first_of(each) for path, each in found.items()}


def _of_picture_arrays(first: Target, names: tuple[str, ...]) -> dict[str, Field]:
    found = stacking.stacked(first, names, pictures.decoded)
    return {
        path: each if isinstance(each, Field) else contents.field_of(path, each, first.options)
        for path, each in found.items()
    }


def _of_frames(first: Target, stream: Stream) -> Columns:
    found: Columns
    if stream.format is Format.PICTURE:
        field = pictures.passing_through(first, stream.names, is_sequence=True)
        path = first.field(first.path)
        found = {path: field} if field else {**_of_picture_arrays(first, stream.names)}
    elif stream.format in (Format.DOCUMENT, Format.TEXT):
        rows = [_document(dataclasses.replace(first, name=name)) for name in stream.names]
        found = values.of_rows(first, first.path, rows, stream.names.__getitem__)
    else:
        found = stacking.stacked(first, stream.names, _load)
    if stream.is_numbered_by_time or first.options.gaps:
        found[f"{_NUMBERS}/{first.field(first.path)}"] = _frame_numbers(first, stream)
    return found


def _frame_numbers(first: Target, stream: Stream) -> Column:
    """Returns the numbers in the files' names. Times such as `3.0` stay floats."""
    fit_int64 = all(number == int(number) and number < 2**63 for number in stream.numbers)
    has_point = "." in str(stream.numbers[0])
    dtype = np.int64 if fit_int64 and not has_point else np.float64
    stored = np.array(stream.numbers, dtype)
    if tuple(Decimal(str(number)) for number in stored.tolist()) != stream.numbers:
        first.warn(
            f"The times in the names of {first.field(first.path)} have more digits than float64 "
            f"holds, so {_NUMBERS} rounds them. Whole nanoseconds, with no point, are kept exactly."
        )
    return Column.of(stored)


def _document(file: Target) -> object:
    from runsets.readers.files import documents

    with file.blamed():
        return documents.value(file)


def _load(file: Target) -> Columns:
    """Reads a file that is no picture. A format's library is imported only if it is needed."""
    from runsets.readers.files import numpy_files

    ending = formats.ending(file.name)
    match formats.of(file.name):
        case Format.VIDEO:
            return {file.field(file.path): _video(file)}
        case Format.DOCUMENT | Format.TEXT:
            return values.of_value(file, file.path, _document(file))
        case Format.TABLE if ending == ".parquet":
            from runsets.readers.files import parquet

            return parquet.read(file)
        case Format.TABLE:
            from runsets.readers.files import tables

            is_json = ending in formats.JSON_LINES_ENDINGS
            return tables.read_json_lines(file) if is_json else tables.read_csv(file)
        case _ if ending in formats.HDF5_ENDINGS:
            from runsets.readers.files import hdf5_files

            return hdf5_files.read(file)
        case _ if ending == ".npy":
            return numpy_files.read_npy(file)
        case _ if ending == ".npz":
            return numpy_files.read_npz(file)
        case _:
            return numpy_files.read_pickle(file)


def _video(file: Target) -> Field:
    from runsets.readers.video import frames, spans
    from runsets.readers.video.container import VideoFile

    span = spans.whole(VideoFile.of(file.run, file.name))
    vary = matches(file.field(file.path), file.options.vary)
    if file.options.images:
        return frames.field(span, vary=vary)
    pixels = frames.pixels_of(span)
    decoder = frames.Frames(span, pixels)

    def fetch(start: int, stop: int) -> np.ndarray:
        return np.stack([decoder.array(index) for index in range(start, stop)])

    shape = (len(span), span.height, span.width, pixels.channels)
    return fields.of_array(Column(shape, np.dtype(pixels.dtype), fetch), vary=vary)
