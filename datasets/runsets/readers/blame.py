"""Blaming a run for whatever goes wrong in reading it, so that the other runs go on."""

import contextlib
import os
import traceback
from collections.abc import Iterable, Iterator

from runsets.errors import (
    DataError,
    NewerFormatError,
    RunsetsError,
    StorageError,
    UndeclaredInputError,
)


@contextlib.contextmanager
def blaming_the_run() -> Iterator[None]:
    """Turns any error into DataError, but for those that no run is the cause of."""
    try:
        yield
    except (DataError, StorageError, NewerFormatError, UndeclaredInputError):
        raise
    except RunsetsError as error:
        raise DataError(str(error)) from error
    except MemoryError as error:
        raise DataError("ran out of memory. Use fewer --workers or smaller examples") from error
    except OSError as error:
        raise DataError(f"cannot be read: {error}") from error
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(place.filename)}, line {place.lineno}"
        raise DataError(f"{type(error).__name__}: {error} (in {where})") from error


def blamed(records: Iterable[bytes]) -> Iterator[bytes]:
    """Yields the records, blaming the run for errors in making them but not in writing them."""
    with blaming_the_run():
        yield from records
