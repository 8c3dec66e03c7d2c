"""`runsets report`, `show` and `card`."""

import json
from typing import Any

import click

import runsets
from runsets.cli import output
from runsets.errors import UsageError, byte_size, count

_MOST_LINES = 10


@click.command(epilog=output.DATASET_HELP)
@output.dataset
@click.option(
    "--output",
    "path",
    default="report.html",
    metavar="FILE",
    help="The page to write. Default: report.html.",
)
@click.option("--examples", default=6, metavar="N", help="How many examples to draw. Default: 6.")
@click.option(
    "--run",
    multiple=True,
    metavar="NAME",
    help="Draw this run in place of a sample of each split. Repeatable.",
)
@output.executing
@output.common
def report(path: str, as_json: bool, **arguments: Any) -> None:
    """Write a page of examples, distributions and suspect runs.

    It is one HTML file that needs no network. Each run is read once; later reports read only
    the runs that are new.
    """
    done = runsets.report(output=path, **arguments)
    for message in done.warnings:
        output.note(f"warning: {message}")
    if as_json:
        output.print_json(done)
        return
    suspects = len({flag.run for flag in done.flags})
    output.show(
        f"{done.dataset}: {count(done.runs, 'run')}, {done.measured:,} read, {suspects:,} suspect"
    )
    rows = [(flag.run, flag.message) for flag in done.flags[:_MOST_LINES]]
    more = len(done.flags) - len(rows)
    if more:
        rows.append(("...", f"and {more:,} more"))
    if rows:
        output.show(output.table(rows, indent="  "))
    output.show(f"Wrote {done.path} ({byte_size(done.bytes)}).")


@click.command(epilog=output.DATASET_HELP)
@output.dataset
@click.argument("index", default=0)
@click.option("--split", metavar="SPLIT", help="Count within this split.")
@click.option("--run", metavar="NAME", help="Count within this run.")
@click.option(
    "--frame",
    type=int,
    metavar="N",
    help="Draw only this frame. Default for a PNG: the middle one.",
)
@click.option(
    "--output",
    "path",
    default="example.png",
    metavar="FILE",
    help="A .png, or a .gif of the frames. Default: example.png.",
)
@output.common
def show(path: str, as_json: bool, **arguments: Any) -> None:
    """Draw one example as a PNG or a GIF.

    INDEX is its place in the dataset, split or run. Default: 0.
    """
    picture = runsets.show(**arguments)
    written = picture.save(path)
    if as_json:
        frames = picture.frames if written.lower().endswith(".gif") else [picture.frame]
        panels = [panel.title for panel in picture.panels]
        output.print_json(
            {"path": written, "title": picture.title, "frames": frames, "panels": panels}
        )
    else:
        output.show(f"Wrote {written}: {picture.title}")


@click.command(epilog=output.DATASET_HELP)
@output.dataset
@click.option(
    "--output",
    "path",
    metavar="FILE",
    help="Write Markdown to a .md, or Croissant to a .json file.",
)
@click.option("--croissant", is_flag=True, help="Print Croissant JSON-LD instead of Markdown.")
@click.option("--license", metavar="TEXT", help="The data's licence, as a name or a URL.")
@click.option("--url", metavar="URL", help="Where the snapshot's folder is published.")
@click.option("--citation", metavar="TEXT", help="How to cite the data, such as a BibTeX entry.")
@output.common
def card(path: str | None, croissant: bool, as_json: bool, **arguments: Any) -> None:
    """Describe a snapshot in Markdown, or as Croissant JSON-LD."""
    if croissant and path and not path.lower().endswith((".json", ".jsonld")):
        raise UsageError(f"--croissant: found --output {path}, expected a name ending in .json.")
    found = runsets.card(output=path, **arguments)
    if as_json:
        output.print_json(found)
    elif found.path:
        output.show(f"Wrote {found.path}.")
    elif croissant:
        output.show(json.dumps(found.croissant, indent=2))
    else:
        output.show(found.markdown.rstrip())
