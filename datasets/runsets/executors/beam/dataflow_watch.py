"""Following a submitted Dataflow job: relaying its warnings, and outlasting a failed poll."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from typing import Any

from runsets.fs import waiting

_PAUSE_SECONDS = 20.0
# Beam logs the service's messages here, and passes them on in no other way.
_BEAM_LOGGER = logging.getLogger("apache_beam.runners.dataflow.dataflow_runner")


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        waiting.LOGGER.warning("Dataflow: %s", record.getMessage())


@contextlib.contextmanager
def relaying_messages() -> Iterator[None]:
    """Shows the service's warnings and errors, such as an exceeded quota, unless logging does."""
    relay = _Relay(logging.WARNING)
    if all(isinstance(each, logging.NullHandler) for each in logging.root.handlers):
        _BEAM_LOGGER.addHandler(relay)
    try:
        yield
    finally:
        _BEAM_LOGGER.removeHandler(relay)


def wait(result: Any, unwanted: threading.Event) -> None:
    """Waits for the job's end, or raises its failure.

    While the job's state cannot be had, it asks again until `unwanted` is set.
    """
    from apache_beam.runners.dataflow.dataflow_runner import DataflowRuntimeException

    while True:
        try:
            result.wait_until_finish()
            return
        except DataflowRuntimeException:
            raise
        except Exception:  # Beam's poll gives up at a 429, which shows as an AssertionError.
            waiting.announce("Dataflow, which did not give the job's state. The job goes on")
            if unwanted.wait(_PAUSE_SECONDS):
                return
