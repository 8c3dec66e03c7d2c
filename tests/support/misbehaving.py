"""A tally reader that does what a run's name tells it to."""

import ctypes
import os
import pathlib
import resource
import signal
import sys
import time

import runsets
from tallies import TallyReader


@runsets.register_reader
class MisbehavingReader(TallyReader):
    kind = "misbehaving"

    def read(self, run):
        path, action = pathlib.Path(run.path), run.name.split(".")[0].rstrip("0123456789")
        if action == "segfault":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        elif action == "killed":  # As by the kernel, when memory runs out.
            os.kill(os.getpid(), signal.SIGKILL)
        elif action == "greedy":
            bytearray(2**60)
        elif action == "quits":
            sys.exit(0)
        elif action == "grows" and path.stat().st_size < 20:
            path.write_text(path.read_text() + "900 20\n901 20\n")
        elif action == "waits":
            path.with_suffix(".waiting").touch()
            while not (path.parent / "go").exists():
                time.sleep(0.01)
        return super().read(run)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
