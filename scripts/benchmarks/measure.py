"""What the benchmarks share: timing a whole process, sizing its output, printing a table."""

import dataclasses
import importlib.util
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence

import psutil

RUNSETS = (sys.executable, "-m", "runsets")
# Keeps TFDS and the GCS clients from looking for credentials and buckets on the network.
OFFLINE = {
    "EPATH_USE_TF": "0",
    "FSSPEC_GCS_TOKEN": "anon",
    "FSSPEC_GS_TOKEN": "anon",
    "NO_GCE_CHECK": "true",
    "GCSFS_NO_TELEMETRY": "1",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
}


@dataclasses.dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int  # of the largest single process, workers included
    main_peak_bytes: int  # of the process that was started
    stdout: str


def run(command: Sequence[object], *, env: dict[str, str] | None = None) -> Measurement:
    """Runs a command to its end, and stops the benchmark if it fails."""
    arguments = [str(word) for word in command]
    environment = {**os.environ, **OFFLINE, **(env or {})}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    os.sync()  # Or this process would wait for what the one before it left unwritten.
    peaks: dict[int, int] = {}
    done = threading.Event()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(arguments, stdout=out, stderr=err, env=environment)
        watcher = threading.Thread(target=_watch, args=(process.pid, peaks, done))
        watcher.start()
        status = process.wait()
        seconds = time.perf_counter() - start
        done.set()
        watcher.join()
        out.seek(0)
        err.seek(0)
        if status:
            sys.exit(f"{' '.join(arguments)} failed:\n{err.read()[-4000:]}")
        return Measurement(seconds, max(peaks.values()), peaks[process.pid], out.read())


def install(
    target: pathlib.Path, packages: Sequence[str], *, unless: str, dependencies: bool = False
) -> None:
    """Installs a peer into a folder of its own, unless that holds the named module."""
    if (target / unless).is_dir():
        return
    pip = [sys.executable, "-m", "pip", "install"]
    if not importlib.util.find_spec("pip") and shutil.which("uv"):
        pip = ["uv", "pip", "install", "--python", sys.executable]
    if not dependencies:
        pip.append("--no-deps")
    command = [*pip, "--target", str(target), *packages]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        sys.exit(f"Could not install the peer. Run this, then try again:\n{' '.join(command)}")


def link_runs(samples: pathlib.Path, source: pathlib.Path, numbers: Sequence[int]) -> None:
    """Makes many runs out of a few samples, without copying them."""
    originals = sorted(path for path in samples.resolve().iterdir() if path.is_dir())
    for number in numbers:
        folder = source / f"{number:05}"
        folder.mkdir(parents=True)
        for file in originals[number % len(originals)].iterdir():
            try:
                os.link(file, folder / file.name)
            except OSError:
                os.symlink(file, folder / file.name)


def folder_bytes(folder: os.PathLike[str]) -> int:
    """Returns the size of a folder's files, counting hard-linked ones once."""
    stats = [path.stat() for path in pathlib.Path(folder).rglob("*") if path.is_file()]
    return sum({stat.st_ino: stat.st_size for stat in stats}.values())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")


def _watch(pid: int, peaks: dict[int, int], done: threading.Event) -> None:
    # Linux keeps each process's high-water mark, so polling misses only its last moments.
    peaks[pid] = 0
    while not done.wait(0.05):
        try:
            for each in (pid, *(c.pid for c in psutil.Process(pid).children(recursive=True))):
                for line in pathlib.Path(f"/proc/{each}/status").read_text().splitlines():
                    if line.startswith("VmHWM:"):
                        peaks[each] = int(line.split()[1]) * 1024
        except (psutil.Error, OSError):
            continue
