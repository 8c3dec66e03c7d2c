"""Making a user's builder, from the options and perhaps a run's path."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import tensorflow_datasets as tfds

from runsets.user_kinds.builder import parameters, tfds_insides
from runsets.user_kinds.builder.parameters import Parameter, Place


@dataclasses.dataclass(frozen=True)
class Construction:
    """The arguments of a builder.

    Attributes:
      config_name: Of the listed config that is started from; by default the builder's default.
    """

    keywords: Mapping[str, Any]
    config_fields: Mapping[str, Any]
    config_name: str | None = None

    def with_value(self, parameter: Parameter, value: object) -> "Construction":
        if parameter.place is Place.CONSTRUCTOR:
            return dataclasses.replace(self, keywords={**self.keywords, parameter.name: value})
        fields = {**self.config_fields, parameter.name: value}
        return dataclasses.replace(self, config_fields=fields)

    def make(self, cls: Any, *, own_constructor: bool = True) -> Any:
        arguments = dict(self.keywords)
        if self.config_fields:
            arguments["config"] = self._config(cls)
        elif self.config_name:
            arguments["config"] = self.config_name
        return tfds_insides.construct(cls, arguments, own_constructor=own_constructor)

    def outline(self, cls: Any) -> Any:
        """Returns a builder without running its own constructor, which may load a model.

        That is enough to ask most builders for their splits and description. Else it is None.
        """
        if "version" in self.keywords or _sets_defaults_anew(cls):
            return None
        try:
            return dataclasses.replace(self, keywords={}).make(cls, own_constructor=False)
        except Exception:  # `_info` needs what the constructor sets.
            return None

    def _config(self, cls: Any) -> Any:
        if not cls.BUILDER_CONFIGS:
            return parameters.config_class(cls)(name="run", **self.config_fields)
        listed = cls.builder_configs.get(self.config_name) or cls.get_default_builder_config()
        # Through its constructor, which may work out other fields from these.
        return type(listed)(**{**_arguments_of(listed), **self.config_fields})


def _arguments_of(config: Any) -> dict[str, Any]:
    """Returns the arguments that a config was made with, as far as its attributes show them."""
    names: list[str] = []
    for each in type(config).__mro__:
        if "__init__" not in vars(each):
            continue
        spec = inspect.getfullargspec(vars(each)["__init__"])
        # A subclass often passes a version or a description of its own to TFDS's class.
        names += ["name"] if each is tfds.core.BuilderConfig else spec.args[1:] + spec.kwonlyargs
        if not spec.varkw:
            break
    attributes = {name.lstrip("_"): value for name, value in vars(config).items()}
    return {name: attributes[name] for name in names if name in attributes}


def _sets_defaults_anew(cls: type) -> bool:
    """Returns whether a constructor may assign to an attribute that the class also has."""
    own = [each for each in cls.__mro__ if not each.__module__.startswith("tensorflow_datasets")]
    values = {name for each in own for name, value in vars(each).items() if not callable(value)}
    constructors = [vars(each).get("__init__") for each in own]
    used = [
        inspect.unwrap(each).__code__.co_names for each in constructors if inspect.isfunction(each)
    ]
    return any(values.intersection(names) for names in used)
