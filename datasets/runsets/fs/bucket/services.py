"""What runsets asks of a storage service. `gcs`, `s3` and `azure` each implement it.

They use fsspec's clients but not those clients' listings and reads, which cache, hold a whole
listing in memory, or ask for an object's size first. No other module uses their private names,
and pyproject.toml allows only the releases in which those were tested.
"""

from typing import NamedTuple, Protocol

PAGE = 1000
PART_BYTES = 2**24


class Object(NamedTuple):
    """A stored object.

    Attributes:
      modified: In seconds since 1970, by the service's clock.
      generation: The number by which GCS serves this very version; elsewhere 0.
    """

    key: str
    size: int
    checksum: str
    modified: float
    generation: int = 0


class Page(NamedTuple):
    """Part of a listing. `token` asks for the next part, and is None after the last."""

    objects: list[Object]
    prefixes: list[str]
    token: str | None


class Service(Protocol):
    """One attempt at each request. With `create`, a write fails if the object exists.

    Attributes:
      transient: The errors without an HTTP status that another attempt may not meet.
      advice: What to add to the message of a refusal.
    """

    advice: str
    transient: tuple[type[BaseException], ...]

    async def page(
        self, bucket: str, prefix: str, flat: bool, most: int, token: str | None
    ) -> Page: ...

    async def head(self, bucket: str, key: str) -> Object: ...

    async def get(
        self, bucket: str, key: str, span: tuple[int, int] | None, generation: int
    ) -> bytes: ...

    async def put(self, bucket: str, key: str, data: bytes, create: bool) -> None: ...

    async def upload(self, bucket: str, key: str, local: str, create: bool) -> None: ...

    async def copy(self, bucket: str, key: str, from_bucket: str, from_key: str) -> None: ...

    async def delete(self, bucket: str, key: str) -> None: ...


def range_header(span: tuple[int, int] | None) -> dict[str, str]:
    """Returns the HTTP header that asks for an (offset, length), if one is given."""
    if span is None:
        return {}
    offset, length = span
    return {"Range": f"bytes={offset}-{offset + length - 1}"}


def write_mode(create: bool) -> str:
    return "create" if create else "overwrite"
