"""The jobs that workers run on a source's runs. A bad run comes back as a result."""

import contextlib
import dataclasses
import functools
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from runsets import digests
from runsets.errors import DataError, NewerFormatError, RunsetsError, StorageError, abridged
from runsets.fs import files
from runsets.fs.group_commit import Group
from runsets.pipeline.discovery import Found
from runsets.readers import options, registry
from runsets.readers.reader import Reader
from runsets.readers.runs import Folder, Run
from runsets.store import integrity, receipts
from runsets.store.receipts import Receipt, RunId

_CHANGED = "changed while it was being read ({}). Build again once it is complete"
# The driver needs no run's parts. One dict for all stays one when a batch is pickled.
_NO_PARTS: dict[str, str] = {}


class Converted(NamedTuple):
    """A job's account of one run.

    Attributes:
      run: Its identity; None if even that could not be read.
      receipt: None if it failed, is the published run, or would be converted but for a dry run.
      changes: How its content differs from the published run's.
    """

    run: RunId | None
    status: str
    receipt: Receipt | None = None
    error: str | None = None
    changes: str = ""


@dataclasses.dataclass(slots=True)
class Convert:
    """Fingerprints one run and, unless that shows it to be cached, converts it.

    Attributes:
      digest: Of its content, if its files' stamps vouch for one.
      published: The run of that name in the latest snapshot, if any.
    """

    reader: Reader
    found: Found
    data_dir: str
    file_format: str
    digest: str | None = None
    published: RunId | None = None
    dry_run: bool = False

    def __call__(self) -> Converted:
        return self.begin(None)()

    def begin(self, group: Group | None) -> Callable[[], Converted]:
        """Does all but the commit, which the result makes."""
        run, identity, parts = self.found.unpack(), None, None
        try:
            if self.digest:
                identity = identify(self.reader, run.name, self.digest, self.file_format)
                receipt = integrity.cached(identity, self.data_dir, checksums=not self.dry_run)
            if not identity or not receipt:
                parts = fingerprint(self.reader, run)
                identity = identify(self.reader, run.name, digests.of_json(parts), self.file_format)
                if identity == self.published:
                    return functools.partial(Converted, identity, "reused")
                receipt = integrity.cached(identity, self.data_dir, checksums=not self.dry_run)
            if parts is not None and not receipt and not self.dry_run:
                commit = convert(self.reader, run, identity, parts, self.data_dir, group)
                return functools.partial(self._commit, commit)
        except DataError as error:
            # What looks like damage is often a file that is still being written.
            reason = _change(self.reader, run) or str(error)
            return functools.partial(Converted, None, "failed", error=reason)
        if receipt:
            return functools.partial(self._cached, receipt, "reused")
        changes = self._changes(identity, parts or {})
        return functools.partial(Converted, identity, "built", changes=changes)

    def status(self, result: Converted) -> str:
        """Returns the Beam counter that a result adds to."""
        return result.status

    def _commit(self, commit: Callable[[], Receipt]) -> Converted:
        try:
            return self._cached(commit(), "built")
        except DataError as error:
            return Converted(None, "failed", error=str(error))

    def _cached(self, receipt: Receipt, status: str) -> Converted:
        changes = self._changes(receipt.run, receipt.parts)
        slim = dataclasses.replace(receipt, parts=_NO_PARTS)
        return Converted(receipt.run, status, slim, changes=changes)

    def _changes(self, identity: RunId, new: Mapping[str, str]) -> str:
        if not self.published or self.published.digest == identity.digest:
            return ""
        old: Mapping[str, str] = {}
        with contextlib.suppress(DataError):
            old = getattr(receipts.find(self.published.folder(self.data_dir)), "parts", {})
        names = {
            "changed": [name for name in new if old.get(name, new[name]) != new[name]],
            "added": sorted(new.keys() - old.keys()),
            "removed": sorted(old.keys() - new.keys()),
        }
        listed = [f"{abridged(each, 3)} {verb}" for verb, each in names.items() if each]
        return "; ".join(listed) if old and new else "content changed"


@dataclasses.dataclass(frozen=True)
class Divide:
    """Lists the runs inside a file or store. Returns a line of JSON for each, or an error."""

    reader: Reader
    found: Found

    def __call__(self) -> list[str] | str:
        whole = self.found.unpack()
        try:
            with blaming_the_run():
                # JSON is small, and gives a reader the same values now as from the stamps.
                pieces = [
                    json.dumps(
                        [r.part, None if r.files is whole.files else [*r.files], r.split, r.detail]
                    )
                    for r in self.reader.divide(whole)
                ]
        except DataError as error:
            return _change(self.reader, whole) or str(error)
        return _change(self.reader, whole) or pieces


def recipe(reader: Reader) -> str:
    """Returns a digest of how a reader reads: its kind, its version and its options."""
    return digests.of_json([reader.kind, reader.version, options.chosen(reader)])


def identify(reader: Reader, name: str, digest: str, file_format: str) -> RunId:
    # Interned, so that the runs of a batch share these two when they reach the driver.
    builder, how = map(sys.intern, (registry.builder_name(type(reader)), recipe(reader)))
    return RunId(builder, name, digest, how, file_format)


def fingerprint(reader: Reader, run: Run) -> dict[str, str]:
    """Returns the digests of a run's parts, or raises DataError."""
    with blaming_the_run():
        parts = dict(reader.fingerprint(run))
    if change := _change(reader, run):
        raise DataError(change)
    return parts


def convert(
    reader: Reader,
    run: Run,
    identity: RunId,
    parts: Mapping[str, str],
    data_dir: str,
    group: Group | None = None,
) -> Callable[[], Receipt]:
    """Converts a fingerprinted run, or raises DataError. The result is that of `cache.begin`."""
    from runsets.store import cache

    with blaming_the_run():
        contents = reader.read(run)
        form, records = cache.serialize(identity, contents.examples, contents.features)

    def checked() -> Iterator[bytes]:
        yield from blamed(records)
        if change := _change(reader, run):
            raise DataError(change)

    return cache.begin(
        data_dir, identity, form, checked(), parts=parts, warnings=contents.warnings, group=group
    )


def blamed(records: Iterable[bytes]) -> Iterator[bytes]:
    """Yields the records, blaming the run for errors in making them but not in writing them."""
    with blaming_the_run():
        yield from records


@contextlib.contextmanager
def blaming_the_run() -> Iterator[None]:
    """Turns whatever goes wrong in reading a run into DataError, so that other runs go on."""
    try:
        yield
    except (DataError, StorageError, NewerFormatError):
        raise
    except RunsetsError as error:
        raise DataError(str(error)) from error
    except MemoryError as error:
        raise DataError("ran out of memory. Use fewer --workers or smaller examples") from error
    except OSError as error:
        raise DataError(f"cannot be read: {error}") from error
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(place.filename)}, line {place.lineno}"
        raise DataError(f"{type(error).__name__}: {error} (in {where})") from error


def _change(reader: Reader, run: Run) -> str | None:
    """Returns a message if the run's files are no longer those that discovery listed."""
    system = files.system(run.folder)
    try:
        if run.path == run.folder and not run.part:
            again = [r for r in reader.find(Folder(run.folder)) if r.path == run.path]
            now = again[0].files if again else {}
        else:
            paths = [f"{run.folder}/{name}" for name in run.files]
            now = dict(zip(run.files, files.each(run.folder, system.stat, paths), strict=True))
    except FileNotFoundError:
        return _CHANGED.format("files were removed")
    except (OSError, DataError) as error:
        return f"cannot be read: {error}"
    # The third part of a stamp also changes when a file is merely linked to.
    before, after = ({(name, *s[:2]) for name, s in each.items()} for each in (run.files, now))
    names = sorted({entry[0] for entry in before ^ after})
    return _CHANGED.format(abridged(names, 3)) if names else None
