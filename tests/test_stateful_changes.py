"""Sources, names, options, edits and code change in seeded random order.

After every step the dataset equals a build from scratch, and nothing that was once held out is in
train unless a question said so.
"""

import dataclasses
import os

import h5py
import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

import runsets
from changing_sources import Changes, seeded

SCRIPT = """
import stateful_helper

def tidy(example):
    return {**example, "code": stateful_helper.answer()}
"""
RECORDINGS = st.sampled_from([0, 1])


@dataclasses.dataclass
class Recording:
    """A file, which each of two sources has. `takes` counts how often each episode was redone."""

    name: str
    takes: dict[int, int]
    absent: set[int] = dataclasses.field(default_factory=set)
    is_there: bool = True


class Recordings(Changes):
    """Each episode's actions say which source, file, episode and take it is."""

    @initialize()
    def start(self):
        self.recordings = [Recording(name, dict.fromkeys(range(4), 0)) for name in "ab"]
        self.source, self.label, self.code = 0, "", 0
        self.options, self.edits, self.rules = {}, {}, {}
        self.split = "train=0.5,test=0.5"
        for number in range(2):
            self.write(number)
        (self.folder / "tidy.py").write_text(SCRIPT)
        self.write_code()
        self.build(**self.whole_truth())

    def path(self, number, source, ending="hdf5"):
        return self.folder / f"source{source}" / f"{self.recordings[number].name}.{ending}"

    def write(self, number):
        """Writes a recording into both sources, with the same size and time."""
        recording = self.recordings[number]
        for source in range(2):
            path = self.path(number, source)
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)
            if not recording.is_there:
                continue
            with h5py.File(path, "w") as file:
                for demo in recording.takes.keys() - recording.absent:
                    actions = [[source, number, demo, recording.takes[demo]]]
                    file[f"data/demo_{demo}/actions"] = np.array(actions)
                    file[f"data/demo_{demo}/rewards"] = np.zeros(1)
            os.utime(path, (1e9, 1e9))
            self.path(number, source, "done").touch()

    def write_code(self):
        path = self.folder / "stateful_helper.py"
        path.write_text(f"def answer():\n    return {self.code}\n")
        os.utime(path, (1e9, 1e9))

    def labelled_source(self):
        folder = self.folder / f"source{self.source}"
        return {self.label: folder} if self.label else folder

    def run_name(self, file, demo):
        return f"{self.label}/{file}.hdf5/demo_{demo}".lstrip("/")

    def whole_truth(self):
        names = {self.run_name(*place): what for place, what in self.rules.items()}
        return {
            "source": self.labelled_source(),
            "options": self.options,
            "split": self.split,
            "ready": "*.done",
            "map": f"{self.folder}/tidy.py:tidy",
            "exclude": [name for name, what in names.items() if what == "exclude"],
            "assign": [f"{what}={name}" for name, what in names.items() if what != "exclude"],
            **self.edits,
        }

    def identify(self, example):
        assert example["code"] == self.code
        assert ("rewards" in example) == (not self.options.get("drop"))
        assert example.get("site") == self.edits.get("set", {}).get("site")
        return tuple(map(int, example["actions"][0]))

    def subject(self, example):
        return example[1:3]

    def guise(self, example):
        return {self.recordings[example[1]].name, ("content", self.options.get("drop"))}

    def expected(self):
        return sorted(
            (self.source, number, demo, take)
            for number, recording in enumerate(self.recordings)
            for demo, take in recording.takes.items()
            if recording.is_there and demo not in recording.absent
            if self.rules.get((recording.name, demo)) != "exclude"
        )

    def build(self, **changes):
        for split, examples in super().build(**changes).items():
            for _, number, demo, _ in examples:
                assert self.rules.get((self.recordings[number].name, demo), split) == split

    @rule()
    def swap_source(self):
        self.source = 1 - self.source
        self.build(source=self.labelled_source())

    @rule(label=st.sampled_from(["lab", "farm"]))
    def change_label(self, label):
        self.label = label
        self.build(source=self.labelled_source())

    @rule(block=st.sampled_from([None, 2, 3]))
    def change_block(self, block):
        self.options["block"] = block
        self.build(options={"block": block})

    @rule()
    def change_option(self):
        self.options["drop"] = None if self.options.get("drop") else "rewards"
        self.build(options={"drop": self.options["drop"]})

    @rule(
        edit=st.sampled_from([{"set": {"site": 1}}, {"set": {"site": 2}}, {"cast": "actions=int8"}])
    )
    def change_edit(self, edit):
        self.edits |= edit
        self.build(**edit)

    @rule()
    def change_code(self):
        self.code = (self.code + 1) % 3
        self.write_code()
        self.build()

    @rule(split=st.sampled_from(["train=0.3,test=0.7", "train=0.8,test=0.2"]))
    def change_ratios(self, split):
        self.split = split
        self.build(split=split)

    @rule(
        number=RECORDINGS,
        demo=st.integers(1, 3),
        what=st.sampled_from(["exclude", "test", "train"]),
    )
    def add_rule(self, number, demo, what):
        place = (self.recordings[number].name, demo)
        if self.rules.get(place) != "exclude":
            self.rules[place] = what
        name = self.run_name(*place)
        self.build(**({"exclude": name} if what == "exclude" else {"assign": {what: name}}))

    @precondition(lambda self: self.rules)
    @rule()
    def forget_rules(self):
        self.rules = {}
        self.build(reset=True, **self.whole_truth())

    @rule(number=RECORDINGS, demo=st.integers(0, 5))
    def record_episode(self, number, demo):
        takes = self.recordings[number].takes
        takes[demo] = takes.get(demo, -1) + 1
        self.write(number)
        self.build()

    @rule(number=RECORDINGS, demo=st.integers(1, 3))
    def remove_or_restore_episode(self, number, demo):
        self.recordings[number].absent ^= {demo}
        self.write(number)
        self.build()

    @rule()
    def remove_or_restore_file(self):
        self.recordings[1].is_there ^= True
        self.write(1)
        self.build()

    @rule(number=RECORDINGS)
    def rename_file(self, number):
        for source in range(2):
            self.path(number, source).unlink(missing_ok=True)
        self.recordings[number].name += "x"
        self.write(number)
        self.build()

    @rule(number=RECORDINGS)
    def build_beside_a_half_written_file(self, number):
        self.path(number, self.source, "done").unlink(missing_ok=True)
        self.path(number, self.source).write_bytes(self.path(0, 1 - self.source).read_bytes()[:999])
        result = self.attempt()
        assert not result.published
        assert {run.status for run in result.runs} - {"reused"} == {"waiting"}
        self.write(number)
        self.build()

    @rule()
    def collect_garbage(self):
        runsets.gc(data_dir=self.data_dir, keep=1)
        self.build()


TestRecordings = Recordings.TestCase
TestRecordings.settings = seeded(examples=6, steps=20)
