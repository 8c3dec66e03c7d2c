"""What all commands share: their common options, and how results and errors are printed."""

import logging
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import click

from runsets import quoting
from runsets.fs import document_format, waiting

_Command = TypeVar("_Command", bound=Callable[..., None])

dataset = click.argument("dataset")
workers = click.option(
    "--workers", type=int, metavar="N", help="Default: the usable cores. 0 works in this process."
)
DATASET_HELP = (
    "Name a dataset as scenes (its latest snapshot), scenes:2.0.0 or runset/scenes:2.0.0."
)


def common(command: _Command) -> _Command:
    """Adds the options that every command has."""
    as_json = click.option(
        "--json", "as_json", is_flag=True, help="Print one JSON value on stdout."
    )
    data_dir = click.option(
        "--data-dir",
        metavar="PATH",
        help="Where datasets live. Default: $TFDS_DATA_DIR, else ~/tensorflow_datasets.",
    )
    return data_dir(as_json(command))


def executing(command: _Command) -> _Command:
    """Adds the options that say where a command's work is done."""
    runner = click.option("--runner", metavar="NAME", help="Work on this Apache Beam runner.")
    beam_option = click.option(
        "--beam-option",
        "beam_options",
        multiple=True,
        metavar="KEY=VALUE",
        help="A Beam pipeline option. Repeatable.",
    )
    return workers(runner(beam_option(command)))


def show_progress() -> None:
    """Prints on stderr, at once, what the library says that it is waiting for."""
    if logging.lastResort:  # Python's own handler, which prints bare messages on stderr.
        waiting.LOGGER.addHandler(logging.lastResort)


def print_json(value: object) -> None:
    """Prints plain values and dataclasses as one line of JSON."""
    sys.stdout.flush()
    sys.stdout.buffer.writelines(document_format.pieces(value))
    sys.stdout.buffer.write(b"\n")
    sys.stdout.buffer.flush()


def show(text: str) -> None:
    """Prints text on stdout. Names in it cannot steer the terminal."""
    print(quoting.printable(text, keep="\n\t"), flush=True)


def note(message: str) -> None:
    """As `show`, on stderr."""
    print(quoting.printable(message, keep="\n\t"), file=sys.stderr)


def table(rows: Iterable[Sequence[object]], *, indent: str = "") -> str:
    """Returns rows as aligned columns."""
    cells = [[quoting.printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in cells)
    return "\n".join((indent + line).rstrip() for line in lines)


def splits(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{split} {examples:,}" for split, examples in sizes.items())
