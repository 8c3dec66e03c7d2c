"""The settings of a build, each declared once, in `Keywords`.

From a declaration follow the keyword of `runsets.build` and `BuildRunset`, the field of
`RunsetConfig`, the flag of `runsets build`, and how the next build inherits it. A setting that is
inherited is stored in the field of the same name in `store.manifest.Settings`.
"""

import dataclasses
import enum
import math
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypedDict

from runsets.arguments import Pairs, is_unset, pairs, strings
from runsets.errors import UsageError, suggestion
from runsets.store import layout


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


def file_format_name(given: object) -> str:
    """Returns the name of a file format given by name or as TFDS's enum."""
    name = getattr(given, "value", given)
    if name == "parquet":
        raise UsageError(
            "The file format parquet is refused: TFDS 4.9.10 silently drops records in it. "
            "Use tfrecord or array_record."
        )
    return _choice("--file-format", name, layout.FILE_FORMATS)


def _choice(flag: str, value: object, choices: Sequence[str]) -> str:
    if value not in choices:
        raise UsageError(f"{flag} cannot be {value!r}. {suggestion(str(value), choices)}")
    return str(value)


def _merge_options(given: Pairs, old: dict[str, Any]) -> dict[str, Any]:
    options = {**old, **dict(pairs(given, "option"))}
    return {name: value for name, value in options.items() if not is_unset(value)}


def _merge_assign(given: Pairs, old: dict[str, str]) -> dict[str, str]:
    new = {
        glob: layout.check_split_name(split)
        for split, globs in pairs(given, "assign")
        for glob in strings(globs)
    }
    # The last glob that matches wins, so one that is given again moves to the end.
    kept = {glob: split for glob, split in old.items() if glob not in new}
    return {**kept, **new}


def _merge_exclude(given: str | Sequence[str], old: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*old, *strings(given)]))


def _ratios(given: Pairs) -> dict[str, float]:
    if isinstance(given, str):
        if "=" not in given and given[:1].isdigit():
            raise UsageError(f"--split: found {given}, expected a form like train=0.9,test=0.1.")
        several = "=" in given or "," in given
        given = given.split(",") if several else {given: 1}
    items = pairs(given, "split")
    try:
        ratios = {layout.check_split_name(name): _ratio(share) for name, share in items}
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(f"--split: {error}; expected a form like train=0.9,test=0.1.") from error
    if len(ratios) != len(items):
        raise UsageError("--split names one split twice.")
    total = sum(ratios.values())
    if min(ratios.values()) < 0 or not math.isclose(total, 1, abs_tol=1e-3):
        raise UsageError(
            f"--split: the ratios add up to {total:g}; expected ratios of 0 or more that add "
            "up to 1, as in train=0.9,test=0.1."
        )
    return ratios


def _ratio(share: str | float) -> float:
    if isinstance(share, str) and share.endswith("%"):
        return float(share[:-1]) / 100
    return float(share)


def _group_pattern(text: str) -> str | None:
    try:
        re.compile(text)
    except re.error as error:
        raise UsageError(f"--group-by: {text!r} is not a regular expression: {error}.") from error
    return text or None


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
        str | None,
        Setting(
            "--kind KIND",
            "kubric, movi_a to movi_f, klevr, l5kit, womd, hdf5 or tfds. Default: detected.",
            merge=lambda given, old: given or old,
        ),
    ]
    options: Annotated[
        Pairs | None,
        Setting(
            "--option KEY=VALUE",
            "A setting of the kind's reader; KEY= unsets it.",
            takes=Takes.TEXT_EACH_TIME,
            merge=_merge_options,
        ),
    ]
    split: Annotated[
        Pairs | None,
        Setting(
            "--split RATIOS",
            "Default: the source's own splits, else train=0.9,test=0.1.",
            merge=lambda given, old: _ratios(given) if given else old,
        ),
    ]
    group_by: Annotated[
        str | None,
        Setting(
            "--group-by REGEX",
            "Runs whose names give the same match share a split.",
            merge=lambda given, old: _group_pattern(given),
        ),
    ]
    assign: Annotated[
        Pairs | None,
        Setting(
            "--assign SPLIT=GLOB",
            "Put the runs so named in a split.",
            takes=Takes.TEXT_EACH_TIME,
            merge=_merge_assign,
        ),
    ]
    exclude: Annotated[
        str | Sequence[str] | None,
        Setting(
            "--exclude GLOB",
            "Leave out the runs so named.",
            takes=Takes.TEXT_EACH_TIME,
            merge=_merge_exclude,
        ),
    ]
    on_error: Annotated[
        str | None,
        Setting(
            "--on-error fail|skip",
            "On a bad run, publish nothing (default) or leave it out.",
            merge=lambda given, old: _choice("--on-error", given or old, ("fail", "skip")),
        ),
    ]
    layout: Annotated[
        str | None,
        Setting(
            "--layout link|pack",
            "Link each run's shards (default), or shuffle into even shards.",
            merge=lambda given, old: _choice("--layout", given or old, layout.LAYOUTS),
            republishes=Republishes.ALWAYS,
        ),
    ]
    file_format: Annotated[
        str | None,
        Setting(
            "--file-format FORMAT",
            "tfrecord (default) or array_record.",
            merge=lambda given, old: file_format_name(given or old),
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
    reset: Annotated[
        bool, Setting("--reset", "Forget the inherited settings.", takes=Takes.NOTHING)
    ]


SETTINGS: dict[str, Setting] = {
    name: hint.__metadata__[0] for name, hint in Keywords.__annotations__.items()
}
TYPES: dict[str, object] = {
    name: hint.__origin__ for name, hint in Keywords.__annotations__.items()
}
