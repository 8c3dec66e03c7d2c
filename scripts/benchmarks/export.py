"""Measures `runsets export` on a dataset and on one ten times as large.

python scripts/benchmarks/export.py --samples FOLDER
"""

import argparse
import pathlib
import shutil
import tempfile

import measure
import numpy as np

import runsets

FORMATS = ("parquet", "webdataset", "tfds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=pathlib.Path, required=True)
    parser.add_argument("--renders", type=int, default=3)
    parser.add_argument("--rows", type=int, default=15_000)
    arguments = parser.parse_args()
    table = []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            folder = pathlib.Path(scratch)
            renders, rows = arguments.renders * scale, arguments.rows * scale
            snapshot = build_renders(arguments.samples / "kubric/full_size", renders, folder)
            table.append([f"{renders} renders", *measured(snapshot, folder / "out")])
            table.append([f"{rows:,} rows", *measured(write_rows(rows, folder), folder / "out")])
    measure.print_table(["Dataset", "Snapshot", *FORMATS], table[0::2] + table[1::2])


def build_renders(samples: pathlib.Path, count: int, folder: pathlib.Path) -> str:
    measure.link_runs(samples, folder / "renders", range(count))
    built = runsets.build(folder / "renders", kind="movi_a", data_dir=folder, progress=False)
    return built.path


def write_rows(count: int, folder: pathlib.Path) -> str:
    rng = np.random.default_rng(0)
    rows = ({"id": n, "text": f"row {n}", "x": rng.random(64, "float32")} for n in range(count))
    return runsets.write("rows", rows, run="all", split="train", data_dir=folder).path


def measured(snapshot: str, out: pathlib.Path) -> list[str]:
    """Returns the snapshot's size, then each format's time, peak memory and size."""
    cells = [megabytes(measure.folder_bytes(pathlib.Path(snapshot)))]
    for format in FORMATS:
        done = measure.run([*measure.RUNSETS, "export", snapshot, out, "--format", format])
        size = megabytes(measure.folder_bytes(out))
        cells.append(f"{done.seconds:.1f} s, {megabytes(done.peak_bytes)}, {size}")
        shutil.rmtree(out)
    return cells


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


if __name__ == "__main__":
    main()
