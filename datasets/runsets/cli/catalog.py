"""`runsets ls` and `runsets info`."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

import runsets
from runsets.cli import output
from runsets.errors import abridged, byte_size, count
from runsets.store import layout

if TYPE_CHECKING:
    from runsets.maintenance.catalog import Info, Summary

_TEXT_WIDTH = 80
_NAMING_A_SOURCE = ("path", "label", "automatic", "run_labels")
_HEADER = ("NAME", "LATEST", "SNAPSHOTS", "KIND", "RUNS", "SIZE", "EXAMPLES")


@click.command()
@output.common
def ls(data_dir: str | None, as_json: bool) -> None:
    """List the datasets in the data directory."""
    found = runsets.ls(data_dir=data_dir)
    if as_json:
        output.print_json(found)
    elif not found:
        output.show(f"No datasets in {layout.data_dir(data_dir)}.")
    else:
        output.show(output.table([_HEADER, *map(_row, found)]))


@click.command(epilog=output.DATASET_HELP)
@output.dataset
@click.option("--runs", is_flag=True, help="List every run too.")
@output.common
def info(dataset: str, runs: bool, data_dir: str | None, as_json: bool) -> None:
    """Show a snapshot's splits, settings, features and skipped runs."""
    found = runsets.info(dataset, data_dir=data_dir)
    if as_json:
        output.print_json(found)
        return
    _print_overview(found)
    if runs:
        _print_runs(found)
    if found.left_out:
        output.show("Left out")
        for run in found.left_out:
            output.show("  " + run["reason"].replace("\n", "\n  "))


def _row(summary: "Summary") -> tuple[object, ...]:
    return (
        summary.name,
        summary.versions[-1],
        len(summary.versions),
        summary.kind or "-",
        f"{summary.runs:,}",
        byte_size(summary.bytes),
        output.splits(summary.splits),
    )


def _print_overview(found: "Info") -> None:
    facts = [
        ("path", found.path),
        ("published", found.created),
        ("holds", f"{count(len(found.runs), 'run')}, {byte_size(found.bytes)}"),
        ("examples", output.splits(found.splits)),
    ]
    if found.parents:
        facts.append(("derived from", ", ".join(found.parents)))
    settings = {key: value for key, value in found.settings.items() if value}
    settings.pop("derivation", None)
    settings.pop("encodings", None)
    for key, value in settings.pop("about", {}).items():
        if value and key not in settings:
            settings[key] = textwrap.shorten(str(value), _TEXT_WIDTH)
    _print_section(found.dataset, facts)
    _print_section("Settings", [(key, _setting(key, value)) for key, value in settings.items()])
    for source in settings.get("sources", ()):
        _print_own_settings(source)
    nested = [(path, "a nested dataset") for path in found.nested_datasets]
    _print_section("Features", [*nested, *found.features.items()])


def _print_own_settings(source: dict[str, Any]) -> None:
    """Prints the kind, options and edits that hold for this source alone, if it has any."""
    rows = [
        (key, _setting(key, value))
        for key, value in source.items()
        if value and key not in _NAMING_A_SOURCE
    ]
    if rows:
        _print_section(f"Settings of {source['label'] or source['path']}", rows)


def _print_runs(found: "Info") -> None:
    rows = [
        (run["name"], run["split"], run["examples"], f"{run['builder']}/{run['uuid']}")
        for run in found.runs
    ]
    _print_section("Runs", rows)


def _print_section(title: str, rows: Iterable[Sequence[object]]) -> None:
    output.show(title)
    output.show(output.table(rows, indent="  "))


def _setting(key: str, value: Any) -> str:
    if key == "sources":
        return ", ".join(map(_source, value))
    if key in ("held", "ruled_out"):
        return abridged(value)
    if key in ("assign", "assign_where"):
        return ", ".join(f"{split}={glob}" for glob, split in value.items())
    if isinstance(value, dict):
        return ", ".join(f"{name}={item}" for name, item in value.items())
    if isinstance(value, tuple):
        return ", ".join(value)
    return str(value)


def _source(source: dict[str, str]) -> str:
    return f"{source['label']}={source['path']}" if source["label"] else source["path"]
