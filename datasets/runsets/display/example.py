"""One decoded example, as a display is given it."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from runsets import schema
from runsets.display import wording
from runsets.display.layers import Layer, Role, as_layer


class Example:
    """One decoded example, without its `origin`. `example["camera/positions"]` is a value.

    Attributes:
      values: By path: NumPy arrays and scalars, text, bytes, and nested lists for ragged fields.
      fields: Each path's `runsets.schema.Field`.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        fields: Mapping[str, schema.Field],
        role_of: Callable[[str], Role | None],
    ) -> None:
        self.values = {path: v for path, v in values.items() if not path.startswith("origin/")}
        self.fields = fields
        self._role_of = role_of

    def __getitem__(self, path: str) -> Any:
        return self.values[path]

    def has(self, *paths: str) -> bool:
        """Returns whether the example has all of these fields. A narrowed view lacks some.

        Example:
          if example.has("boxes", "names"):
              pairs = zip(example["boxes"], example["names"])

        Args:
          *paths: The fields' paths.
        """
        return all(path in self.values for path in paths)

    def text(self, path: str) -> str:
        """Returns a value on one line: a label by its name, a large array by its shape.

        Example:
          facts = [("weather", example.text("metadata/weather"))]

        Args:
          path: The field's path.
        """
        return wording.value_text(self.fields[path], self.values[path])

    @functools.cached_property
    def layers(self) -> dict[str, Layer]:
        """The fields that are images, by path."""
        layers = {}
        for path, value in self.values.items():
            layer = as_layer(self.fields[path], value, self._role_of(path))
            if layer is not None:
                layers[path] = layer
        return layers
