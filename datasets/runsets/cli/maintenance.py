"""`runsets verify`, `diff`, `rm` and `gc`."""

import json
import shlex
from typing import TYPE_CHECKING, Any

import click

import runsets
from runsets.cli import output
from runsets.errors import abridged, byte_size, count

if TYPE_CHECKING:
    from runsets.maintenance.removal import Removal
    from runsets.maintenance.verification import Verification

_MOST_LINES = 20

_DRY_RUN = click.option("--dry-run", is_flag=True, help="Only print what would be removed.")
_KEEP = click.option(
    "--keep", type=int, metavar="N", help="Remove all but a dataset's newest N snapshots."
)


@click.command(epilog=output.DATASET_HELP)
@output.dataset
@click.option("--deep", is_flag=True, help="Also decode every example.")
@click.option("--repair", is_flag=True, help="Restore what is damaged.")
@output.workers
@output.common
def verify(
    dataset: str, deep: bool, repair: bool, workers: int | None, data_dir: str | None, as_json: bool
) -> None:
    """Check a snapshot against its manifest, and name each damaged run."""
    found = runsets.verify(dataset, data_dir=data_dir, deep=deep, repair=repair, workers=workers)
    for message in found.warnings:
        output.note(f"warning: {message}")
    if as_json:
        output.print_json(found)
    else:
        place = [] if data_dir is None else ["--data-dir", data_dir]
        print("\n".join(_verdict(found, shlex.join([dataset, *place]), repair)))
    raise click.exceptions.Exit(0 if found.ok else 1)


@click.command(epilog=output.DATASET_HELP)
@click.argument("before")
@click.argument("after")
@output.common
def diff(before: str, after: str, data_dir: str | None, as_json: bool) -> None:
    """Show how the runs, features and settings of two snapshots differ."""
    found = runsets.diff(before, after, data_dir=data_dir)
    if as_json:
        output.print_json(found)
        return
    rows = [("added", name, "") for name in found.added]
    rows += [("removed", name, "") for name in found.removed]
    rows += [("changed", run.name, run.reason) for run in found.changed]
    rows += [("renamed", run.name, f"was {run.before}") for run in found.renamed]
    others = {"moved": found.moved, "examples": found.splits, "feature": found.features}
    for word, changes in {**others, "setting": found.settings}.items():
        rows += [(word, c.name, f"{_text(c.before)} -> {_text(c.after)}") for c in changes]
    print(f"{found.before} -> {found.after}")
    print(output.table(rows, indent="  ") or "  No differences.")


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="DATASET...")
@_KEEP
@_DRY_RUN
@click.option("--yes", is_flag=True, help="Confirm removing a whole dataset.")
@output.common
def rm(
    names: tuple[str, ...],
    keep: int | None,
    dry_run: bool,
    yes: bool,
    data_dir: str | None,
    as_json: bool,
) -> None:
    """Remove snapshots. Their version numbers are never used again.

    DATASET is scenes:1.0.0 for one snapshot, or scenes for all of them.
    """
    removed = runsets.rm(*names, data_dir=data_dir, keep=keep, dry_run=dry_run, yes=yes)
    _print_removal(removed, as_json)
    if removed.snapshots and not as_json and not dry_run:
        print("`runsets gc` frees the cached runs that no snapshot lists any more.")


@click.command()
@_KEEP
@click.option(
    "--grace",
    type=float,
    metavar="HOURS",
    help="Spare what is younger. Default: 24 without file locks, as in buckets, else 0.",
)
@click.option("--wait", is_flag=True, help="Wait for running builds.")
@_DRY_RUN
@output.common
def gc(
    keep: int | None,
    grace: float | None,
    wait: bool,
    dry_run: bool,
    data_dir: str | None,
    as_json: bool,
) -> None:
    """Remove unused cached runs, and dead temporary files."""
    removed = runsets.gc(data_dir=data_dir, keep=keep, grace=grace, wait=wait, dry_run=dry_run)
    _print_removal(removed, as_json)


def _verdict(found: "Verification", arguments: str, repair: bool) -> list[str]:
    lines = [f"restored: {path}" for path in found.restored[:_MOST_LINES]]
    if len(found.restored) > _MOST_LINES:
        lines.append(f"restored: {len(found.restored) - _MOST_LINES:,} more files")
    for damage in found.damage:
        held = f" (run{'s' * (len(damage.runs) > 1)} {abridged(damage.runs)})" * bool(damage.runs)
        lines.append(f"damaged: {damage.file}{held} {damage.problem}")
    if runs := found.damaged_runs:
        lines.append(f"{count(len(runs), 'damaged run')}: {', '.join(runs)}")
    if found.successor:
        return [*lines, f"Published {found.successor} in place of the damaged {found.dataset}."]
    if not found.ok:
        advice = "" if repair else f" Try `runsets verify {arguments} --repair`."
        return [*lines, f"{found.dataset} is damaged.{advice}"]
    sizes = f"{count(found.runs, 'run')}, {count(found.examples, 'example')}"
    decoded = ", all decoded" * found.deep
    return [*lines, f"{found.dataset} is intact: {sizes}{decoded}, {byte_size(found.bytes)}."]


def _print_removal(removed: "Removal", as_json: bool) -> None:
    for message in removed.warnings:
        output.note(f"warning: {message}")
    if as_json:
        output.print_json(removed)
        return
    groups = {
        "snapshot": removed.snapshots,
        "cached run": removed.runs,
        "temporary file": removed.temporary,
    }
    names = [name for group in groups.values() for name in group]
    for name in names if removed.dry_run else removed.snapshots:
        print(f"  {name}")
    what = ", ".join(count(len(group), noun) for noun, group in groups.items() if group)
    verb = "Would remove" if removed.dry_run else "Removed"
    freed = f"{what}, freeing {byte_size(removed.freed_bytes)}" if what else "nothing"
    print(f"{verb} {freed}.")


def _text(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
