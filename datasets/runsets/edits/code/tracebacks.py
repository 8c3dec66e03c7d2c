"""An exception in a user's code, with the part of its traceback that is theirs."""

import contextlib
import os
import traceback
from collections.abc import Iterator

from runsets.edits.code import places
from runsets.errors import RunsetsError, UserCodeError

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


def trace_of(error: BaseException) -> str:
    """Returns an exception's traceback as Python prints it, without runsets' own frames."""
    described = traceback.TracebackException.from_exception(error)
    theirs = [frame for frame in described.stack if not frame.filename.startswith(_PACKAGE)]
    while theirs and theirs[0].filename == contextlib.__file__:
        del theirs[0]
    described.stack = traceback.StackSummary.from_list(theirs)
    return "".join(described.format()).rstrip()


@contextlib.contextmanager
def running_user_code() -> Iterator[None]:
    """Turns an exception that is not one of ours into a UserCodeError."""
    try:
        yield
    except (RunsetsError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        frame = _blamed_frame(error)
        where = f"{os.path.basename(frame.filename)}, line {frame.lineno}"
        raise UserCodeError(
            f"{type(error).__name__}: {error} (in {where})", trace=trace_of(error), place=where
        ) from error


def _blamed_frame(error: BaseException) -> traceback.FrameSummary:
    """Returns the innermost frame in the user's own files, or else the innermost of all."""
    frames = traceback.extract_tb(error.__traceback__)
    # A library's compiled or generated code has names such as h5py/h5f.pyx and <string>.
    in_files = [frame for frame in frames if frame.filename.endswith(".py")]
    own = [frame for frame in in_files if places.is_own(frame.filename)]
    return (own or frames)[-1]
