"""What a job is: a piece of work that can be pickled, and run in any process."""

import dataclasses
from typing import Protocol, TypeVar

from runsets.errors import DataError, UnfinishedError, UserCodeError

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True, slots=True)
class Failure:
    """The result of a job that could not be done, or whose process died. The other jobs go on.

    Attributes:
      raised: The exception in the user's own code that caused it, if one did.
      waits: Whether the run is only unfinished, so that a later build may find it whole.
    """

    reason: str
    raised: UserCodeError | None = None
    waits: bool = False

    @classmethod
    def of(cls, error: DataError) -> "Failure":
        if isinstance(error, UnfinishedError):
            return cls(str(error), waits=True)
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, UserCodeError):
            cause = cause.__cause__
        # A copy, since the original holds on to its frames and all their values.
        return cls(str(error), cause and UserCodeError(str(cause), cause.trace, cause.place))


class Job(Protocol[_T]):
    """A job subclasses this and defines `__call__`. It may be run more than once.

    It returns a `Failure` for trouble that is its own, such as a damaged run. It raises for
    trouble that must stop the whole command, such as a full disk.
    """

    __slots__ = ()

    def __call__(self) -> _T | Failure: ...

    def counter(self, result: _T) -> str:
        """Returns the name of the Beam counter that a result adds to."""
        return "finished"
