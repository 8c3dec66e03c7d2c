"""The settings of a build, each declared once, in `Keywords`.

From a declaration follow the keyword of `runsets.build` and `BuildRunset`, the field of
`RunsetConfig`, the flag of `runsets build`, and how the next build inherits it. A setting that is
inherited is stored in the field of the same name in `store.manifest.Settings`.
"""

import dataclasses
import datetime
import enum
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias, TypedDict

from runsets.arguments import Pairs
from runsets.edits import arguments as edits
from runsets.fs import files
from runsets.pipeline import rule_values
from runsets.pipeline import setting_values as values
from runsets.store import layout

# A function of one example, or its name as `FILE.py:FUNCTION` or `package.module:FUNCTION`.
Function: TypeAlias = str | Callable[[Any], Any]


class Takes(enum.Enum):
    """What follows a flag on the command line."""

    NOTHING = enum.auto()
    TEXT = enum.auto()
    INTEGER = enum.auto()
    TEXT_EACH_TIME = enum.auto()


class Republishes(enum.Enum):
    """When a setting's change calls for a new snapshot though every run stays as it is."""

    NEVER = enum.auto()
    ALWAYS = enum.auto()
    WHEN_PACKED = enum.auto()


@dataclasses.dataclass(frozen=True)
class Setting:
    """The declaration of one setting.

    Attributes:
      usage: The flag and what it takes, as help shows them.
      merge: Checks a value that was given, and returns what is stored, given also the inherited
        value. None for a setting that holds for one build only.
    """

    usage: str
    help: str
    takes: Takes = Takes.TEXT
    merge: Callable[[Any, Any], object] | None = None
    republishes: Republishes = Republishes.NEVER

    @property
    def default(self) -> bool | None:
        """The value that stands for "not given"."""
        return False if self.takes is Takes.NOTHING else None


class Keywords(TypedDict, total=False):
    """The settings as they are given. One that is None is inherited."""

    add: Annotated[
        bool,
        Setting(
            "--add",
            "Add these sources to the dataset's, instead of replacing them.",
            takes=Takes.NOTHING,
        ),
    ]
    kind: Annotated[
        files.PathLike | type | None,
        Setting(
            "--kind KIND",
            "The runs' format: kubric, movi_a to movi_f, klevr, l5kit, womd, hdf5, lerobot, tfds "
            "or files. Default: detected. "
            "Or your own TFDS builder or Reader, as FILE.py, FILE.py:CLASS or MODULE:CLASS.",
            merge=lambda given, old: given or old,
        ),
    ]
    options: Annotated[
        Pairs | None,
        Setting(
            "--option KEY=VALUE",
            "An option of that kind, such as clip=16; KEY= unsets it.",
            takes=Takes.TEXT_EACH_TIME,
            merge=values.merge_options,
        ),
    ]
    preset: Annotated[
        str | None,
        Setting(
            "--preset vla",
            "Store episodes as OpenVLA, OpenVLA-OFT and Octo read them.",
            merge=lambda given, old: values.preset(given),
        ),
    ]
    rename: Annotated[
        Pairs | None,
        Setting(
            "--rename OLD=NEW",
            "Move a field or a group of fields.",
            takes=Takes.TEXT_EACH_TIME,
            merge=edits.merge_rename,
        ),
    ]
    table: Annotated[
        files.PathLike | Sequence[files.PathLike] | None,
        Setting(
            "--table FILE",
            "Add fields from a CSV or JSONL file that has a column `run`.",
            takes=Takes.TEXT_EACH_TIME,
            merge=edits.merge_names,
        ),
    ]
    set: Annotated[
        Pairs | None,
        Setting(
            "--set PATH=JSON",
            "Add a constant where the field is absent. Text needs no quotes.",
            takes=Takes.TEXT_EACH_TIME,
            merge=edits.merge_set,
        ),
    ]
    map: Annotated[
        Function | Sequence[Function] | None,
        Setting(
            "--map FILE.py:FUNCTION",
            "Pass each example through a function.",
            takes=Takes.TEXT_EACH_TIME,
            merge=edits.merge_names,
        ),
    ]
    depends: Annotated[
        files.PathLike | Sequence[files.PathLike] | None,
        Setting(
            "--depends FILE",
            "A file or folder that your code reads. A change in it converts again.",
            takes=Takes.TEXT_EACH_TIME,
            merge=edits.merge_depends,
        ),
    ]
    code_version: Annotated[
        str | int | None,
        Setting(
            "--code-version TEXT",
            "Stands for what your code uses and runsets cannot see. Change it to convert again.",
            merge=lambda given, old: str(given) or None,
        ),
    ]
    drop: Annotated[
        str | Sequence[str] | None,
        Setting(
            "--drop PATH",
            "Leave out a field or a group of fields.",
            takes=Takes.TEXT_EACH_TIME,
            merge=edits.merge_drop,
        ),
    ]
    cast: Annotated[
        Pairs | None,
        Setting(
            "--cast PATH=DTYPE",
            "Store numbers in another dtype, rounding if need be.",
            takes=Takes.TEXT_EACH_TIME,
            merge=edits.merge_cast,
        ),
    ]
    resize: Annotated[
        Pairs | None,
        Setting(
            "--resize PATH=HxW",
            "Store pictures at another size.",
            takes=Takes.TEXT_EACH_TIME,
            merge=edits.merge_resize,
        ),
    ]
    encode: Annotated[
        Pairs | None,
        Setting(
            "--encode PATH=FORMAT",
            "Store pictures as png, jpeg or jpeg:QUALITY.",
            takes=Takes.TEXT_EACH_TIME,
            merge=edits.merge_encode,
        ),
    ]
    supervised_keys: Annotated[
        str | Sequence[str] | None,
        Setting(
            "--supervised-keys INPUT,TARGET",
            "The features that as_supervised=True gives. Default: the source's own.",
            merge=lambda given, old: values.supervised_keys(given),
            republishes=Republishes.ALWAYS,
        ),
    ]
    split: Annotated[
        Pairs | None,
        Setting(
            "--split RATIOS",
            "The splits' shares. Default: the source's own splits, else train=0.9,test=0.1.",
            merge=lambda given, old: values.ratios(given) if given else old,
        ),
    ]
    group_by: Annotated[
        str | None,
        Setting(
            "--group-by REGEX",
            "Runs whose names give the same match share a split.",
            merge=lambda given, old: values.group_pattern(given),
        ),
    ]
    assign: Annotated[
        Pairs | None,
        Setting(
            "--assign SPLIT=GLOB",
            "Put the runs whose names match in a split.",
            takes=Takes.TEXT_EACH_TIME,
            merge=values.merge_assign,
        ),
    ]
    exclude: Annotated[
        str | Sequence[str] | None,
        Setting(
            "--exclude GLOB",
            "Leave out the runs whose names match.",
            takes=Takes.TEXT_EACH_TIME,
            merge=values.merge_exclude,
        ),
    ]
    assign_where: Annotated[
        Pairs | None,
        Setting(
            "--assign-where SPLIT=SQL",
            "Put a run with any matching example in a split, and its group with it.",
            takes=Takes.TEXT_EACH_TIME,
            merge=rule_values.merge_assign_where,
        ),
    ]
    exclude_where: Annotated[
        str | Sequence[str] | None,
        Setting(
            "--exclude-where SQL",
            "Leave out a run with any matching example.",
            takes=Takes.TEXT_EACH_TIME,
            merge=rule_values.merge_exclude_where,
        ),
    ]
    hold: Annotated[
        Pairs | None,
        Setting(
            "--hold SPLIT=N",
            "Choose N unpublished runs, or groups of runs, and keep them in a split.",
            takes=Takes.TEXT_EACH_TIME,
            merge=rule_values.merge_hold,
        ),
    ]
    balance_by: Annotated[
        str | None,
        Setting(
            "--balance-by SQL",
            "Spread the groups that --hold chooses evenly over this expression's values.",
            merge=lambda given, old: rule_values.balance_by(given),
        ),
    ]
    ready: Annotated[
        str | None,
        Setting(
            "--ready GLOB",
            "Leave a run for a later build until it has such a file.",
            merge=lambda given, old: values.ready_glob(given),
        ),
    ]
    min_age: Annotated[
        str | float | datetime.timedelta | None,
        Setting(
            "--min-age DURATION",
            "Leave a run for a later build until it has been unchanged this long, such as 10m.",
            merge=lambda given, old: values.min_age(given),
        ),
    ]
    on_error: Annotated[
        str | None,
        Setting(
            "--on-error fail|skip",
            "On a bad run, publish nothing (default) or leave it out.",
            merge=lambda given, old: values.choice("--on-error", given or old, ("fail", "skip")),
        ),
    ]
    layout: Annotated[
        str | None,
        Setting(
            "--layout link|pack",
            "Link each run's shards (default), or shuffle into even shards.",
            merge=lambda given, old: values.choice("--layout", given or old, layout.LAYOUTS),
            republishes=Republishes.ALWAYS,
        ),
    ]
    file_format: Annotated[
        str | None,
        Setting(
            "--file-format FORMAT",
            "tfrecord (default) or array_record.",
            merge=lambda given, old: values.file_format_name(given or old),
            republishes=Republishes.ALWAYS,
        ),
    ]
    seed: Annotated[
        int | None,
        Setting(
            "--seed N",
            "The seed of pack's shuffle. Default: 0.",
            takes=Takes.INTEGER,
            merge=lambda given, old: int(given),
            republishes=Republishes.WHEN_PACKED,
        ),
    ]
    reshuffle: Annotated[
        bool,
        Setting(
            "--reshuffle",
            "Write a packed dataset afresh, with all examples of a split shuffled together.",
            takes=Takes.NOTHING,
        ),
    ]
    keep: Annotated[
        int | None,
        Setting(
            "--keep N",
            "After publishing, remove all but the newest N snapshots. Default: 0, which keeps all.",
            takes=Takes.INTEGER,
            merge=lambda given, old: values.snapshots_to_keep(given),
        ),
    ]
    file: Annotated[
        files.PathLike | None,
        Setting("--file FILE.toml", "Take the sources and settings from a file, and inherit none."),
    ]
    reset: Annotated[
        bool, Setting("--reset", "Forget the inherited settings.", takes=Takes.NOTHING)
    ]
    reset_features: Annotated[
        bool,
        Setting(
            "--reset-features",
            "Let the runs' features replace the published ones, and keep the settings.",
            takes=Takes.NOTHING,
        ),
    ]
    rehash: Annotated[
        bool,
        Setting("--rehash", "Trust no file time: hash every run again.", takes=Takes.NOTHING),
    ]


SETTINGS: dict[str, Setting] = {
    name: hint.__metadata__[0] for name, hint in Keywords.__annotations__.items()
}
TYPES: dict[str, object] = {
    name: hint.__origin__ for name, hint in Keywords.__annotations__.items()
}
