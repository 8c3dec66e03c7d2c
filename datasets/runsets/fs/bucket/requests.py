"""Requests to a bucket by URL, retried with back-off and with their errors made uniform.

A missing object is FileNotFoundError, a refused create-only write is FileExistsError, and all
else that goes wrong is StorageError.
"""

import enum
import errno
import os
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from http import HTTPStatus
from typing import TypeVar

from fsspec import asyn

from runsets.errors import StorageError
from runsets.fs import waiting
from runsets.fs.bucket import clients, refusals, services
from runsets.fs.bucket.services import Object, Page, Service

_T = TypeVar("_T")

# The longest wait before each further attempt, in seconds. Half of each is certain, which makes
# over ten minutes: a bucket takes several to scale up to a new job's rate of requests.
WAITS: tuple[float, ...] = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 12.8, *[30.0] * 40)
# After these the user is told, and a service that was never reached is given up.
_QUIET_WAITS = 9

_jitter = random.SystemRandom().uniform  # The shared generator's sequence is the user's.


class _Action(enum.Enum):
    """What a request is for. The value is its verb in messages."""

    LIST = "list"
    READ = "read"
    WRITE = "write"
    DELETE = "delete"


class _PastTheEndError(Exception):
    """A range starts at or beyond the end of its object."""


def split(url: str) -> tuple[str, str]:
    """Returns a URL's bucket and key."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def key_of(url: str) -> str:
    return split(url)[1]


def scheme_of(url: str) -> str:
    return url.partition("://")[0]


def pages(prefix: str, *, flat: bool, most: int = services.PAGE) -> Iterator[Page]:
    """Yields what starts with a URL: at any depth if `flat`, else up to the next slash."""
    token = None

    def request(service: Service, bucket: str, key: str) -> Awaitable[Page]:
        return service.page(bucket, key, flat, most, token)

    while True:
        page = _request(_Action.LIST, prefix, request)
        yield page
        token = page.token
        if not token:
            return


def head(url: str) -> Object:
    return _request(_Action.READ, url, lambda service, bucket, key: service.head(bucket, key))


def get(url: str, span: tuple[int, int] | None = None, *, generation: int = 0) -> bytes:
    """Returns an object, or as much of an (offset, length) as it holds."""

    def request(service: Service, bucket: str, key: str) -> Awaitable[bytes]:
        return service.get(bucket, key, span, generation)

    try:
        data = _request(_Action.READ, url, request)
    except _PastTheEndError:
        return b""
    if span and len(data) > span[1]:
        raise StorageError(
            f"Cannot read part of {url}: found {len(data)} bytes, expected {span[1]}. "
            "Store it without a Content-Encoding."
        )
    return data


def put(url: str, data: bytes, *, create: bool = False) -> None:
    _write(url, lambda service, bucket, key: service.put(bucket, key, data, create))


def upload(url: str, local: str, *, create: bool = False) -> None:
    _write(url, lambda service, bucket, key: service.upload(bucket, key, local, create))


def copy(url: str, source: str) -> None:
    """Copies an object on the server. Both URLs are of one service."""
    try:
        _request(
            _Action.WRITE,
            url,
            lambda service, bucket, key: service.copy(bucket, key, *split(source)),
        )
    except FileNotFoundError:
        head(source)  # Raises if it is the source that is missing.
        raise _no_bucket(url) from None


def delete(url: str) -> None:
    try:
        _request(_Action.DELETE, url, lambda service, bucket, key: service.delete(bucket, key))
    except FileNotFoundError:
        return


def missing(url: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)


def _write(url: str, request: Callable[[Service, str, str], Awaitable[None]]) -> None:
    try:
        _request(_Action.WRITE, url, request)
    except FileNotFoundError:
        raise _no_bucket(url) from None


def _no_bucket(url: str) -> StorageError:
    return StorageError(
        f"Cannot write {url}: the bucket {split(url)[0]} does not exist. Create it first."
    )


def _request(
    action: _Action, url: str, request: Callable[[Service, str, str], Awaitable[_T]]
) -> _T:
    bucket, key = split(url)
    client = clients.of(scheme_of(url), bucket)
    service = client.service
    attempts = 0
    while True:
        attempts += 1
        try:
            result: _T = asyn.sync(asyn.get_loop(), request, service, bucket, key)
            client.has_answered, client.is_awaited = True, False
            return result
        except Exception as error:
            # No error is chained: a client's own may quote a signed URL.
            status = refusals.status_of(error)
            client.has_answered |= status is not None
            if status == HTTPStatus.NOT_FOUND:
                raise missing(url) from None
            if status == HTTPStatus.PRECONDITION_FAILED and action is _Action.WRITE:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), url) from None
            if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise _PastTheEndError from None
            if not refusals.may_pass(error, service):
                raise refusals.refused(f"{action.value} {url}", error, service.advice) from None
            is_outage = client.has_answered and not refusals.is_expired_login(error)
            if attempts > len(WAITS if is_outage else WAITS[:_QUIET_WAITS]):
                raise refusals.given_up(f"{action.value} {url}", error, attempts) from None
            if attempts > _QUIET_WAITS and not client.is_awaited:
                client.is_awaited = True
                waiting.announce(f"{scheme_of(url)}://{bucket} ({refusals.reason(error)})")
        time.sleep(WAITS[attempts - 1] * _jitter(0.5, 1))
