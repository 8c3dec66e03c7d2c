"""What the l5kit and womd benchmarks share: the race against a plain builder, and scaling."""

import argparse
import contextlib
import json
import pathlib
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import measure
import numpy as np

# The made-up inputs are those of the tests.
sys.path.append(str(pathlib.Path(__file__).resolve().parents[2] / "tests" / "support"))

NAME = "benchmark"


def arguments(description: str | None) -> argparse.ArgumentParser:
    """Returns the flags that both benchmarks take."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--work", help="where to put the temporary folder; it takes some GB")
    parser.add_argument("--only", choices=["ratio", "scaling"])
    parser.add_argument("--plain", nargs=2, type=pathlib.Path, help=argparse.SUPPRESS)
    return parser


@contextlib.contextmanager
def started(
    parser: argparse.ArgumentParser, build_plain: Callable[[pathlib.Path, pathlib.Path], None]
) -> Iterator[tuple[argparse.Namespace, pathlib.Path]]:
    """Gives the flags and a temporary folder. With `--plain`, runs that builder and exits."""
    flags = parser.parse_args()
    if flags.plain:
        build_plain(*flags.plain)
        sys.exit()
    with tempfile.TemporaryDirectory(dir=flags.work) as folder:
        yield flags, pathlib.Path(folder)


def race(
    script: str,
    source: pathlib.Path,
    work: pathlib.Path,
    *,
    key: str,
    env: dict[str, str] | None = None,
) -> None:
    """Times `script --plain` and runsets on one source, and checks that they agree.

    `key` is the path of a field that tells the examples apart.
    """
    plain = measure.run([sys.executable, script, "--plain", source, work / "plain"], env=env)
    results = {"Plain TFDS builder": (plain, measure.folder_bytes(work / "plain"))}
    for label, flags in (("runsets, one worker", ["--workers", 1]), ("runsets", [])):
        data = work / "ours" / str(len(results))  # Deleting the last one now would slow the disk.
        results[label] = _build(source, data, flags), measure.folder_bytes(data)
    rows = [
        (
            label,
            f"{result.seconds:.1f} s",
            f"{plain.seconds / result.seconds:.1f}x",
            _megabytes(result.peak_bytes),
            _megabytes(size),
        )
        for label, (result, size) in results.items()
    ]
    measure.print_table(["Builder", "Time", "Speed", "Peak memory", "Output"], rows)
    ours = json.loads(results["runsets"][0].stdout)["path"]
    compared = _compare(next((work / "plain").glob("*/1.0.0")), ours, key)
    print(f"\nThe example counts are equal, and so are the {compared} examples compared.\n")
    for folder in (source, work / "plain", work / "ours"):
        shutil.rmtree(folder)


def scaling(write: Callable[[pathlib.Path, int], None], count: int, work: pathlib.Path) -> None:
    """Times runsets on `count` items in one file or store, and on ten times as many."""
    results = {}
    for size in (count, 10 * count):
        write(work / "source", size)
        results[size] = _build(work / "source", work / "ours", [])
        shutil.rmtree(work / "source")
        shutil.rmtree(work / "ours")
    small = results[count]
    rows = [
        (
            size,
            f"{result.seconds:.1f} s ({result.seconds / small.seconds:.1f}x)",
            f"{_megabytes(result.peak_bytes)} ({result.peak_bytes / small.peak_bytes:.2f}x)",
        )
        for size, result in results.items()
    ]
    measure.print_table(["Examples in one source", "Time", "Peak memory"], rows)


def _build(
    source: pathlib.Path, data: pathlib.Path, flags: Sequence[object]
) -> measure.Measurement:
    command = [*measure.RUNSETS, "build", source, "--name", NAME, "--data-dir", data, "--json"]
    return measure.run([*command, *flags])


def _compare(plain_folder: pathlib.Path, our_folder: str, key: str, most: int = 20) -> int:
    import tensorflow_datasets as tfds

    plain, ours = (tfds.builder_from_directory(path) for path in (plain_folder, our_folder))
    if plain.info.splits.total_num_examples != ours.info.splits.total_num_examples:
        sys.exit("The two builders wrote different numbers of examples.")

    def read(builder: Any) -> Any:
        return map(tfds.core.utils.flatten_nest_dict, tfds.as_numpy(builder.as_dataset("all")))

    wanted = {example[key]: example for _, example in zip(range(most), read(plain), strict=False)}
    compared = len(wanted)
    for example in read(ours):
        if expected := wanted.pop(example[key], None):
            kept = {name: value for name, value in example.items() if "origin/" not in name}
            np.testing.assert_equal(kept, expected)
        if not wanted:
            return compared
    sys.exit(f"runsets lacks the examples {list(wanted)}.")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
