"""Times a trainer's reads from runsets, Lance and Hugging Face datasets, and compares all results.

The peers are installed with pip, on first use, into the folder that --peer names. Only the
processes that read them have that folder on their path.
"""

import argparse
import contextlib
import functools
import multiprocessing
import os
import pathlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import feeding_data as data
import feeding_stores as stores
import measure
import numpy as np
import xxhash

PEER_PACKAGES = ["pylance==15.0.0", "datasets==5.2.0", f"numpy=={np.__version__}"]
OURS = "runsets"
PEERS = {"Lance": stores.Lance, "Hugging Face": stores.HuggingFace}
BY_HAND = "Hugging Face's Arrow, by hand"
OTHERS = {**PEERS, BY_HAND: stores.HuggingFaceArrow}
RATIOS = ["Over the quicker peer", "Over Arrow by hand"]
# The same reads from other datasets of ours, by the read and the title.
VARIANTS = {
    "window": {"The same from RLDS steps": {"robot": "rlds"}},
    "rows": {
        "Of ten times the rows, in as many shards": {"rows": "longer_runs"},
        "Of ten times the rows and the shards": {"rows": "more_rows"},
    },
}
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "LANCE_CPU_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "USE_TF": "0",
}
# Each read's title, and how often it is done in one turn.
READS = {
    "clip": ("Six frames of two Kubric layers", 20),
    "window": ("A robot window: 2 observations, 16 actions", 200),
    "rows": ("256 random rows, as a batch", 40),
    "column": ("One field of 1,000 consecutive rows", 100),
    "filter": ("Filtering on the label, after the first query", 20),
}
# Each loader's title, its batch size, and its batches in one turn.
LOADERS = {
    "clips": ("Kubric clips", 4, 100),
    "windows": ("Robot windows", 32, 200),
    "rows": ("Rows", 256, 600),
}
# What a store's process keeps between turns.
_store: Any = None
_loaders: list[Any] = []


def main() -> None:
    arguments = parse_arguments()
    measure.install(arguments.peer, PEER_PACKAGES, unless="lance", dependencies=True)
    sizes = data.Sizes(3, 6, 5000) if arguments.small else data.Sizes()
    with contextlib.ExitStack() as stack:
        work = pathlib.Path(
            arguments.keep or stack.enter_context(tempfile.TemporaryDirectory())
        ).resolve()
        is_new = not (work / "rows.hf").exists()
        if is_new:
            data.write_ours(work, arguments.samples, sizes)
        os.environ.update(measure.OFFLINE | ENVIRONMENT, HF_HOME=str(work / "hf"))
        makers = {OURS: stores.Ours, **OTHERS}
        for variants in VARIANTS.values():
            makers |= {name: functools.partial(stores.Ours, **v) for name, v in variants.items()}
        processes = {
            name: stack.enter_context(process(arguments.peer if name in OTHERS else None))
            for name in makers
        }
        if is_new:
            processes["Lance"].submit(data.write_peers, work, sizes).result()
        for name, make in makers.items():
            processes[name].submit(open_store, make, work, sizes).result()
        report_reads(work, processes, sizes, arguments.turns)
        if arguments.loader_turns:
            report_loaders(processes, sizes, arguments.loader_turns, 10 if arguments.small else 1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, samples = parser.add_argument, os.environ.get("RUNSETS_SAMPLES")
    where = "a folder with 24-frame 256x256 runs in kubric/full_size; or RUNSETS_SAMPLES"
    peer = pathlib.Path.home() / ".cache/runsets/stores"
    add("--samples", type=pathlib.Path, default=samples, required=not samples, help=where)
    add("--peer", type=pathlib.Path, default=peer, help="where the peers are, or will be")
    add("--keep", help="a folder in which the stores are kept for the next time; about 4 GB")
    add("--small", action="store_true", help="a quick check, with little data")
    add("--turns", type=int, default=15, help="how often the stores take turns at each read")
    add("--loader-turns", type=int, default=3, help="the same for the DataLoader; 0 for none")
    return parser.parse_args()


def process(peer: pathlib.Path | None) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), add_to_path, (peer,))


def add_to_path(folder: pathlib.Path | None) -> None:
    if folder:
        sys.path.insert(0, str(folder))


def open_store(make: Callable[..., Any], work: pathlib.Path, sizes: data.Sizes) -> None:
    global _store
    _store = make(work, sizes)


def item_counts(sizes: data.Sizes) -> dict[str, int]:
    clips = sizes.scenes * (stores.FRAMES - stores.CLIP + 1)
    return {"clips": clips, "windows": int(sizes.episode_lengths.sum()), "rows": sizes.rows}


def fill_page_cache(work: pathlib.Path) -> None:
    """Reads every store, since random reads of a large one would go on meeting cold pages."""
    for pattern in ("runset/**/*", "*.lance/**/*", "*.hf/**/*"):
        for path in filter(pathlib.Path.is_file, work.glob(pattern)):
            path.read_bytes()


def report_reads(
    work: pathlib.Path, processes: dict[str, ProcessPoolExecutor], sizes: data.Sizes, turns: int
) -> None:
    counts = item_counts(sizes)
    ends = {
        "clip": counts["clips"],
        "window": counts["windows"],
        "rows": sizes.rows,
        "column": sizes.rows - stores.CONSECUTIVE,
        "filter": data.LABELS,
    }
    rng = np.random.default_rng(3)
    rows = []
    for read, (title, repeats) in READS.items():
        fill_page_cache(work)
        names = [OURS, *OTHERS, *VARIANTS.get(read, ())]
        times: dict[str, list[float]] = {name: [] for name in names}
        for _ in range(1 + turns):
            shape = (repeats, 256) if read == "rows" else (repeats,)
            queries = rng.integers(ends[read], size=shape)
            digests = {}
            for name in names:
                is_longer = name in VARIANTS["rows"]
                asked = rng.integers(10 * sizes.rows, size=shape) if is_longer else queries
                seconds, digest = processes[name].submit(time_reads, read, asked.tolist()).result()
                times[name].append(1000 * seconds / repeats)
                if not is_longer:
                    digests[name] = digest
            require_equal(title, digests)
        times = {name: each[1:] for name, each in times.items()}  # The first turn warms up.
        rows.append(row_of(title, OURS, times))
        rows += [row_of(name, name, times) for name in VARIANTS.get(read, ())]
    measure.print_table(["CPU time of", OURS, *OTHERS, *RATIOS], rows)


def row_of(title: str, ours: str, times: dict[str, list[float]]) -> list[str]:
    medians = [f"{statistics.median(times[name]):.2f} ms" for name in (ours, *OTHERS)]
    return [title, *medians, *speeds(ours, times)]


def speeds(ours: str, times: dict[str, list[float]]) -> list[str]:
    """Returns the medians, over the turns, of the ratios that `RATIOS` names."""
    quicker = min(PEERS, key=lambda name: statistics.median(times[name]))
    ratios = [np.divide(times[name], times[ours]) for name in (quicker, BY_HAND)]
    return [f"{statistics.median(each):.2f}x" for each in ratios]


def time_reads(read: str, queries: list[Any]) -> tuple[float, str]:
    """Returns the CPU time of some reads, and a digest of all that they gave."""
    function = getattr(_store, read)
    hasher = xxhash.xxh3_128()
    seconds = 0.0
    for query in queries:
        start = time.process_time()
        arrays = function(query)
        seconds += time.process_time() - start
        add_to_digest(hasher, arrays)
    return seconds, hasher.hexdigest()


def report_loaders(
    processes: dict[str, ProcessPoolExecutor], sizes: data.Sizes, turns: int, shrink: int
) -> None:
    rng = np.random.default_rng(4)
    rows = []
    for loader, (title, size, count) in LOADERS.items():
        batches = rng.integers(item_counts(sizes)[loader], size=(count // shrink, size)).tolist()
        names = [OURS, *OTHERS]
        digests = {n: processes[n].submit(start_loader, loader, batches).result() for n in names}
        require_equal(title, digests)
        times: dict[str, list[float]] = {name: [] for name in names}
        for _ in range(turns):
            for name in names:
                times[name].append(processes[name].submit(epoch).result())
        rates = [f"{size * len(batches) / statistics.median(times[name]):,.0f}" for name in names]
        rows.append([f"{title}, {size} a batch", *rates, *speeds(OURS, times)])
        for name in names:
            processes[name].submit(stop_loader).result()
    print()
    measure.print_table(["Samples a second", OURS, *OTHERS, *RATIOS], rows)


def start_loader(name: str, batches: list[list[int]]) -> str:
    """Starts two workers, and returns a digest of their first epoch."""
    import torch

    loader = torch.utils.data.DataLoader(
        **_store.for_loader(name),
        batch_sampler=batches,
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context="spawn",  # Lance cannot be forked.
    )
    _loaders.append(loader)
    hasher = xxhash.xxh3_128()
    for batch in loader:
        add_to_digest(hasher, (tensor.numpy() for tensor in _store.of_loader(name, batch)))
    return hasher.hexdigest()


def epoch() -> float:
    start = time.perf_counter()
    for _ in _loaders[0]:
        pass
    return time.perf_counter() - start


def stop_loader() -> None:
    _loaders.clear()


def add_to_digest(hasher: Any, arrays: Iterable[np.ndarray]) -> None:
    for array in arrays:
        hasher.update(f"{array.dtype} {array.shape}".encode())
        hasher.update(np.ascontiguousarray(array))


def require_equal(title: str, digests: dict[str, str]) -> None:
    if len(set(digests.values())) > 1:
        sys.exit(f"{title}: the stores gave different values: {digests}")


if __name__ == "__main__":
    main()
