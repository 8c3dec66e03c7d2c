"""The `hdf5` kind. It finds runs by file names, and hands each to the module for its layout."""

import fnmatch
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from runsets.readers.episodes.path_patterns import matches
from runsets.readers.hdf5 import uniting
from runsets.readers.hdf5.layout import Layout
from runsets.readers.hdf5.options import SPLIT_NAMES, Hdf5Options
from runsets.readers.hdf5.vcr.file_names import IMAGE_FOLDER, TOKEN_FILE
from runsets.readers.reader import Contents
from runsets.readers.runs import Folder, Run
from runsets.schema import Field

if TYPE_CHECKING:
    from runsets.display import Display


class _LayoutModule(Protocol):
    def fingerprint(self, run: Run, options: Hdf5Options) -> Mapping[str, str]: ...

    def read(self, run: Run, options: Hdf5Options) -> Contents: ...


class Hdf5Reader(Hdf5Options):
    """Reads the layouts that docs/hdf5.md lists, and other HDF5 files where options say how."""

    kind = "hdf5"
    _untimed = ("attributes", "file_attributes")
    _fingerprint_version = 2

    @classmethod
    def make_display(cls) -> "Display":
        from runsets.readers.hdf5.vcr.display import VcrDisplay

        return VcrDisplay()

    def option_to_unite(
        self, found: Field | None, expected: Field | None
    ) -> tuple[str, str] | None:
        return uniting.option(found, expected, steps=self.steps)

    def time_axes(self, fields: Mapping[str, Field]) -> dict[str, int] | None:
        if self.rows or self.jsonl or self.make_display().recognises(fields):
            return {}  # An example is a row, a line or one of VCR's questions.
        return super().time_axes(fields)

    def find(self, folder: Folder) -> Iterator[Run]:
        visible = [name for name in folder.files if not name.startswith(".")]
        patterns = [pattern.lower() for pattern in self.files]
        names = [name for name in visible if matches(name.lower(), patterns)]
        joins: list[Run] = []
        if self.jsonl:
            joins.extend(_jsonl_runs(folder, fnmatch.filter(visible, self.jsonl), names))
        elif not self.examples and not self.rows:
            joins.extend(_vcr_runs(folder, names))
        yield from joins
        for name in names:
            if any(name in run.files for run in joins):
                continue
            if self.jsonl:
                folder.warn(f"{folder.path}/{name} is left out: no {self.jsonl} belongs to it.")
            else:
                split = _split(_stem(name)) or _split(folder.name)
                yield folder.run(name, files=self._files_of(name, folder), split=split)

    def _files_of(self, name: str, folder: Folder) -> list[str]:
        """ManiSkill describes its episodes in a JSON file, which has the recording's stem."""
        description = f"{_stem(name)}.json"
        if description in folder.files and not self.examples and not self.rows:
            return [name, description]
        return [name]

    def divide(self, run: Run) -> Iterable[Run]:
        # These are imported here, so that looking for runs loads neither h5py nor NumPy.
        match Layout.of(run):
            case Layout.JSONL:
                from runsets.readers.hdf5.jsonl.runs import divide
            case Layout.VCR:
                from runsets.readers.hdf5.vcr.runs import divide
            case _:
                from runsets.readers.hdf5.division import divide
        return divide(run, self)

    def members(self, run: Run) -> Mapping[str, Run]:
        if not run.detail or run.detail.get("layout") != Layout.BUNDLE.value:
            return {}
        shared = {key: each for key, each in run.detail.items() if key not in ("layout", "groups")}
        members = {}
        for part, group in run.detail["groups"]:
            detail = {**shared, "group": group, "warnings": []}
            if "described" in shared:
                detail["described"] = {group: shared["described"][group]}
            members[part] = run.piece(part, detail=detail)
        return members

    def with_members(self, run: Run, parts: Sequence[str]) -> Run:
        staying = set(parts)
        groups = [[part, group] for part, group in run.detail["groups"] if part in staying]
        return run.piece(run.part, detail={**run.detail, "groups": groups})

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        if not run.part:
            from runsets.readers.hdf5 import group_runs

            # A whole file is hashed as bytes, which spares decompressing it.
            return {**super().fingerprint(run), **group_runs.picture_fingerprint(run, self)}
        return _layout_module(Layout.of(run)).fingerprint(run, self)

    def read(self, run: Run) -> Contents:
        return _layout_module(Layout.of(run)).read(run, self)

    def _split_error(self, run: Run) -> str | None:
        errors: dict[str, str] = (run.detail or {}).get("split_errors", {})
        if not errors:
            return None
        groups = [each.detail["group"] for each in self.members(run).values() or [run]]
        return next((errors[group] for group in groups if group in errors), None)


@functools.cache
def _layout_module(layout: Layout) -> _LayoutModule:
    match layout:
        case Layout.GROUP:
            from runsets.readers.hdf5 import group_runs

            return group_runs
        case Layout.BUNDLE:
            from runsets.readers.hdf5 import bundle_runs

            return bundle_runs
        case Layout.JSONL:
            from runsets.readers.hdf5.jsonl import runs as jsonl_runs

            return jsonl_runs
        case Layout.VCR:
            from runsets.readers.hdf5.vcr import runs as vcr_runs

            return vcr_runs


def _vcr_runs(folder: Folder, names: list[str]) -> Iterator[Run]:
    token_files: dict[str, list[str]] = {}
    for name in names:
        match = TOKEN_FILE.fullmatch(name)
        if match:
            token_files.setdefault(match["split"], []).append(name)
    if not token_files:
        return
    images = folder.claim(IMAGE_FOLDER) if IMAGE_FOLDER in folder.folders else []
    # A split that lacks its lines or its features is a run too, so that it is reported.
    splits_with_lines = {split for split in SPLIT_NAMES if f"{split}.jsonl" in folder.files}
    for split in sorted(splits_with_lines | token_files.keys()):
        lines = f"{split}.jsonl"
        arrays = token_files.get(split, [])
        files = arrays + images
        if lines in folder.files:
            files.insert(0, lines)
        detail = {"layout": Layout.VCR.value, "lines": lines, "arrays": arrays}
        yield folder.run(files[0], files=files, split=split, detail=detail)


def _jsonl_runs(folder: Folder, jsonl_files: list[str], names: list[str]) -> Iterator[Run]:
    for lines in jsonl_files:
        stem = _stem(lines)
        arrays = names
        if len(jsonl_files) > 1:
            arrays = [name for name in names if f"_{_stem(name)}".endswith(f"_{stem}")]
        detail = {"layout": Layout.JSONL.value, "lines": lines, "arrays": arrays}
        yield folder.run(lines, files=[lines, *arrays], split=_split(stem), detail=detail)


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _split(name: str) -> str | None:
    return name if name in SPLIT_NAMES else None
