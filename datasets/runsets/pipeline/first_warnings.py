"""Showing a run's warnings while a long build goes on, and is still cheap to stop."""

import time

from runsets import quoting
from runsets.fs.waiting import LOGGER
from runsets.pipeline.outcomes import Outcome

# A build that is shorter than this reports its warnings soon enough at its end.
QUIET_SECONDS = 15


class FirstWarnings:
    """Logs the warnings of the first run that has any. A mistyped option shows in every run."""

    def __init__(self) -> None:
        self._due = time.monotonic() + QUIET_SECONDS
        self._lines: list[str] = []
        self._has_logged = False

    def note(self, outcome: Outcome) -> None:
        """Takes a finished run, when others are yet to finish."""
        if self._has_logged:
            return
        if not self._lines and outcome.entry:
            self._lines = [f"Run {outcome.name}: {text}" for text in outcome.entry.warnings]
        if self._lines and time.monotonic() >= self._due:
            self._has_logged = True
            for line in self._lines:
                LOGGER.warning("%s", quoting.printable(line))
