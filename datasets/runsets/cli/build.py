"""`runsets build`."""

import functools
import logging
import sys
from collections.abc import Callable
from typing import Any

import click

import runsets
from runsets.cli import output, summary
from runsets.pipeline import results
from runsets.pipeline.results import BuildError, BuildResult, ConfirmationError
from runsets.pipeline.settings import SETTINGS, Takes

# The flags under each heading of `--help`, in order. Any that is not here comes last.
_HEADINGS = {
    "Usual options": "--name --data-dir --kind --option --preset --split --dry-run",
    "Choosing runs": "--add --exclude --exclude-where --on-error --ready --min-age",
    "Choosing splits": "--group-by --assign --assign-where --hold --balance-by",
    "Editing examples": "--rename --table --set --map --drop --cast --resize --encode",
    "Your own code": "--depends --code-version",
    "Storing": "--layout --seed --reshuffle --file-format --supervised-keys --keep",
    "Building again": "--file --reset --reset-features --rehash --yes",
    "Where the work is done": "--workers --runner --beam-option",
}


class _GroupedCommand(click.Command):
    """A command whose help lists its flags under `_HEADINGS`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {}
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx)
            if row is not None and isinstance(parameter, click.Option):
                rows[parameter.opts[0]] = row
        for heading, flags in _HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl([rows.pop(flag) for flag in flags.split()])
        with formatter.section("Other options"):
            formatter.write_dl(list(rows.values()))


def _settings(command: Callable[..., None]) -> Callable[..., None]:
    """Adds a flag for each of the build's settings."""
    for name, setting in reversed(SETTINGS.items()):
        flag, _, metavar = setting.usage.partition(" ")
        if setting.takes is Takes.NOTHING:
            option = click.option(flag, name, is_flag=True, help=setting.help)
        elif setting.takes is Takes.TEXT_EACH_TIME:
            text = f"{setting.help} Repeatable."
            option = click.option(flag, name, multiple=True, metavar=metavar, help=text)
        else:
            kind = int if setting.takes is Takes.INTEGER else str
            option = click.option(flag, name, type=kind, metavar=metavar, help=setting.help)
        command = option(command)
    return command


@click.command(cls=_GroupedCommand)
@click.argument("source", nargs=-1)
@click.option(
    "--name", metavar="NAME", help="The dataset's name. Default: the source's folder name."
)
@_settings
@output.executing
@click.option("--dry-run", is_flag=True, help="Print the plan, and write nothing.")
@click.option("--yes", is_flag=True, help="Confirm a build that drops or moves published runs.")
@output.common
def build(as_json: bool, **arguments: Any) -> None:
    """Convert new and changed runs, and publish a snapshot.

    A run is one render or recording, and a snapshot is one version of the dataset. A SOURCE is a
    run, a folder of runs at any depth, a glob or a bucket URL. LABEL=PATH prefixes its runs' names.

    The sources and the settings that shape the data are inherited from the dataset's last
    build, so `runsets build --name NAME` refreshes it.

    \b
      runsets build renders/ --name scenes
      runsets build episodes/ --name kitchen --preset vla
      runsets build recordings/ --kind my_builder.py
    """
    # The report below says all that is logged, in order.
    logging.getLogger("runsets").addHandler(logging.NullHandler())
    attempt = functools.partial(runsets.build, **arguments)
    try:
        try:
            result = attempt()
        except ConfirmationError as error:
            if as_json or not _confirmed_at_the_terminal(error.result):
                raise
            result = attempt(yes=True)
    except BuildError as error:
        result = error.result
    # A refresh that changes nothing need not explain the preset again.
    explains_preset = result.published or bool(arguments["preset"])
    _report(result, as_json=as_json, explains_preset=explains_preset)
    raise click.exceptions.Exit(0 if result.dataset else 1)


def _confirmed_at_the_terminal(result: BuildResult) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    output.note("\n".join([summary.plan(result), *result.errors[:-1]]))
    if not click.confirm("Go on?", err=True):
        output.note("Nothing was published.")
        raise click.exceptions.Exit(1)
    return True


def _report(result: BuildResult, *, as_json: bool, explains_preset: bool) -> None:
    text = output.note if as_json else output.show
    text("\n".join([*result.remarks, summary.plan(result)]))
    for message in results.cautions(result):
        output.note(f"warning: {message}")
    for message in results.failures(result):
        output.note(f"{'skipped' if result.dataset else 'error'}: {message}")
    if result.dataset:
        if result.notes and explains_preset:
            text("\n  ".join(["The preset made these changes:", *result.notes]))
        text(summary.closing(result))
        if result.trainer and explains_preset:
            text(f"\n{result.trainer}")
    if as_json:
        output.print_json(result.to_json())
