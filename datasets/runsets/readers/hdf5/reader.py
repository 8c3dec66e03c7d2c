"""The `hdf5` kind. It finds runs by file names, and hands each to the module for its layout."""

import fnmatch
import importlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Protocol, cast

from runsets.readers.hdf5.settings import SPLIT_NAMES, Settings, matches
from runsets.readers.reader import Contents
from runsets.readers.runs import Folder, Run

if TYPE_CHECKING:
    from runsets.display import Display

VCR_FILE = re.compile(r"(?P<name>.+)_(?P<mode>answer|rationale)_(?P<split>\w+)\.(h5|hdf5)")
VCR_IMAGES = "vcr1images"


class _Layout(Protocol):
    def divide(self, run: Run, settings: Settings) -> Iterable[Run]: ...

    def fingerprint(self, run: Run, settings: Settings) -> Mapping[str, str]: ...

    def read(self, run: Run, settings: Settings) -> Contents: ...


class Hdf5Reader(Settings):
    """Reads robomimic, robosuite, ALOHA and VCR, and other HDF5 files where options say how."""

    kind = "hdf5"

    @classmethod
    def make_display(cls) -> "Display":
        from runsets.readers.hdf5.vcr_display import VcrDisplay

        return VcrDisplay()

    def find(self, folder: Folder) -> Iterator[Run]:
        visible = [name for name in folder.files if not name.startswith(".")]
        names = [name for name in visible if matches(name.lower(), map(str.lower, self.files))]
        if self.jsonl:
            joined = list(_joins(folder, fnmatch.filter(visible, self.jsonl), names))
        else:
            joined = [] if self.examples or self.rows else list(self._vcr(folder, names))
        yield from joined
        for name in names:
            if any(name in run.files for run in joined):
                continue
            if self.jsonl:
                folder.warn(f"{folder.path}/{name} is left out: no {self.jsonl} belongs to it.")
            else:
                split = _split(_stem(name)) or _split(folder.name)
                yield folder.run(name, split=split)

    def divide(self, run: Run) -> Iterable[Run]:
        return _layout(run).divide(run, self)

    def fingerprint(self, run: Run) -> Mapping[str, str]:
        # A whole file is hashed as bytes, which spares decompressing it.
        return _layout(run).fingerprint(run, self) if run.part else super().fingerprint(run)

    def read(self, run: Run) -> Contents:
        return _layout(run).read(run, self)

    def _vcr(self, folder: Folder, names: list[str]) -> Iterator[Run]:
        found = [match for name in names if (match := VCR_FILE.fullmatch(name))]
        if not found:
            return
        images = folder.claim(VCR_IMAGES) if VCR_IMAGES in folder.folders else []
        # A split that lacks its lines or its features is a run too, so that it is reported.
        usual = {split for split in SPLIT_NAMES if f"{split}.jsonl" in folder.files}
        for split in sorted(usual | {match["split"] for match in found}):
            arrays = [match[0] for match in found if match["split"] == split]
            lines = [f"{split}.jsonl"] if f"{split}.jsonl" in folder.files else []
            detail = {"layout": "vcr", "lines": f"{split}.jsonl", "arrays": arrays}
            made_of = [*lines, *arrays, *images]
            yield folder.run(made_of[0], files=made_of, split=split, detail=detail)


def _joins(folder: Folder, tables: list[str], names: list[str]) -> Iterator[Run]:
    for table in tables:
        stem = _stem(table)
        arrays = [n for n in names if len(tables) == 1 or f"_{_stem(n)}".endswith(f"_{stem}")]
        detail = {"layout": "joined", "lines": table, "arrays": arrays}
        yield folder.run(table, files=[table, *arrays], split=_split(stem), detail=detail)


def _layout(run: Run) -> _Layout:
    # Imported here, so that looking for runs loads neither h5py nor NumPy.
    name = (run.detail or {}).get("layout", "episodes")
    return cast(_Layout, importlib.import_module(f"runsets.readers.hdf5.{name}"))


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _split(name: str) -> str | None:
    return name if name in SPLIT_NAMES else None
