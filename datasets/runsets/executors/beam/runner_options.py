"""A Beam runner and its options, from any of the forms in which users give them."""

import argparse
import contextlib
import copy
import importlib.util
import json
import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from apache_beam.options import pipeline_options
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners import runner as runners

from runsets.arguments import strings
from runsets.errors import UsageError, suggestion

LOCAL, DASK, DATAFLOW = "FnApiRunner", "DaskRunner", "DataflowRunner"

# Beam's default. It fetches Prism from the internet, and failing that uses FnApiRunner.
_DIRECT = "SwitchingDirectRunner"
_NAMES = [LOCAL, DASK, DATAFLOW, "DirectRunner", "BundleBasedDirectRunner", "PortableRunner"]
_NAMES += ["FlinkRunner", "SparkRunner", "PrismRunner"]
_REFUSED = {
    "dataflow_job_file": "Beam writes the file and still submits the job. Use dry_run=true",
    "template_location": "a template would repeat one build's plan, and publish nothing",
    "streaming": "a build is a batch job",
}


def resolve(runner: Any, given: Any) -> tuple[Any, Any]:
    """Returns a PipelineRunner that downloads no Prism, and checked options of its own.

    `runner` is a name, an instance, or None to look in the options. Those are a dict,
    `KEY=VALUE` or `--flag` strings, or a PipelineOptions.
    """
    if isinstance(given, PipelineOptions):
        with _bad_values_refused():
            named = given.view_as(pipeline_options.StandardOptions).runner
        # The runner comes first, since importing it defines its options.
        runner = _runner(runner or named)
        options = copy.deepcopy(given, {id(named): named})
    else:
        pairs = _pairs(given)
        runner = _runner(runner or dict(pairs).get("runner"))
        options = PipelineOptions(_flags([pair for pair in pairs if pair[0] != "runner"]))
    _check(runner, options)
    options.view_as(pipeline_options.StandardOptions).runner = type(runner).__name__
    return runner, options


def is_a(runner: object, name: str) -> bool:
    """Returns whether a runner is of the class so named, without importing that."""
    return any(cls.__name__ == name for cls in type(runner).__mro__)


def is_dry_run(options: Any) -> bool:
    return _truth(options.view_as(pipeline_options.TestOptions).dry_run) is not False


def refuse_download(runner: Any, options: Any) -> None:
    """Raises UsageError if the runner would fetch Prism."""
    fetching = any(is_a(runner, name) for name in (_DIRECT, "PrismRunner", "InteractiveRunner"))
    if fetching and not options.view_as(pipeline_options.PrismRunnerOptions).prism_location:
        raise UsageError(
            f"{type(runner).__name__.removeprefix('Switching')} would download and run Beam's "
            f"Prism program. Use {LOCAL}, or name a copy with the Beam option prism_location."
        )


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Keeps Beam from setting up logging to stderr. Logging that the user set up is left alone."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def _runner(given: Any) -> Any:
    runner = _named(given or LOCAL) if isinstance(given, str | None) else given
    if not isinstance(runner, runners.PipelineRunner):
        raise UsageError(f"--runner: found {given!r}, expected a name or a PipelineRunner.")
    return _named(LOCAL) if is_a(runner, _DIRECT) else runner


def _named(name: str) -> Any:
    if name.lower() in ("dask", DASK.lower()):
        if not importlib.util.find_spec("distributed"):
            raise UsageError(f"{DASK} needs `pip install 'dask[distributed]'`.")
        name = f"apache_beam.runners.dask.dask_runner.{DASK}"
    try:
        return runners.create_runner(name)
    except (ValueError, AttributeError) as error:
        raise UsageError(f"Unknown Beam runner {name!r}. {suggestion(name, _NAMES)}") from error
    except ImportError as error:
        raise UsageError(f"The Beam runner {name} cannot be loaded: {error}.") from error


def _pairs(given: Any) -> list[tuple[str, Any]]:
    """Returns each option's name and value, which is None for a bare flag."""
    pairs: list[tuple[str, Any]] = []
    if isinstance(given, Mapping):
        for key, value in given.items():
            values = value if isinstance(value, list | tuple) else [value]
            pairs += [(key.removeprefix("--"), each) for each in values if each is not None]
        return pairs
    awaits_value = False
    for text in strings(given):
        if awaits_value and not text.startswith("--"):
            pairs[-1] = (pairs[-1][0], text)
        else:
            key, equals, value = text.removeprefix("--").partition("=")
            pairs.append((key.strip(), value if equals else None))
        awaits_value = text.startswith("--") and "=" not in text
    return pairs


def _flags(pairs: list[tuple[str, Any]]) -> list[str]:
    """Returns Beam's command line, on which a switch takes no value."""
    parser, flags = _parser(), []
    for key, value in pairs:
        truth = _truth(value)
        if value is None:
            flags.append("--dry_run=true" if key == "dry_run" else f"--{key}")
        elif truth is None or not _is_switch(parser, key):
            flags.append(f"--{key}={json.dumps(value) if isinstance(value, dict) else value}")
        elif truth:
            flags.append(f"--{key}")
        elif _is_switch(parser, f"no_{key}"):
            flags.append(f"--no_{key}")
    parser.parse_known_args(flags)
    return flags


def _truth(value: object) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower())


def _is_switch(parser: argparse.ArgumentParser, key: str) -> bool:
    try:
        return not parser.parse_known_args([f"--{key}"])[1]
    except UsageError:
        return False


def _parser() -> argparse.ArgumentParser:
    """Returns Beam's parser of all its options, made to raise instead of exiting."""

    def refuse(message: str) -> NoReturn:
        raise UsageError(f"--beam-option: {message}.")

    parsers: list[Any] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    parsers[0].error = refuse
    parser: argparse.ArgumentParser = parsers[0]
    return parser


@contextlib.contextmanager
def _bad_values_refused() -> Iterator[None]:
    try:
        yield
    except SystemExit as error:  # argparse has printed the reason.
        raise UsageError("Beam could not parse its options.") from error


def _check(runner: Any, options: Any) -> None:
    with _bad_values_refused():
        known = options.get_all_options()
        unknown = options.get_all_options(retain_unknown_options=True).keys() - known.keys()
    # A job server, such as Flink's, has options that only it knows.
    if unknown and not is_a(runner, "PortableRunner"):
        names = re.findall(r"--(\w+)", _parser().format_usage())
        raise UsageError(f"Unknown Beam option {min(unknown)}. {suggestion(min(unknown), names)}")
    for key, reason in _REFUSED.items():
        if known[key]:
            raise UsageError(f"The Beam option {key} is refused: {reason}.")
    refuse_download(runner, options)
    # To Beam, the text `false` is true.
    options.view_as(pipeline_options.TestOptions).dry_run = is_dry_run(options)
