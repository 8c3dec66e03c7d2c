"""A local folder served as a bucket that can only be read, which counts what is downloaded."""

import pathlib

from runsets import digests
from runsets.fs.bucket.services import Object, Page

URL = "gs://contract"


class FolderBucket:
    """The reading half of `Service`."""

    advice = ""
    transient = ()

    def __init__(self, folder: pathlib.Path) -> None:
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        self._contents = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        self.size = sum(map(len, self._contents.values()))
        self.downloaded = 0

    async def page(
        self, bucket: str, prefix: str, flat: bool, most: int, token: str | None
    ) -> Page:
        objects, prefixes = [], set()
        for key in sorted(self._contents):
            if key.startswith(prefix):
                name, slash, _ = key.removeprefix(prefix).partition("/")
                if slash and not flat:
                    prefixes.add(f"{prefix}{name}/")
                else:
                    objects.append(await self.head(bucket, key))
        return Page(objects, sorted(prefixes), None)

    async def head(self, bucket: str, key: str) -> Object:
        data = self._content(key)
        return Object(key, len(data), digests.of_bytes(data), 0)

    async def get(self, bucket: str, key: str, span: tuple[int, int] | None, _: int) -> bytes:
        data = self._content(key)
        if span:
            data = data[span[0] : span[0] + span[1]]
        self.downloaded += len(data)
        return data

    def _content(self, key: str) -> bytes:
        if key not in self._contents:
            raise FileNotFoundError(key)
        return self._contents[key]
