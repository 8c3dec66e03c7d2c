"""Checking the values that settings are given, and merging them with inherited ones."""

import datetime
import math
import re
from collections.abc import Sequence
from typing import Any

from runsets.arguments import Pairs, is_unset, pairs, strings
from runsets.errors import UsageError, suggestion
from runsets.store import layout

PRESETS = ("vla",)

_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhd]?)")
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def file_format_name(given: object) -> str:
    """Returns the name of a file format given by name or as TFDS's enum."""
    name = getattr(given, "value", given)
    if name == "parquet":
        raise UsageError(
            "The file format parquet is refused: TFDS 4.9.10 silently drops records in it. "
            "Use tfrecord or array_record."
        )
    return choice("--file-format", name, layout.FILE_FORMATS)


def snapshots_to_keep(given: object) -> int | None:
    """Returns None for all."""
    if not str(given).isdecimal():
        raise UsageError(f"--keep: found {given!r:.60}, expected 1 or more, or 0 to keep all.")
    return int(str(given)) or None


def choice(flag: str, value: object, choices: Sequence[str]) -> str:
    if value not in choices:
        raise UsageError(f"{flag} cannot be {value!r}. {suggestion(str(value), choices)}")
    return str(value)


def merge_options(given: Pairs, old: dict[str, Any]) -> dict[str, Any]:
    options = {**old, **dict(pairs(given, "option"))}
    return {name: value for name, value in options.items() if not is_unset(value)}


def merge_assign(given: Pairs, old: dict[str, str]) -> dict[str, str]:
    rules = dict(old)
    for split, globs in pairs(given, "assign"):
        for glob in strings(globs):
            # The last glob that matches wins, so one that is given again moves to the end.
            rules.pop(glob, None)
            rules[glob] = layout.check_split_name(split)
    return rules


def merge_exclude(given: str | Sequence[str], old: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*old, *strings(given)]))


def ratios(given: Pairs) -> dict[str, float]:
    if isinstance(given, str):
        if "=" not in given and given[:1].isdigit():
            raise UsageError(f"--split: found {given}, expected a form like train=0.9,test=0.1.")
        several = "=" in given or "," in given
        given = given.split(",") if several else {given: 1}
    items = pairs(given, "split")
    try:
        shares = {layout.check_split_name(name): _ratio(share) for name, share in items}
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(f"--split: {error}; expected a form like train=0.9,test=0.1.") from error
    if len(shares) != len(items):
        raise UsageError("--split names one split twice.")
    total = sum(shares.values())
    if min(shares.values()) < 0 or not math.isclose(total, 1, abs_tol=1e-3):
        raise UsageError(
            f"--split: the ratios add up to {total:g}; expected ratios of 0 or more that add "
            "up to 1, as in train=0.9,test=0.1."
        )
    return shares


def _ratio(share: str | float) -> float:
    if isinstance(share, str) and share.endswith("%"):
        return float(share[:-1]) / 100
    return float(share)


def group_pattern(text: str) -> str | None:
    try:
        re.compile(text)
    except re.error as error:
        raise UsageError(f"--group-by: {text!r} is not a regular expression: {error}.") from error
    return text or None


def supervised_keys(given: str | Sequence[str]) -> tuple[str, ...]:
    if not given:
        return ()
    names = given.split(",") if isinstance(given, str) else given
    is_text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    keys = tuple(name.strip() for name in names) if is_text else ()
    if len(keys) not in (2, 3) or not all(keys):
        raise UsageError(
            f"--supervised-keys: found {given!r:.60}, expected two features' names, as "
            "image,label, or with a third for the weight."
        )
    for key in keys:
        if "/" in key:
            raise UsageError(
                f"--supervised-keys: TFDS takes only top-level features, and {key} is none. "
                "Move it there with --rename."
            )
    return keys


def preset(given: str) -> str | None:
    return choice("--preset", given, PRESETS) if given else None


def ready_glob(given: str) -> str | None:
    if given and not {"", ".", ".."}.isdisjoint(given.split("/")):
        raise UsageError(f"--ready: found {given!r}, expected a path inside a run, such as DONE.")
    return given or None


def min_age(given: str | float | datetime.timedelta) -> str | None:
    """Returns a duration as text with a unit; None for none at all."""
    text = str(given.total_seconds() if isinstance(given, datetime.timedelta) else given)
    if not text or not seconds(text):
        return None
    return f"{text}s" if text[-1].isdigit() else text


def seconds(duration: str) -> float:
    match = _DURATION.fullmatch(duration)
    if not match:
        raise UsageError(f"--min-age: found {duration!r}, expected a form like 90s, 10m, 2h or 1d.")
    return float(match[1]) * _SECONDS_IN[match[2]]
