"""Answering SIGTERM, which Slurm and Kubernetes send, as Ctrl-C is answered."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Lets the block clean up after SIGTERM, and then exits with the status that a shell gives it.

    A program that handles or ignores the signal itself is left alone.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    owner = os.getpid()
    received = False

    def interrupt(*_: object) -> None:
        nonlocal received
        if os.getpid() != owner:  # A forked child has nothing of ours to clean up.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        elif not received:  # `timeout` sends it twice.
            received = True
            raise KeyboardInterrupt  # SystemExit would be blamed on the run being read.

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is interrupt:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            raise SystemExit(128 + signal.SIGTERM)
