"""What a client's error means, and what to tell the user about it."""

import re
from http import HTTPStatus

from runsets.errors import OutageError, StorageError
from runsets.fs.bucket.services import Service

# 409 is a clash of two conditional writes; 412, in a read, an object replaced between its parts.
_TRANSIENT_STATUSES = (408, 409, 412, 429, 500, 502, 503, 504)
_EXPIRED = re.compile(
    r"Invalid Credentials|Reauthentication|invalid_grant|token has expired|ExpiredToken", re.I
)


def status_of(error: BaseException) -> int | None:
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


def may_pass(error: Exception, service: Service) -> bool:
    """Returns whether another attempt may succeed."""
    if status_of(error) in _TRANSIENT_STATUSES:
        return True
    # GCS now and then refuses a token that is about to be renewed.
    renewable = getattr(error, "retryable", False) or "Invalid Credentials" in str(error)
    return renewable or isinstance(error, (*service.transient, ConnectionError, TimeoutError))


def is_expired_login(error: Exception) -> bool:
    return bool(_EXPIRED.search(str(error)))


def refused(action: str, error: Exception, advice: str = "") -> StorageError:
    """Returns the error for a request that no further attempt would help."""
    remedy = f"Check the credentials and their permissions. {advice}".strip()
    if is_expired_login(error):
        remedy = (
            "The login has expired. Log in again (for GCS: gcloud auth application-default login) "
            "and run the command again; finished work is kept."
        )
    elif "requester pays" in str(error).lower():
        remedy = "Name the project that pays for the requests: FSSPEC_GS_REQUESTER_PAYS=PROJECT."
    return StorageError(f"Cannot {action} ({reason(error)}). {remedy}")


def given_up(action: str, error: Exception, attempts: int) -> StorageError:
    """Returns the error for a request whose attempts are used up."""
    if is_expired_login(error):
        return refused(action, error)
    remedy = "Check the connection"
    if status_of(error) in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        remedy = "The service is busy. Wait, or use fewer --workers,"
    return OutageError(
        f"Cannot {action} after {attempts} attempts ({reason(error)}). {remedy} and "
        "run the command again; finished work is kept."
    )


def reason(error: Exception) -> str:
    """Returns the start of a client's error, without the queries and logins of URLs in it."""
    first_lines = str(error).split("\n")[:2]
    text = " ".join(first_lines).strip().rstrip(".")
    text = re.sub(r"\?[\w-]+=[^\s'\")]*|(?<=://)[^/\s]*@", "", text)[:300]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
