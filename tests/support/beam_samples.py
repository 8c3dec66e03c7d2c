"""A kind of run whose files tell the reader how to behave, for tests of executors."""

import os
import pathlib
import signal
import time

import runsets


def _reader():
    # Defined in a function, it is pickled by value, like a class in a script.
    class Notes(runsets.Reader):
        kind = "beam_notes"
        detected = False

        def find(self, folder):
            return [folder.run(name) for name in folder.files if name.endswith(".txt")]

        def read(self, run):
            text, folder = run.read().decode(), pathlib.Path(run.folder)
            with open(folder / "log", "a") as log:
                log.write(f"{run.name} {os.getppid()}\n")
            if text == "bad":
                raise runsets.DataError("this note is bad")
            if text == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            if text == "outage":
                raise runsets.StorageError("the bucket is down")
            while text == "wait" and not (folder / "go").exists():
                time.sleep(0.05)
            print("A reader's chatter.")
            return runsets.Contents([(i, {"text": f"{text} {i}"}) for i in range(3)])

    return Notes


KIND = runsets.register_reader(_reader()).kind


def write(project, *texts):
    """Adds a run for each text, and returns their names."""
    first = len(list(project.source.glob("*.txt")))
    names = [f"{number:02}.txt" for number in range(first, first + len(texts))]
    for name, text in zip(names, texts, strict=True):
        (project.source / name).write_text(text)
    return names


def readings(project):
    """Returns (run name, the reading process's parent) for each time that a run was read."""
    log = project.source / "log"
    lines = log.read_text().splitlines() if log.exists() else []
    return [(line.split()[0], int(line.split()[1])) for line in lines]


def leftovers(project):
    return list(project.data_dir.rglob(".runsets-tmp-*"))


def counters(result):
    found = result.metrics().query()["counters"]
    return {c.key.metric.name: c.committed for c in found if c.key.metric.namespace == "runsets"}
