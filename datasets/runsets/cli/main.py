"""The `runsets` command: its subcommands, and its exit status."""

import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

import click

from runsets.cli import build, catalog, copy, export, maintenance, output, query, reports
from runsets.errors import RunsetsError, UsageError
from runsets.executors.local import LocalExecutor
from runsets.fs.os_errors import access_errors
from runsets.pipeline.results import BuildResult


@click.group(
    commands=[
        *(build.build, catalog.ls, catalog.info, copy.copy, export.export, query.query),
        *(maintenance.diff, maintenance.verify, maintenance.rm, maintenance.gc),
        *(reports.report, reports.show, reports.card),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=output.DATASET_HELP,
)
@click.version_option(package_name="runsets", message="runsets %(version)s")
def _app() -> None:
    """Turn simulation and sensor runs into one current TensorFlow Datasets dataset."""


def main() -> None:
    # Without its GCP extra, Beam warns about BigQuery on import. That also gives the root logger a
    # handler, which would repeat what the commands print.
    logging.getLogger().addFilter(lambda record: "apitools not found" not in str(record.msg))
    logging.getLogger("runsets").propagate = False
    # By default, the objects of 100,000 runs are searched for cycles again and again.
    gc.set_threshold(100_000)
    LocalExecutor.may_fork = True
    status = run(sys.argv[1:])
    gc.freeze()  # Nor need they be searched on the way out.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Runs a command. Returns 0 when done, 1 for bad data or a failed check, 2 for bad usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    output.show_progress()
    try:
        with access_errors():
            return int(_app(list(arguments), prog_name="runsets", standalone_mode=False) or 0)
    except RunsetsError as error:
        output.note(f"error: {error}")
        message = str(error)
        status = 2 if isinstance(error, UsageError) else 1
    except (click.Abort, KeyboardInterrupt):
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except click.ClickException as error:
        error.show()
        message = error.format_message()
        status = 2
    if "--json" in arguments:
        if arguments[0] == "build":
            output.print_json(BuildResult(errors=(message,)).to_json())
        else:
            output.print_json({"errors": [message]})
    return status
