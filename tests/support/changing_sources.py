"""A model of what users do to a dataset's sources and settings, and of what it must then hold."""

import pathlib
import shutil
import tempfile

import hypothesis
from hypothesis.stateful import RuleBasedStateMachine

import runsets
from projects import records, splits_of


class Changes(RuleBasedStateMachine):
    """Checks the promises at each `build`. Subclasses make the changes, and give these two:

    `whole_truth()` returns the keywords for a build from scratch.
    `expected()` returns the examples that the dataset must hold, as `identify` names them.
    """

    def __init__(self):
        super().__init__()
        self.folder = pathlib.Path(tempfile.mkdtemp())
        self.data_dir = self.folder / "data"
        self.held_out = {}  # The guise that each example last had.

    def teardown(self):
        shutil.rmtree(self.folder)

    def attempt(self, **changes):
        defaults = {"name": "set", "data_dir": self.data_dir, "workers": 0, "progress": False}
        return runsets.build(**defaults | changes)

    def build(self, **changes):
        """Builds with these changes, confirms if asked to, and checks the result."""
        snapshots = sorted(self.data_dir.glob("runset/set/*.0.0"))
        question = ""
        try:
            result = self.attempt(**changes)
        except runsets.ConfirmationError as error:
            assert sorted(self.data_dir.glob("runset/set/*.0.0")) == snapshots
            question = " ".join(error.result.errors)
            result = self.attempt(yes=True, **changes)
        found = {split: self.examples(result.path, split) for split in result.splits}
        assert sorted(each for split in found.values() for each in split) == self.expected()
        self.check_against_scratch(result)

        self.check_for_leaks(found, question)
        return found

    def check_for_leaks(self, found, question):
        trained = found.get("train", ())
        if "to train)" in question:  # Agreeing to lose runs is not agreeing to move any.
            agreed = set(map(self.subject, trained))
            self.held_out = {
                k: v for k, v in self.held_out.items() if self.subject(k) not in agreed
            }
        for example in self.held_out.keys() & trained:
            assert self.held_out.pop(example).isdisjoint(self.guise(example))
        self.held_out |= {example: self.guise(example) for example in found.get("test", ())}

    def subject(self, example):
        """Returns what an example's versions share. To move one is to move them all."""
        return example

    def guise(self, example):
        """Returns the traits by which an example can be followed, while it keeps one of them."""
        return {"content"}

    def examples(self, path, split):
        return [self.identify(example) for example in runsets.open(path, split=split)]

    def check_against_scratch(self, result):
        scratch = self.attempt(data_dir=self.folder / "scratch", **self.whole_truth())
        assert records(result.path) == records(scratch.path)
        # A pin, which fills an empty split, depends on the order in which the runs came.
        pins = {
            pin for each in (result, scratch) for pin in runsets.info(each.path).settings["pins"]
        }
        assert {name for name, _ in splits_of(result).items() ^ splits_of(scratch).items()} <= pins
        shutil.rmtree(self.folder / "scratch")


def seeded(examples, steps):
    """Returns the settings with which a machine takes the same steps every time."""
    return hypothesis.settings(
        max_examples=examples,
        stateful_step_count=steps,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
