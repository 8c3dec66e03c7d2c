"""The forms in which a runner and its options are given."""

import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner, DirectRunner

import runsets
from runsets.executors.beam import runner_options

EXPECTED = {
    "runner": "BundleBasedDirectRunner",
    "direct_num_workers": 3,
    "experiments": ["a", "b=c"],
    "no_auth": True,
    "use_public_ips": False,
}
FLAGS = ["--direct_num_workers", "3", "--experiments=a", "--experiments=b=c", "--no_auth"]
FLAGS += ["--no_use_public_ips", "--runner=BundleBasedDirectRunner"]
PAIRS = ["direct_num_workers=3", "experiments=a", "experiments=b=c", "no_auth=true"]
PAIRS += ["use_public_ips=false", "runner=bundlebaseddirect", "streaming=false", "dry_run=false"]


@pytest.mark.parametrize(
    "given",
    [
        EXPECTED,
        FLAGS,
        PAIRS,
        PipelineOptions(FLAGS),
        PipelineOptions([], **EXPECTED | {"runner": BundleBasedDirectRunner()}),
    ],
)
def test_every_form_of_options_means_the_same(given):
    runner, options = runner_options.resolve(None, given)
    assert type(runner) is BundleBasedDirectRunner
    assert options.get_all_options(drop_default=True) == EXPECTED


@pytest.mark.parametrize(
    ("runner", "options"),
    [
        (None, ["direct_num_workers=2"]),
        (None, PipelineOptions([])),
        (None, {"runner": "DirectRunner"}),
        ("direct", None),
        ("TestDirectRunner", None),
        ("SwitchingDirectRunner", None),
        (DirectRunner(), None),
        ("FnApiRunner", ["runner=PrismRunner"]),
    ],
)
def test_the_default_runner_is_one_that_downloads_nothing(runner, options):
    assert type(runner_options.resolve(runner, options)[0]).__name__ == "FnApiRunner"


def test_the_callers_options_are_not_changed():
    given = PipelineOptions(["--runner=DirectRunner"])
    runner_options.resolve(None, given)
    assert given.get_all_options(drop_default=True) == {"runner": "DirectRunner"}


@pytest.mark.parametrize(
    ("runner", "options", "message"),
    [
        ("DataflowRuner", None, "Unknown Beam runner 'DataflowRuner'. Did you mean DataflowRunner"),
        ("no.such.Runner", None, "cannot be loaded"),
        (3, None, "expected a name or a PipelineRunner"),
        ("PrismRunner", None, "would download .* prism_location"),
        (None, ["regoin=x"], "Unknown Beam option regoin. Did you mean region"),
        (None, PipelineOptions(["--runer=x"]), "Unknown Beam option runer. Did you mean runner"),
        (None, ["direct_num_workers=many"], "direct_num_workers: invalid int value: 'many'"),
        (None, ["project"], "project: expected one argument"),
        (None, ["no_auth=maybe"], "no_auth.*maybe"),
        (None, ["template_location=x"], "template_location is refused"),
        (None, ["--streaming"], "streaming is refused"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(project, runner, options, message):
    with pytest.raises(runsets.UsageError, match=message):
        project.build(runner=runner, beam_options=options)
    assert not project.data_dir.exists()
