"""Stops a command at its first filesystem operation, then a fresh one at its second, and so on.

    python injection.py FOLDER ACTION FAULT

FOLDER holds `source` and `data`. Each attempt works on a copy of `data`, left as FOLDER/<number>.
This is a program of its own because it forks, which a process with TensorFlow may not.
"""

import errno
import io
import itertools
import os
import pathlib
import signal
import subprocess
import sys
import time
import traceback

import runsets
from runsets.fs import background_flush
from runsets.store import layout
from tallies import Tallies


def build_with_small_shards(tallies):
    layout.SHARD_BYTES = SMALL_SHARD
    return tallies.build()


SMALL_SHARD = 2**12
ACTIONS = {
    "repack": build_with_small_shards,
    "build": lambda tallies: tallies.build(),
    "gc": lambda tallies: tallies.gc(keep=1),
    "rm": lambda tallies: tallies.rm("tally", yes=True),
    "repair": lambda tallies: tallies.verify(repair=True),
}
_NEED_SPACE = {"write", "mkdir", "link", "rename", "replace", "fsync"}
_OPERATIONS = _NEED_SPACE | {"open", "close", "flush", "flock", "remove", "unlink", "rmdir"}
_STOPPED = 3


def stop_at(number, fault):
    """Arms this process. A profiler sees every call into C, so no operation can be overlooked."""
    calls = itertools.count()
    names = _NEED_SPACE if fault == "full" else _OPERATIONS

    def watch(frame, event, function):
        if event != "c_call" or function.__name__ not in names:
            return
        on_file = isinstance(function.__self__, io.FileIO | io.BufferedWriter)
        if not on_file and function.__module__ not in ("posix", "io", "_io", "fcntl"):
            return
        if next(calls) == number:
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # This also ends the profiling.

    sys.setprofile(watch)


def attempt(tallies, action, number, fault):
    """Returns whether the action came to its end without reaching that operation."""
    if not (child := os.fork()):
        status = 1
        try:
            stop_at(number, fault)
            ACTIONS[action](tallies)
            status = 0 if sys.getprofile() else _STOPPED
        except runsets.StorageError as error:
            status = _STOPPED if "Free some space" in str(error) else 1
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, _STOPPED, -signal.SIGKILL), f"operation {number} ended in {status}"
    return status == 0


def main(folder, action, fault):
    def copy(name):
        subprocess.run(["cp", "-a", folder / "data", folder / name], check=True)
        return Tallies(folder, data_dir=folder / name)

    background_flush._SECONDS_BETWEEN = 600  # Only this thread is watched.
    time.sleep(0.05)  # The source is then old enough for every attempt to take the same steps.
    ACTIONS[action](copy("clean"))  # This also imports all that the attempts need.
    for number in itertools.count():
        if attempt(copy(str(number)), action, number, fault):
            print(number)
            return


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]), *sys.argv[2:])
