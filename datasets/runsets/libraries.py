"""The libraries that a light install lacks, or that may be too old for one use of them."""

import functools
import importlib.util
from typing import NamedTuple

from runsets.errors import UsageError


class MissingLibraryError(UsageError, ImportError):
    """A feature needs a library that is absent or too old."""


class _Library(NamedTuple):
    """A package, and the oldest version that does what runsets needs of it safely."""

    package: str
    least: str = ""
    why: str = ""


_LIBRARIES = {
    "adlfs": _Library("adlfs"),
    "aiohttp": _Library("gcsfs"),  # That brings it, and fsspec too.
    "apache_beam": _Library("apache-beam"),
    "array_record": _Library("array-record"),
    "av": _Library("av", "18", "earlier ones lack calls that check and convert frames"),
    "fsspec": _Library("gcsfs"),
    "gcsfs": _Library("gcsfs", "2026.12", "earlier ones can wait for ever on a stalled request"),
    "OpenEXR": _Library("openexr", "3.5", "earlier ones cannot read from memory"),
    "s3fs": _Library("s3fs", "2026.9", "runsets uses private functions of it"),
    "tensorflow": _Library("tensorflow"),
    "tensorflow_datasets": _Library("tensorflow-datasets"),
}


@functools.cache
def require(module: str, use: str) -> None:
    """Raises unless a module can serve a use, such as "A Beam runner". It imports nothing."""
    package, least, why = _LIBRARIES[module]
    if not importlib.util.find_spec(module):
        raise MissingLibraryError(f"{use} needs {package}. Install it with: pip install {package}")
    if least:
        require_version(package, least, use=use, why=why)


def require_version(package: str, least: str, *, use: str, why: str) -> None:
    """Raises if an installed package is too old for one use. `why` continues "since ..."."""
    from importlib import metadata

    from packaging.version import Version

    found = metadata.version(package)
    if Version(found) < Version(least):
        raise MissingLibraryError(
            f"{use} needs {package} {least} or later, since {why}; found {found}. Use an "
            f"environment of its own for this, or upgrade with: pip install '{package}>={least}'"
        )
