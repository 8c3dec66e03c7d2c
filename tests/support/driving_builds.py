"""Building and reading back, for the tests of the driving-log readers."""

import pytest

import runsets


class Builds:
    """Builds one dataset in a test's own data directory."""

    def __init__(self, data_dir):
        self.data_dir = data_dir

    def __call__(self, source, *, on_error="fail", kind=None, **options):
        settings = {"on_error": on_error, "kind": kind, "options": options, "workers": 0}
        settings["progress"] = False
        self.result = runsets.build(source, name="logs", data_dir=self.data_dir, **settings)
        return self.result

    def examples(self, source=None, **options):
        """Returns the examples of all splits, by run and key; first builds `source`, if given."""
        if source is not None:
            self(source, **options)
        views = (runsets.open("logs", split=s, data_dir=self.data_dir) for s in self.result.splits)
        return sorted((example for view in views for example in view), key=_place)

    def failures(self, source, **options):
        """Returns why each run failed, in a build that must fail and publish nothing."""
        with pytest.raises(runsets.BuildError) as caught:
            self(source, **options)
        assert caught.value.result.path is None
        return {run.name: run.reason for run in caught.value.result.runs if run.status == "failed"}


def statuses(result):
    return {run.name: run.status for run in result.runs}


def warnings(result):
    return "\n".join([*result.warnings, *(text for run in result.runs for text in run.warnings)])


def texts(value):
    """Returns text as nested lists of bytes: TFDS gives bytes, and `runsets.open` str."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [texts(item) for item in value]
    return value.encode() if isinstance(value, str) else value


def _place(example):
    return [(len(text), text) for text in (example["origin"]["run"], example["origin"]["key"])]
