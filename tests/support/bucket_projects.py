"""What the tests of buckets and of copying share: builds, faults and comparisons."""

import json
import random
import threading

import pytest

import bucket_servers
import notes
import runsets
from runsets.fs.bucket import requests, version_claims


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(requests, "WAITS", (0.005,) * 9)
    monkeypatch.setattr(version_claims, "PATIENCE", 1.0)


def build(source, data_dir, **options):
    """Builds the dataset `scenes`, by default of notes."""
    defaults = {"name": "scenes", "kind": notes.Notes.kind, "workers": 0, "progress": False}
    return runsets.build(source, data_dir=data_dir, **defaults | options)


def words(data_dir, name="scenes"):
    """Returns the names of a snapshot's notes, as read from its examples."""
    view = runsets.open(name, data_dir=data_dir)
    return sorted(example["word"].rpartition("/")[2] for example in view)


def portable(path):
    """Returns a snapshot's files, without what its manifest says of time and place."""
    found = bucket_servers.contents(path)
    manifest = json.loads(found["manifest.json"])
    del manifest["created"], manifest["checksum"], manifest["settings"]["sources"]
    for run in manifest["runs"]:
        del run["source"]
    return found | {"manifest.json": manifest}


def stock_load(data_dir, scratch, name="runset/scenes"):
    """Returns the runs that stock TFDS finds, in a mirror: its reader knows no emulator."""
    import tensorflow_datasets as tfds

    for relative, data in bucket_servers.contents(f"{data_dir}/runset").items():
        (path := scratch / "runset" / relative).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    examples = tfds.as_numpy(tfds.load(name, split="all", data_dir=scratch, download=False))
    return sorted(example["origin"]["run"].decode() for example in examples)


class Flaky:
    """Spoils a share of all requests, in turn by each kind of fault."""

    def __init__(self, share=0.15):
        self._random, self._share = random.Random(0), share
        self.injected = []

    def __call__(self, request):
        if self._random.random() >= self._share:
            return None
        self.injected.append(fault := (503, "drop", "lose", "cut")[len(self.injected) % 4])
        return fault


class Outage:
    """Lets some of the matching requests through, then none at all: as if the client had died."""

    def __init__(self, after, matches):
        self._left, self._matches, self._lock = after, matches, threading.Lock()

    def __call__(self, request):
        with self._lock:
            self._left -= bool(self._matches(request))
            return 403 if self._left < 0 else None


def is_copy(request):
    names = {name.lower() for name in request.headers}
    return "rewriteTo" in request.target or bool(names & {"x-amz-copy-source", "x-ms-copy-source"})


def is_write(request):
    return request.method not in ("GET", "HEAD")
