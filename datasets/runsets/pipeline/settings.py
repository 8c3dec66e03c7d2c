"""A build's settings: what was asked for, checked and merged with what is inherited."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from runsets.arguments import Pairs, pairs, strings
from runsets.errors import UsageError, suggestion
from runsets.fs import files
from runsets.pipeline import sources
from runsets.readers import options as reader_options
from runsets.store import layout, manifest
from runsets.store.manifest import Settings, Source

Sources: TypeAlias = files.PathLike | Sequence[files.PathLike] | Mapping[str, files.PathLike]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """The settings given to one build. What is None or empty is inherited."""

    source: Sources | None = None
    add: bool = False
    kind: str | None = None
    options: Pairs | None = None
    split: Pairs | None = None
    group_by: str | None = None
    assign: Pairs | None = None
    exclude: str | Sequence[str] | None = None
    on_error: str | None = None
    layout: str | None = None
    file_format: str | None = None
    seed: int | None = None
    reset: bool = False

    def sources(self) -> list[Source]:
        return sources.parse(self.source)


def merge(request: Request, old: Settings) -> Settings:
    """Returns the settings that a build runs with."""
    known = old.sources
    if request.reset:
        # Pins and labels stay, or published runs would move or change their names. Only a source
        # that is given anew loses a label of the user's.
        if request.source and not request.add:
            known = tuple(s if s.automatic else dataclasses.replace(s, label="") for s in known)
        old = Settings(known, pins=old.pins, description=old.description, metadata=old.metadata)
    kind = request.kind or old.kind
    options = {**old.options, **dict(pairs(request.options, "option"))}
    assign = _assignments(request.assign)
    return dataclasses.replace(
        old,
        sources=sources.merge(request.sources(), known, add=request.add),
        kind=kind,
        options={k: v for k, v in options.items() if not reader_options.is_unset(v)},
        split=_ratios(request.split) if request.split else old.split,
        group_by=old.group_by if request.group_by is None else _pattern(request.group_by),
        assign={**{k: v for k, v in old.assign.items() if k not in assign}, **assign},
        exclude=tuple(dict.fromkeys([*old.exclude, *strings(request.exclude)])),
        on_error=_choice("on-error", request.on_error or old.on_error, ("fail", "skip")),
        layout=_choice("layout", request.layout or old.layout, manifest.LAYOUTS),
        file_format=file_format(request.file_format or old.file_format),
        seed=old.seed if request.seed is None else int(request.seed),
    )


def file_format(given: Any) -> str:
    """Returns the name of a file format given by name or as TFDS's enum."""
    name = getattr(given, "value", given)
    if name == "parquet":
        raise UsageError(
            "The file format parquet is refused: TFDS 4.9.10 silently drops records in it. "
            "Use tfrecord or array_record."
        )
    return _choice("file-format", name, layout.FILE_FORMATS)


def _choice(flag: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise UsageError(f"--{flag} cannot be {value!r}. {suggestion(str(value), choices)}")
    return value


def _ratios(given: Pairs) -> dict[str, float]:
    if isinstance(given, str):
        if "=" not in given and given[:1].isdigit():
            raise UsageError(f"--split: found {given}, expected a form like train=0.9,test=0.1.")
        given = given.split(",") if "=" in given or "," in given else {given: 1}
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


def _ratio(share: Any) -> float:
    return float(share[:-1]) / 100 if str(share).endswith("%") else float(share)


def _pattern(text: str) -> str | None:
    try:
        re.compile(text)
    except re.error as error:
        raise UsageError(f"--group-by: {text!r} is not a regular expression: {error}.") from error
    return text or None


def _assignments(given: Pairs | None) -> dict[str, str]:
    return {
        glob: layout.check_split_name(split)
        for split, globs in pairs(given, "assign")
        for glob in strings(globs)
    }
