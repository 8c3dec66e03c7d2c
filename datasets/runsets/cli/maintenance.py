"""`runsets verify`, `diff`, `rm` and `gc`."""

import json
from typing import TYPE_CHECKING

import click

import runsets
from runsets import quoting
from runsets.cli import output
from runsets.errors import abridged, byte_size, count, plural

if TYPE_CHECKING:
    from runsets.maintenance.comparison import Diff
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
        arguments = [dataset]
        if data_dir is not None:
            arguments += ["--data-dir", data_dir]
        for line in _findings(found):
            output.show(line)
        output.show(_verdict(found, quoting.command(*arguments), repair=repair))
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
    output.show(f"{found.before} -> {found.after}")
    output.show(output.table(_diff_rows(found), indent="  ") or "  No differences.")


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
        where = [] if data_dir is None else ["--data-dir", data_dir]
        command = quoting.command("runsets", "gc", *where)
        output.show(f"`{command}` frees the cached runs that no snapshot lists any more.")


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


def _diff_rows(found: "Diff") -> list[tuple[str, str, str]]:
    rows = [("added", name, "") for name in found.added]
    rows += [("removed", name, "") for name in found.removed]
    rows += [("changed", run.name, run.reason) for run in found.changed]
    rows += [("renamed", run.name, f"was {run.before}") for run in found.renamed]
    changes_by_title = {
        "moved": found.moved,
        "examples": found.splits,
        "feature": found.features,
        "setting": found.settings,
    }
    for title, changes in changes_by_title.items():
        for change in changes:
            rows.append((title, change.name, f"{_text(change.before)} -> {_text(change.after)}"))
    return rows


def _findings(found: "Verification") -> list[str]:
    """Returns a line for each restored and each damaged file."""
    lines = [f"restored: {path}" for path in found.restored[:_MOST_LINES]]
    if len(found.restored) > _MOST_LINES:
        lines.append(f"restored: {len(found.restored) - _MOST_LINES:,} more files")
    for damage in found.damage:
        subject = damage.file
        if damage.runs:
            subject += f" ({plural(len(damage.runs), 'run')} {abridged(damage.runs)})"
        lines.append(f"damaged: {subject} {damage.problem}")
    runs = found.damaged_runs
    if runs:
        lines.append(f"{count(len(runs), 'damaged run')}: {', '.join(runs)}")
    return lines


def _verdict(found: "Verification", arguments: str, *, repair: bool) -> str:
    if found.successor:
        return f"Published {found.successor} in place of the damaged {found.dataset}."
    if not found.ok:
        advice = "" if repair else f" Try `runsets verify {arguments} --repair`."
        return f"{found.dataset} is damaged.{advice}"
    facts = [count(found.runs, "run"), count(found.examples, "example")]
    if found.deep:
        facts.append("all decoded")
    facts.append(byte_size(found.bytes))
    return f"{found.dataset} is intact: {', '.join(facts)}."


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
    listed = removed.snapshots
    if removed.dry_run:
        listed += removed.runs + removed.temporary
    for name in listed:
        output.show(f"  {name}")
    what = ", ".join(count(len(group), noun) for noun, group in groups.items() if group)
    verb = "Would remove" if removed.dry_run else "Removed"
    freed = f"{what}, freeing {byte_size(removed.freed_bytes)}" if what else "nothing"
    output.show(f"{verb} {freed}.")


def _text(value: object) -> str:
    if value is None:
        return "none"
    if isinstance(value, str) and value:
        return value
    return json.dumps(value, ensure_ascii=False)
