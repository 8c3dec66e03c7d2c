"""Flags: the reasons to look at a run, in words."""

import dataclasses

from runsets.store.manifest import RunEntry

OUTLIER = "outlier"
UNREADABLE = "unreadable"
SOURCE_FAILS = "source fails"
FROZEN_CAMERA = "frozen camera"
NO_MOTION = "no motion"
SPIKE = "spike"


@dataclasses.dataclass(frozen=True)
class Flag:
    """A reason to look at a run.

    Attributes:
      run: The run's name.
      kind: `black frames`, `NaN`, `infinity`, `no objects`, `outlier`, `frozen camera`,
        `no motion`, `spike`, `unreadable`, `source fails`, or that of a `runsets.display.Finding`.
      field: The field in which it was seen, if any.
      message: What was seen, for people.
      example: The example of the run in which it first shows, as far as that is known.
      frame: Likewise, the frame of that example.
    """

    run: str
    kind: str
    field: str
    message: str
    example: int = 0
    frame: int | None = None


def unreadable(run: str, reason: str) -> Flag:
    return Flag(run, UNREADABLE, field="", message=f"Cannot be read: {reason}")


def source_fails(run: str, reason: str) -> Flag:
    message = f"Its source failed in the last build, so this is an earlier conversion. {reason}"
    return Flag(run, SOURCE_FAILS, field="", message=message)


def in_example(run: RunEntry, example: int) -> str:
    """Returns the words that name an example after a field, if its run has several."""
    return f", example {example}" if run.examples > 1 else ""
