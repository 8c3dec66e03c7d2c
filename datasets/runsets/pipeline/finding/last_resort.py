"""Whether a source is taken for the kind `files`, which could make runs of almost anything."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from runsets.errors import count
from runsets.fs import files
from runsets.fs.filesystem import size_of
from runsets.pipeline.finding.found import Found
from runsets.pipeline.finding.survey import Finding
from runsets.readers import sightings
from runsets.readers.files import formats, streams
from runsets.readers.files.options import FilesOptions
from runsets.readers.reader import Reader
from runsets.readers.runs import Run

# Readable files that weigh less than this share of an archive or a bag only describe it.
_LEAST_SHARE = 0.1
_OWN_OPTIONS = ("runs", "gaps")


def is_asked_for(options: Mapping[str, object]) -> bool:
    """Returns whether the options are ones that only `files` has, among the built-in kinds."""
    return any(options.get(name) for name in _OWN_OPTIONS)


def is_convincing(runs: Sequence[Run], findings: Sequence[Finding]) -> bool:
    """Returns whether the runs are a source's data, and not what lies beside something else."""
    sizes = [
        size_of(stat)
        for run in runs
        for name, stat in run.files.items()
        if formats.is_recording(name) and files.base_name(formats.stem(name)) != "metadata"
    ]
    if not sizes:  # Settings and notes are runs only where they are numbered like episodes.
        stems = [formats.stem(name) for run in runs for name in run.files]
        return not findings and sum(stem[-1:].isdecimal() for stem in stems) > 1
    if any(finding.size is None for finding in findings):
        return False
    unread = sum(finding.size or 0 for finding in findings)
    return not findings or (len(sizes) > 1 and sum(sizes) >= unread * _LEAST_SHARE)


def takes_over(run: Run, options: Mapping[str, object]) -> bool:
    """Returns whether what `hdf5` found is one frame of a scene, as BlenderProc writes them."""
    stem = formats.stem(files.base_name(run.path))
    cls: Any = FilesOptions
    if not options.keys() <= {field.name for field in dataclasses.fields(cls)}:
        return False
    if not (stem.isdecimal() or streams.is_named_as_frame(stem)):
        return False
    from runsets.readers.files import hdf5_files

    return hdf5_files.has_no_layout(run)


def remarks(readers: Sequence[Reader], runs: Sequence[Found]) -> list[str]:
    """Returns a sentence for each source of the kind on what a run is, with the first one."""
    found = []
    for number, reader in enumerate(readers):
        if not isinstance(reader, FilesOptions):
            continue
        own = [run for run in runs if run.source == number and run.packed]
        if not own:
            continue
        first = own[0].unpack()
        is_file = files.base_name(first.path) in first.files
        names = [name.partition("/")[2] or name for name in first.files]
        holding = "" if is_file and len(names) == 1 else f", with {sightings.by_ending(names)}"
        taken = f"Took {count(len(own), 'file' if is_file else 'folder')} for a run each"
        if len(own) == 1:
            taken = f"Took one {'file' if is_file else 'folder'} for a run"
        others = "" if reader.runs else " `--option runs=GLOB` chooses otherwise."
        such_as = ": " if len(own) == 1 else ", such as "
        found.append(f"{taken}{such_as}{first.name}{holding}.{others}")
    return found
