"""Which runs are still being written, as `--ready` and `--min-age` tell."""

import functools
import glob
import re
import time
from collections.abc import Callable, Sequence

from runsets.executors.jobs import Failure
from runsets.fs import files
from runsets.fs.filesystem import version_of
from runsets.pipeline import setting_values
from runsets.pipeline.finding import sources
from runsets.pipeline.finding.found import Found
from runsets.readers.runs import Run
from runsets.store.manifest import Settings

# A copy of a finished run writes its files in any order, but at about one time.
_SECONDS_OF_SLACK = 2


def marked(runs: Sequence[Found], settings: Settings) -> list[Found]:
    """Returns the runs, each of those that must wait with a failure that says why."""
    if not settings.ready and not settings.min_age:
        return list(runs)

    @functools.lru_cache(maxsize=1)  # Runs that are files share their folder.
    def markers_in(folder: str) -> set[str]:
        return _owners(sources.matching(folder, settings.ready or ""))

    def mark(found: Found) -> Found:
        if found.failure:
            return found
        reason = _reason_to_wait(found.unpack(), settings, markers_in)
        failure = Failure(reason, waits=True) if reason else None
        return found._replace(failure=failure, patient=True)

    return list(files.each(settings.sources[0].path, mark, runs))


def is_newer_than_its_marker(run: Run, pattern: str) -> bool:
    """Returns whether one of a run's files was written to after the marker that says it is done."""

    def later_markers_in(folder: str) -> set[str]:
        oldest = _age(run) + _SECONDS_OF_SLACK
        return _owners(
            [path for path in sources.matching(folder, pattern) if _age_of(path) < oldest]
        )

    try:
        return not _is_marked(run, pattern, later_markers_in)
    except FileNotFoundError:  # Its files are changing at this moment.
        return True


def _reason_to_wait(
    run: Run, settings: Settings, markers_in: Callable[[str], set[str]]
) -> str | None:
    try:
        if settings.ready and not _is_marked(run, settings.ready, markers_in):
            return f"it has no {settings.ready} yet"
        if settings.min_age and _age(run) < setting_values.seconds(settings.min_age):
            return f"it was written to in the last {settings.min_age}"
    except FileNotFoundError:
        return "its files are changing"
    return None


def _is_marked(run: Run, pattern: str, markers_in: Callable[[str], set[str]]) -> bool:
    name = files.base_name(run.path)
    # Some kinds list a folder's files from the folder above it.
    if run.path == run.folder or any(each.startswith(f"{name}/") for each in run.files):
        return bool(markers_in(run.path))
    owners = markers_in(run.folder)
    if not glob.has_magic(pattern):
        return bool(owners)
    # With `*.done`, each of a folder's files needs a marker of its own.
    return name in owners or name.rpartition(".")[0] in owners


def _owners(markers: Sequence[str]) -> set[str]:
    """Returns the names that markers may stand for: `a.h5.done` gives itself, `a.h5` and `a`."""
    names = [files.base_name(path) for path in markers]
    ends = re.compile(r"[._-]|$")
    return {name[: end.start()] for name in names for end in ends.finditer(name)}


def _age_of(path: str) -> float:
    system = files.system(path)
    if files.is_url(path):
        return system.age(path)
    return time.time() - int(version_of(system.stat(path))) / 1e9


def _age(run: Run) -> float:
    """Returns the seconds since one of the run's files was written to."""
    if not files.is_url(run.folder):
        newest = max((int(version_of(stat)) for stat in run.files.values()), default=0)
        return time.time() - newest / 1e9
    # A bucket's listing keeps checksums in the place of times.
    system = files.system(run.folder)
    if run.path == run.folder:
        return system.age(run.path)
    return min(system.age(f"{run.folder}/{name}") for name in run.files)
