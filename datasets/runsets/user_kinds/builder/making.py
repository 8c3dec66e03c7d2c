"""Working out a builder's shape, and making the reader for it."""

import contextlib
import inspect
import json
import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from runsets import digests
from runsets.arguments import is_unset
from runsets.edits.code.inputs import Watch
from runsets.edits.code.tracebacks import running_user_code
from runsets.errors import UsageError, UserCodeError, suggestion
from runsets.readers import entries
from runsets.user_kinds.builder import (
    calls,
    handed_values,
    listed,
    parameters,
    path_lists,
    side_lists,
    tfds_insides,
)
from runsets.user_kinds.builder.calls import Calls
from runsets.user_kinds.builder.construction import Construction
from runsets.user_kinds.builder.finding import Finder
from runsets.user_kinds.builder.generator_reader import DividingGeneratorReader, GeneratorReader
from runsets.user_kinds.builder.parameters import Parameter, Place
from runsets.user_kinds.builder.reader import BuilderReader, Made
from runsets.user_kinds.builder.splits_reader import SplitsReader
from runsets.user_kinds.user_class import UserClass

# Raise it when the same builder and run would give other records.
_VERSION = 2
_OURS = ("runs", "argument")


def reader(
    loaded: UserClass, options: Mapping[str, Any], covered: tuple[str, ...] | None
) -> BuilderReader:
    """Returns the reader for a builder with these options, or raises UsageError."""
    cls = loaded.get()
    given = {name: value for name, value in sorted(options.items()) if not is_unset(value)}
    known = parameters.of_builder(cls)
    argument = parameters.choose(cls.__name__, known, given)
    construction = _construction(cls, known, argument, given)
    glob = str(given["runs"]) if "runs" in given else None
    entries.check_glob(glob or "")
    settings = [construction.keywords, construction.config_fields, construction.config_name]
    shared: dict[str, Any] = {
        "user_class": loaded,
        "name": cls.name,
        "cache_name": f"{cls.name}_run",
        "identity": [cls.name, _VERSION, str(cls.VERSION), str(argument), *settings],
        "code": loaded.digest,
        "options": given,
        "argument": argument,
        "construction": construction,
        "covered": covered,
    }
    if argument.place is not Place.GENERATOR:
        finder = Finder(glob, {}, argument.wants_folder)
        return SplitsReader(finder=finder, listed_for_features=(), **shared)
    takes_more = any(each.place is Place.GENERATOR and each != argument for each in known)
    survey = _survey(loaded, construction, argument.name, needs_calls=takes_more)
    made = _generator_reader(survey, glob, shared)
    survey.undo()
    return made


def _generator_reader(survey: "_Survey", glob: str | None, shared: dict[str, Any]) -> BuilderReader:
    argument, found, handed = shared["argument"], survey.calls.by_split, survey.calls.handed
    labels = tfds_insides.label_names(survey.builder.info.features)
    if handed or labels:
        shared["code"] = digests.of_json([shared["code"], handed, *labels])
    values = {split: call.arguments.get(argument.name) for split, call in found.items()}
    fixed = {split: _fixed_path(value) for split, value in values.items()}
    paths = {tuple(path_lists.texts_in(value)) for value in values.values()}
    share_one_path = len(paths) == 1 and any(*paths)
    divides = share_one_path and calls.differ_beside(found.values(), argument.name)
    are_lists = [path_lists.is_list(value) for value in values.values() if value is not None]
    beside = {
        split: {**vars(survey.builder), **call.beside(argument.name)}
        for split, call in found.items()
    }
    return (DividingGeneratorReader if divides else GeneratorReader)(
        finder=Finder(glob, fixed, False, listed.of(values)),
        has_calls=bool(found),
        handed=handed,
        may_miss=bool(handed or labels) and not any(survey.calls.paths()),
        takes_list=all(are_lists) if are_lists else argument.wants_list,
        telling=tuple(each for each in found if side_lists.are_in(beside[each], values[each])),
        told=tfds_insides.about(survey.builder),
        listed_for_features=tuple(survey.listings),
        **shared,
    )


def settle(cls: Any) -> None:
    """Readies a class for being identified, and for being copied to workers."""
    _check(cls)
    tfds_insides.settle(cls)
    parameters.keep_config_class(cls)


def _check(cls: Any) -> None:
    if any(each.__module__.startswith("runsets.") for each in cls.__mro__):
        raise UsageError(f"{cls.__name__} is a builder of runsets. Give the name of its kind.")
    if inspect.isabstract(cls):
        missing = ", ".join(sorted(cls.__abstractmethods__))
        raise UsageError(f"{cls.__name__} is abstract: it lacks {missing}.")
    if "pipeline" in inspect.signature(cls._split_generators).parameters:
        raise UsageError(
            f"{cls.__name__}._split_generators takes a Beam pipeline, which cannot be run for one "
            "run alone. Drop that parameter, and let _generate_examples yield the examples or "
            "return `beam.Create(...) | beam.Map(...)`."
        )


def _construction(
    cls: Any, known: list[Parameter], argument: Parameter, given: Mapping[str, Any]
) -> Construction:
    takers = [each for each in known if each.place in (Place.CONSTRUCTOR, Place.CONFIG)]
    by_name = {each.name: each for each in reversed(takers)}
    by_name["version"] = Parameter(Place.CONSTRUCTOR, "version", "str")
    config = given.get("config")
    if config is not None and (not isinstance(config, str) or config not in cls.builder_configs):
        raise UsageError(f"Option config={config}: {suggestion(str(config), cls.builder_configs)}")
    construction = Construction({}, {}, config)
    for name, value in given.items():
        if name in (*_OURS, "config"):
            continue
        if name == argument.name:
            raise UsageError(f"Option {name} is where each run's path goes. Leave it out.")
        if name not in by_name:
            hint = suggestion(name, [*_OURS, "config", *by_name])
            raise UsageError(f"{cls.__name__} has no option {name!r}. {hint}")
        try:
            json.dumps(value)
        except TypeError as error:
            raise UsageError(
                f"Option {name}: found {value!r:.60}, expected a value that JSON can store."
            ) from error
        construction = construction.with_value(by_name[name], by_name[name].parse(value))
    for each in takers:
        is_handed_on = each.place is Place.CONFIG and cls.BUILDER_CONFIGS
        if each.is_required and each.name not in (argument.name, *given) and not is_handed_on:
            raise UsageError(f"{cls.__name__} needs {each}. Give it as `--option {each.name}=...`.")
    return construction


class _Survey(NamedTuple):
    """What a builder does before its generator runs.

    Attributes:
      builder: Perhaps only its outline.
      listings: The folders that were listed while `_info` made its features.
      undo: Takes out of the class's tables what an outline put there. The builder will again.
    """

    calls: Calls
    builder: Any
    listings: list[str]
    undo: Callable[[], None] = lambda: None


def _survey(
    loaded: UserClass, construction: Construction, argument: str, *, needs_calls: bool
) -> _Survey:
    """Without `needs_calls`, there are no calls if `_split_generators` misses its fixed folders."""
    cls = loaded.get()
    watch = Watch([])
    with watch.watching():
        outline = construction.outline(cls)
    if outline is not None:
        undo = handed_values.class_restorer(cls)
        with contextlib.suppress(UserCodeError), running_user_code():
            return _Survey(calls.of(outline, argument), outline, watch.listings(), undo)
        undo()
    with watch.watching() if outline is None else contextlib.nullcontext():
        builder = construction.make(cls)
    made = Made(builder)
    loaded.idle.setdefault(repr(construction), []).append(made)
    try:
        return _Survey(made.calls(argument), builder, watch.listings())
    except (OSError, AssertionError) as error:
        if needs_calls:
            raise
        logging.getLogger("runsets").warning(
            "%s._split_generators is passed over, since it raises %r.", cls.__name__, error
        )
        return _Survey(Calls(argument), builder, watch.listings())


def _fixed_path(value: object) -> str:
    """Returns the one path or glob in an argument. A list's paths are those that exist today."""
    texts = path_lists.texts_in(value)
    is_list = path_lists.is_list(value)
    if len(texts) != 1 or (is_list and not calls.WILDCARD.search(texts[0])):
        return ""
    return texts[0]
