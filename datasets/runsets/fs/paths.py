"""Paths and URLs as text. Nothing here touches a file."""

import os
import re
from typing import TypeAlias

from runsets.errors import UsageError

PathLike: TypeAlias = str | os.PathLike[str]

_SCHEMES = {"gs": "gs", "gcs": "gs", "s3": "s3", "az": "az"}


def normalize(path: PathLike) -> str:
    """Returns an absolute path or a URL, with forward slashes and none at the end."""
    text = os.fspath(path).removeprefix("file://")
    if is_url(text):
        return _checked_url(text)
    for scheme in _SCHEMES:
        if text.startswith(f"{scheme}:/"):
            raise UsageError(
                f"Found a path that starts with {scheme}:/, expected {scheme}://. "
                "Give a bucket's URL as a string: pathlib drops one of its slashes."
            )
    return os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")


def is_url(path: str) -> bool:
    return "://" in path


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _checked_url(url: str) -> str:
    """Refuses a URL that could carry a secret into manifests. No message repeats it."""
    given, _, rest = url.partition("://")
    scheme = _SCHEMES.get(given.lower())
    if scheme is None:
        raise UsageError(
            f"Found a URL that starts with {given}://, expected gs://, s3:// or az://."
        )
    starts_with_bucket = re.match(r"[\w.$-]+(/|\Z)", rest)
    has_query = re.search(r"\?[\w-]+=", rest)
    if has_query or not starts_with_bucket:
        raise UsageError(
            f"Expected a URL of the form {scheme}://BUCKET/PATH, without credentials, account or "
            "query. Give those in the environment, as docs/buckets.md describes."
        )
    return f"{scheme}://{rest.rstrip('/')}"
