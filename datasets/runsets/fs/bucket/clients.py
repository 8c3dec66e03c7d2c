"""Each process's connection to a storage service."""

import dataclasses
import os
import threading
from collections.abc import Callable

from runsets import libraries
from runsets.errors import StorageError
from runsets.fs.bucket import azure, gcs, refusals, s3
from runsets.fs.bucket.services import Service

PUBLIC_BUCKETS = "RUNSETS_PUBLIC_BUCKETS"

_SERVICES: dict[str, tuple[Callable[[bool], Service], str]] = {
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


@dataclasses.dataclass
class Client:
    """A service, and what this process has seen of it.

    Attributes:
      has_answered: Whether it was ever reached. If not, its address is more likely wrong than down.
      is_awaited: Whether the user has been told of the present outage.
    """

    service: Service
    has_answered: bool = False
    is_awaited: bool = False


# By process. A forked child keeps its parent's too: to collect them would close shared sockets.
_clients: dict[tuple[object, ...], Client] = {}
_locks: dict[int, threading.Lock] = {}


def of(scheme: str, bucket: str) -> Client:
    """Returns the client for a bucket. That for a public one sends no credentials."""
    public = os.environ.get(PUBLIC_BUCKETS, "").replace(",", " ").split()
    is_public = f"{scheme}://{bucket}" in (url.rstrip("/") for url in public)
    process = os.getpid()
    key = (process, scheme, is_public, *map(os.environ.get, _VARIABLES))
    with _locks.setdefault(process, threading.Lock()):
        if key not in _clients:
            make, requirement = _SERVICES[scheme]
            try:
                libraries.require(requirement, f"{scheme}://")
                _clients[key] = Client(make(is_public))
            except libraries.MissingLibraryError as error:
                raise StorageError(str(error)) from error
            except ImportError as error:
                raise StorageError(
                    f"{scheme}:// needs {error.name}. Install it with: pip install {requirement}"
                ) from error
            except Exception as error:
                raise refusals.refused(f"connect to {scheme}://{bucket}", error) from None
        return _clients[key]
