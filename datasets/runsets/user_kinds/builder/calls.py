"""How `_split_generators` calls the generator for each split, learnt without running it."""

import dataclasses
import functools
import glob
import inspect
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from runsets.errors import UsageError
from runsets.user_kinds.builder import (
    handed_values,
    own_paths,
    parameters,
    path_lists,
    tfds_insides,
)
from runsets.user_kinds.builder.path_lists import texts_in

WILDCARD = re.compile(r"[*?[]")


@dataclasses.dataclass(frozen=True)
class Call:
    """The arguments of one call of the generator, by name."""

    arguments: Mapping[str, Any]

    def __iter__(self) -> Iterator[Any]:
        raise _wrapped()

    def beside(self, argument: str) -> dict[str, Any]:
        return {name: value for name, value in self.arguments.items() if name != argument}

    def paths(self) -> list[str]:
        """Returns all the text among the arguments that is spelled like a path or a glob."""
        plain = (str, os.PathLike, list, tuple)
        values = [each for each in self.arguments.values() if isinstance(each, plain)]
        texts = [text for value in values for text in texts_in(value)]
        return [text for text in texts if "/" in text]


@dataclasses.dataclass(frozen=True)
class Calls:
    """What `_split_generators` has done.

    Attributes:
      argument: The name of the one that holds the path.
      handed: The digest of what it gives the generator beside the path; empty if nothing.
    """

    argument: str
    by_split: Mapping[str, Call] = dataclasses.field(default_factory=dict)
    handed: str = ""

    @functools.cached_property
    def listed(self) -> dict[str, str]:
        """The `own_paths.by_real_path` of what `paths` yields."""
        return own_paths.by_real_path(self.paths())

    def paths(self) -> Iterator[str]:
        """Yields what the calls' paths and globs lead to from here, as they spell it."""
        values = [call.arguments.get(self.argument) for call in self.by_split.values()]
        for text in dict.fromkeys(text for each in values for text in texts_in(each)):
            yield from [text] if os.path.lexists(text) else glob.iglob(text, recursive=True)


def is_glob(text: str) -> bool:
    """Returns whether a path has wildcards that are no part of an existing file's name."""
    return bool(WILDCARD.search(text)) and not os.path.lexists(text)


def of(builder: Any, argument: str) -> Calls:
    """Returns the calls, whose `argument` is the path. What the builder raises is raised."""
    signature = inspect.signature(builder._generate_examples)

    def record(*arguments: object, **keywords: object) -> Call:
        return Call(signature.bind(*arguments, **keywords).arguments)

    before = handed_values.marks(builder)
    vars(builder)["_generate_examples"] = record
    try:
        with tempfile.TemporaryDirectory(prefix=handed_values.SCRATCH_PREFIX) as scratch:
            splits = tfds_insides.split_generators(builder, None, scratch)
    finally:
        del vars(builder)["_generate_examples"]
    by_split = {name: _checked(_as_call(builder, each), argument) for name, each in splits.items()}
    others = [call.beside(argument) for call in by_split.values()]
    return Calls(
        argument, by_split, handed_values.digest([*others, handed_values.assigned(builder, before)])
    )


def differ_beside(found: Iterable[Call], argument: str) -> bool:
    """Returns whether calls differ in any other argument than this one."""
    return len({repr(call.beside(argument)) for call in found}) > 1


def generate(builder: Any, arguments: Mapping[str, Any]) -> Any:
    """Returns what the builder's generator does for these arguments."""
    function = getattr(type(builder), "PARSE_FCN", None) or builder._generate_examples
    bound = inspect.signature(function).bind_partial()
    bound.arguments.update(arguments)
    return function(*bound.args, **bound.kwargs)


def unstarted_arguments(generated: object) -> dict[str, Any]:
    """Returns the arguments of a generator that has not begun; none for anything else."""
    return inspect.getgeneratorlocals(generated) if inspect.isgenerator(generated) else {}


def _as_call(builder: Any, given: object) -> Call:
    if isinstance(given, Call):
        return given
    function = parameters.generator_function(type(builder))
    if inspect.isgenerator(given) and given.gi_code is function.__code__:
        unstarted = unstarted_arguments(given)
        return Call({name: unstarted[name] for name in inspect.signature(function).parameters})
    raise _wrapped()


def _checked(call: Call, argument: str) -> Call:
    if argument not in call.arguments:
        return call
    paths = path_lists.checked(call.arguments[argument], argument)
    return Call({**call.arguments, argument: paths})


def _wrapped() -> UsageError:
    return UsageError(
        "_split_generators does more with _generate_examples(...) than return it for a split, "
        "so calling that for one run would give other examples. Move the rest into "
        "_generate_examples, or let the constructor take a run's path."
    )
