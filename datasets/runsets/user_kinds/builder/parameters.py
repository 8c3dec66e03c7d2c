"""What a builder's constructor, config and generator take, and which of that is a run's path."""

import dataclasses
import enum
import inspect
import json
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow_datasets as tfds

from runsets.errors import UsageError, suggestion
from runsets.readers import options

MANUAL_DIR = "manual_dir"

_OF_TFDS = ("self", "data_dir", "config", "version", "file_format")
_OF_EVERY_CONFIG = tuple(field.name for field in dataclasses.fields(tfds.core.BuilderConfig))
_FOLDER_WORDS = frozenset(["dir", "dirs", "directory", "folder", "folders", "root"])
_PATH_WORDS = _FOLDER_WORDS | frozenset(
    "path paths file files filename filepath source src run scene episode glob pattern".split()  # noqa: SIM905
)
_SCALARS = {"bool": bool, "int": int, "float": float, "str": str}


class Place(enum.Enum):
    """Where a parameter is."""

    CONSTRUCTOR = "the constructor"
    CONFIG = "the config"
    GENERATOR = "_generate_examples"
    DOWNLOADS = "dl_manager"


@dataclasses.dataclass(frozen=True)
class Parameter:
    """One parameter, in plain values that every worker can unpickle.

    Attributes:
      hint: Its annotation as text, or else the name of its default's type.
      is_blank: Whether it has no default, or an empty one.
    """

    place: Place
    name: str
    hint: str = ""
    is_required: bool = False
    is_blank: bool = True

    def __str__(self) -> str:
        return f"{self.name} (of {self.place.value})"

    @property
    def words(self) -> set[str]:
        return set(self.name.lower().split("_"))

    @property
    def wants_folder(self) -> bool:
        return bool(self.words & _FOLDER_WORDS)

    @property
    def wants_list(self) -> bool:
        is_plural = bool(self.words & {"paths", "files", "dirs", "folders"})
        return is_plural or bool(re.search("list|sequence|iterable|tuple", self.hint.lower()))

    @property
    def wants_path_object(self) -> bool:
        return "Path" in self.hint and "str" not in self.hint

    @property
    def looks_like_path(self) -> bool:
        if self._scalar in (bool, int, float):
            return False
        return "Path" in self.hint or bool(self.words & _PATH_WORDS)

    def parse(self, value: object) -> object:
        """Returns an option's value, which from the command line is always text."""
        if not isinstance(value, str):
            return value
        if self._scalar:
            return options.convert(value, self._scalar, self.name)
        try:
            return value if self.looks_like_path else json.loads(value)
        except ValueError:
            return value

    @property
    def _scalar(self) -> type | None:
        bare = re.sub(r"typing\.|Optional|NoneType|None|[][ |]", "", self.hint)
        return _SCALARS.get(bare)


def of_builder(cls: Any) -> list[Parameter]:
    """Returns all the places where a run's path or an option can go."""
    found = list(_of_constructors(cls, Place.CONSTRUCTOR, _OF_TFDS))
    config = config_class(cls)
    if config:
        found += _of_constructors(config, Place.CONFIG, ("self", *_OF_EVERY_CONFIG))
    found += _of_function(generator_function(cls), Place.GENERATOR, ("self",))
    if any(MANUAL_DIR in code.co_names for code in _own_code(cls)):
        found.append(Parameter(Place.DOWNLOADS, MANUAL_DIR))
    return found


def generator_function(cls: Any) -> Callable[..., Any]:
    """Returns `_generate_examples`, which the RLDS template's multi-process form keeps apart."""
    function: Callable[..., Any] = getattr(cls, "PARSE_FCN", None) or cls._generate_examples
    return function


def config_class(cls: Any) -> Any:
    """Returns the class of the listed configs, or else the one that `keep_config_class` found."""
    return type(cls.BUILDER_CONFIGS[0]) if cls.BUILDER_CONFIGS else cls._runsets_config_class


def keep_config_class(cls: Any) -> None:
    """Puts on a builder the one config class of its module, which its code need not mention."""
    module = sys.modules.get(cls.__module__)
    base = tfds.core.BuilderConfig
    # A builder that is defined in a function can name its config only in an annotation.
    annotated = getattr(cls.__init__, "__annotations__", {}).get("config")
    values = [annotated] if isinstance(annotated, type) else vars(module or cls).values()
    found = {each for each in values if isinstance(each, type) and issubclass(each, base)} - {base}
    uses_one = any("builder_config" in code.co_names for code in _own_code(cls))
    cls._runsets_config_class = found.pop() if len(found) == 1 and uses_one else None


def choose(builder: str, known: list[Parameter], given: Mapping[str, object]) -> Parameter:
    """Returns the parameter for a run's path: the option `argument`, or the one candidate."""
    name = given.get("argument")
    if name:
        named = [each for each in known if each.name == name]
        if name == MANUAL_DIR:
            named = [Parameter(Place.DOWNLOADS, MANUAL_DIR)]
        if not named:
            hint = suggestion(str(name), {MANUAL_DIR, *(each.name for each in known)})
            raise UsageError(f"Option argument={name}: {builder} has no such parameter. {hint}")
        return named[0]
    candidates = _candidates([each for each in known if each.name not in given])
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise UsageError(
            f"A run's path could go to several places in {builder}: "
            f"{', '.join(map(str, candidates))}. Choose one with `--option argument=NAME`."
        )
    others = f" or name one of {', '.join(map(str, known))} with `--option argument=NAME`"
    raise UsageError(
        f"{builder} takes no path, so it cannot be given a run. Let _generate_examples or the "
        f"constructor take one, read dl_manager.manual_dir,{others if known else ' or both'}."
    )


def _candidates(free: list[Parameter]) -> list[Parameter]:
    inner = _likeliest([each for each in free if each.place is Place.GENERATOR])
    outer = _likeliest([each for each in free if each.place is not Place.GENERATOR])
    # A constructor often hands its parameter on to the config.
    in_constructor = {each.name for each in outer if each.place is Place.CONSTRUCTOR}
    outer = [e for e in outer if e.place is not Place.CONFIG or e.name not in in_constructor]
    if any(each.is_blank for each in outer):
        return outer  # The generator then gets what the builder makes of it.
    same_name = {each.name for each in outer}
    return outer + [each for each in inner if each.name not in same_name]


def _likeliest(free: list[Parameter]) -> list[Parameter]:
    paths = [each for each in free if each.looks_like_path]
    required = [each for each in free if each.is_required]
    blank_paths = [each for each in paths if each.is_blank]
    return blank_paths or paths or required


def _of_constructors(cls: type, place: Place, skipped: tuple[str, ...]) -> Iterator[Parameter]:
    """Yields a constructor's parameters, and its parents' for as long as it passes keywords on."""
    for each in cls.__mro__:
        constructor = vars(each).get("__init__")
        if constructor is None:
            continue
        if each is object or each.__module__.startswith("tensorflow_datasets.core"):
            return
        found = list(_of_function(constructor, place, skipped))
        yield from found
        skipped = (*skipped, *(parameter.name for parameter in found))
        if not inspect.getfullargspec(constructor).varkw:
            return


def _of_function(
    function: Callable[..., Any], place: Place, skipped: tuple[str, ...]
) -> Iterator[Parameter]:
    for each in inspect.signature(function).parameters.values():
        if each.name in skipped or each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            continue
        is_required = each.default is each.empty
        is_blank = is_required or each.default is None or str(each.default) == ""
        hint = "" if is_required or each.default is None else type(each.default).__name__
        if each.annotation is not each.empty:
            is_class = isinstance(each.annotation, type)
            hint = each.annotation.__name__ if is_class else str(each.annotation)
        yield Parameter(place, each.name, hint, is_required, is_blank)


def _own_code(cls: type) -> Iterator[types.CodeType]:
    """Yields the code of the methods that are not TFDS's."""
    for each in cls.__mro__:
        if each.__module__.startswith("tensorflow_datasets.core"):
            continue
        for member in vars(each).values():
            function = getattr(member, "fget", member)
            if isinstance(function, types.FunctionType):
                yield from _nested(inspect.unwrap(function).__code__)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)
