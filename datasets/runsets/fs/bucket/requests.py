"""Requests to a bucket by URL, retried with back-off and with their errors made uniform.

A missing object is FileNotFoundError, a refused create-only write is FileExistsError, and all
else that goes wrong is StorageError.
"""

import enum
import errno
import os
import random
import re
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from http import HTTPStatus
from typing import TypeVar

from fsspec import asyn

from runsets.errors import StorageError
from runsets.fs.bucket import azure, gcs, s3, services
from runsets.fs.bucket.services import Object, Page, Service

_T = TypeVar("_T")

# The longest wait before each further attempt, in seconds.
WAITS: tuple[float, ...] = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 12.8)

# 409 is a clash of two conditional writes; 412, in a read, an object replaced between its parts.
_TRANSIENT_STATUSES = (408, 409, 412, 429, 500, 502, 503, 504)
_jitter = random.SystemRandom().uniform  # The shared generator's sequence is the user's.

_SERVICES: dict[str, tuple[Callable[[], Service], str]] = {
    "gs": (gcs.Gcs, "gcsfs"),
    "s3": (s3.S3, "s3fs"),
    "az": (azure.Azure, "adlfs"),
}
# A client is made anew when one of these changes.
_VARIABLES = (
    "STORAGE_EMULATOR_HOST",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AWS_ENDPOINT_URL",
    "AWS_PROFILE",
    "AWS_ACCESS_KEY_ID",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_ACCOUNT_NAME",
)
# By process. A forked child keeps its parent's too: to collect them would close shared sockets.
_clients: dict[tuple[object, ...], Service] = {}
_locks: dict[int, threading.Lock] = {}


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


def get(url: str, span: tuple[int, int] | None = None) -> bytes:
    """Returns an object, or as much of an (offset, length) as it holds."""
    try:
        data = _request(
            _Action.READ, url, lambda service, bucket, key: service.get(bucket, key, span)
        )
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
    service = _client(url)
    bucket, key = split(url)
    attempts = 0
    while True:
        attempts += 1
        try:
            result: _T = asyn.sync(asyn.get_loop(), request, service, bucket, key)
            return result
        except Exception as error:
            # No error is chained: a client's own may quote a signed URL.
            status = _status(error)
            if status == HTTPStatus.NOT_FOUND:
                raise missing(url) from None
            if status == HTTPStatus.PRECONDITION_FAILED and action is _Action.WRITE:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), url) from None
            if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise _PastTheEndError from None
            if status not in _TRANSIENT_STATUSES and not _is_transient(error, service):
                raise _refused(f"{action.value} {url}", error) from None
            if attempts > len(WAITS):
                raise _given_up(f"{action.value} {url}", error, attempts) from None
        time.sleep(WAITS[attempts - 1] * _jitter(0.5, 1))


def _is_transient(error: Exception, service: Service) -> bool:
    # GCS now and then refuses a token that is about to be renewed.
    renewable = getattr(error, "retryable", False) or "Invalid Credentials" in str(error)
    return renewable or isinstance(error, (*service.transient, ConnectionError, TimeoutError))


def _status(error: BaseException) -> int | None:
    """Returns the HTTP status behind a client's error; 412 for any refused create-only write."""
    response = getattr(error.__cause__, "response", None)
    if isinstance(response, dict):  # s3fs wraps botocore's.
        # An upload in parts is gone if it was completed and only the answer was lost.
        if response["Error"].get("Code") in ("RequestTimeout", "NoSuchUpload"):
            return HTTPStatus.REQUEST_TIMEOUT
        reported: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return reported
    if isinstance(error, FileNotFoundError) and not error.errno:  # Not a local file of credentials.
        return HTTPStatus.NOT_FOUND
    blob_exists = getattr(error, "error_code", "") == "BlobAlreadyExists"
    if blob_exists or isinstance(error, FileExistsError):
        return HTTPStatus.PRECONDITION_FAILED
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None


def _refused(action: str, error: Exception) -> StorageError:
    return StorageError(
        f"Cannot {action} ({_reason(error)}). Check the credentials and their permissions."
    )


def _given_up(action: str, error: Exception, attempts: int) -> StorageError:
    return StorageError(
        f"Cannot {action} after {attempts} attempts ({_reason(error)}). Check the connection and "
        "run the command again; finished work is kept."
    )


def _reason(error: Exception) -> str:
    """Returns the start of a client's error, without the queries and logins of URLs in it."""
    first_lines = str(error).split("\n")[:2]
    text = " ".join(first_lines).strip().rstrip(".")
    text = re.sub(r"\?[\w-]+=[^\s'\")]*|(?<=://)[^/\s]*@", "", text)[:300]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _client(url: str) -> Service:
    scheme = scheme_of(url)
    process = os.getpid()
    key = (process, scheme, *map(os.environ.get, _VARIABLES))
    with _locks.setdefault(process, threading.Lock()):
        if key not in _clients:
            make, requirement = _SERVICES[scheme]
            try:
                _clients[key] = make()
            except ImportError as error:
                raise StorageError(
                    f"{scheme}:// needs {error.name}. Install it with: pip install {requirement}"
                ) from error
            except Exception as error:
                raise _refused(f"connect to {url}", error) from None
        return _clients[key]
