"""Working out a builder's shape, and making the reader for it."""

import contextlib
import inspect
import json
import logging
import os
from collections.abc import Mapping
from typing import Any

from runsets import digests
from runsets.arguments import is_unset
from runsets.edits.code.tracebacks import running_user_code
from runsets.errors import UsageError, UserCodeError, suggestion
from runsets.readers import entries
from runsets.store.about import About
from runsets.user_kinds.builder import calls, parameters, tfds_insides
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
        return SplitsReader(finder=Finder(glob, {}, argument.wants_folder), **shared)
    takes_more = any(each.place is Place.GENERATOR and each != argument for each in known)
    surveyed, about = _survey(loaded, construction, argument.name, needs_calls=takes_more)
    found = surveyed.by_split
    if surveyed.handed:
        shared["code"] = digests.of_json([loaded.digest, surveyed.handed])
    values = {split: call.arguments.get(argument.name) for split, call in found.items()}
    fixed = {split: _fixed_path(value) for split, value in values.items()}
    share_one_path = len(set(map(repr, values.values()))) == 1
    splits_differ = calls.differ_beside(found.values(), argument.name)
    divides = splits_differ and share_one_path and all(values.values())
    shape = DividingGeneratorReader if divides else GeneratorReader
    finder = Finder(glob, fixed, False, _listed_paths(values))
    are_lists = [isinstance(value, list | tuple) for value in values.values() if value is not None]
    takes_list = all(are_lists) if are_lists else argument.wants_list
    shared |= {"handed": surveyed.handed, "finds_nothing": not any(surveyed.paths())}
    return shape(finder=finder, has_calls=bool(found), takes_list=takes_list, told=about, **shared)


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


def _survey(
    loaded: UserClass, construction: Construction, argument: str, *, needs_calls: bool
) -> tuple[Calls, About]:
    """Returns how each split calls the generator, and what the builder says of itself.

    Without `needs_calls`, there are none if `_split_generators` misses its fixed folders.
    """
    cls = loaded.get()
    outline = construction.outline(cls)
    if outline is not None:
        with contextlib.suppress(UserCodeError), running_user_code():
            return calls.of(outline, argument), tfds_insides.about(outline)
    builder = construction.make(cls)
    made = Made(builder)
    loaded.idle.setdefault(repr(construction), []).append(made)
    try:
        return made.calls(argument), tfds_insides.about(builder)
    except (OSError, AssertionError) as error:
        if needs_calls:
            raise
        logging.getLogger("runsets").warning(
            "%s._split_generators is passed over, since it raises %r.", cls.__name__, error
        )
        return Calls(argument), tfds_insides.about(builder)


def _fixed_path(value: object) -> str:
    """Returns the one path or glob in an argument. A list's paths are those that exist today."""
    texts = calls.texts_in(value)
    is_list = isinstance(value, list | tuple)
    if len(texts) != 1 or (is_list and not calls.WILDCARD.search(texts[0])):
        return ""
    return texts[0]


def _listed_paths(values: Mapping[str, object]) -> dict[str, set[str]]:
    """Returns the existing paths in the splits' lists, each with the splits that list it."""
    listed: dict[str, set[str]] = {}
    for split, value in values.items():
        if isinstance(value, list | tuple):
            for path in filter(os.path.exists, calls.texts_in(value)):
                listed.setdefault(os.path.abspath(path), set()).add(split)
    return listed
