"""Datasets that LeRobot wrote, and reading one of them with a single file replaced."""

import pathlib
import shutil

from runsets.codecs import encoding
from runsets.features import exactness
from runsets.readers.lerobot.reader import LerobotReader
from runsets.readers.runs import Folder

_WRITTEN = pathlib.Path(__file__).resolve().parents[2] / "tests/data/lerobot"
_V2, _V3 = "0.3.3", "0.4.4_earlier"
# The files of each target. Those of the video are AV1, as LeRobot writes by default.
FILES = {
    "info": [f"{_V2}/meta/info.json", f"{_V3}/meta/info.json"],
    "lines": [f"{_V2}/meta/episodes.jsonl", f"{_V2}/meta/tasks.jsonl"],
    "meta": [f"{_V3}/meta/tasks.parquet", f"{_V3}/meta/episodes/chunk-000/file-000.parquet"],
    "table": [
        f"{_V2}/data/chunk-000/episode_000000.parquet",
        f"{_V3}/data/chunk-000/file-000.parquet",
    ],
    "video": [
        f"{_V2}/videos/chunk-000/observation.images.front/episode_000000.mp4",
        f"{_V3}/videos/observation.images.front/chunk-000/file-000.mp4",
    ],
}


class Datasets:
    """Copies of the datasets, in a folder."""

    def __init__(self, folder: pathlib.Path) -> None:
        self._folder = shutil.copytree(_WRITTEN, folder / "lerobot")
        names = [name for each in FILES.values() for name in each]
        self._names = {(_WRITTEN / name).read_bytes(): name for name in names}
        # Arrow and FFmpeg reserve address space at first use, which the cap on memory would count.
        _convert(self._folder / _V3)

    def samples(self, target: str) -> list[bytes]:
        return [data for data, name in self._names.items() if name in FILES[target]]

    def check(self, data: bytes, sample: bytes) -> None:
        """Reads the first two episodes with `data` in place of `sample`.

        These files have no checksums, so a value can only be held to its declared features.
        """
        name = self._names[sample]
        path = self._folder / name
        # A new file, since the reader keeps a table while its file's stat stays the same.
        path.with_suffix(".new").write_bytes(data)
        path.with_suffix(".new").replace(path)
        try:
            _convert(self._folder / name.partition("/")[0])
        finally:
            path.write_bytes(sample)


def _convert(dataset: pathlib.Path) -> None:
    reader = LerobotReader(steps=True)
    (whole,) = reader.find(Folder(str(dataset)))
    for run in list(reader.divide(whole))[:2]:
        reader.fingerprint(run)
        contents = reader.read(run)
        encode = encoding.Encoder(exactness.exact(contents.features))
        for _, example in contents.examples:
            encode(example)
