"""The class through which a kind says what its fields mean."""

import abc
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from runsets import schema
from runsets.display.example import Example
from runsets.display.layers import Array, Layer, Role, role_by_name
from runsets.display.scene import Scene

# The kind of finding that takes the place of the general check for an example without objects.
NO_OBJECTS = "no objects"

_IDENTIFIER = re.compile(
    r"(^|[/_])(ids?|seed|index|indices|interval|timestamp(_micros)?|(start|end)_time)$"
)


@dataclasses.dataclass(frozen=True)
class Box:
    """A box around an object.

    Attributes:
      corners: (top, left, bottom, right), in fractions of the image.
      number: The object's number, from 0. It has the colour of the id `number + 1` in a mask.
      name: Written at its corner.
      frame: The frame that it is in; None for every frame.
    """

    corners: Array | Sequence[float]
    number: int = 0
    name: str = ""
    frame: int | None = None


@dataclasses.dataclass(frozen=True)
class Boxes:
    """An example's boxes, and the path of the field that they come from, which is their title."""

    path: str
    boxes: Sequence[Box]


@dataclasses.dataclass(frozen=True)
class Finding:
    """Something wrong with an example, for which the report flags its run.

    Attributes:
      kind: A few words, such as `sensor saturated`. They become the flag's `kind`.
      path: The field in which it shows.
      times: How often it is so in this example.
      frame: The first frame in which it is so, if that is known.
    """

    kind: str
    path: str
    times: int = 1
    frame: int | None = None


class Display(abc.ABC):
    """Says what a kind's fields mean to `runsets.show`, `runsets.report` and a view's table.

    Only `recognises` is required. The other methods' defaults hold for any dataset. Workers that
    measure runs receive the display, so it must pickle.

    Attributes:
      version: Raise it whenever `role`, `in_units`, `counts` or `check` would answer otherwise, so
        that stored statistics are measured again.
    """

    version: ClassVar[int] = 1

    @abc.abstractmethod
    def recognises(self, fields: Mapping[str, schema.Field]) -> bool:
        """Returns whether examples with these fields are for this display.

        It is asked first about its own kind's datasets, which a view may have narrowed, and then
        about any other that has found no display, such as a derived one.

        Example:
          def recognises(self, fields):
              return "sonar/echo" in fields

        Args:
          fields: The examples' fields, by path.
        """

    def role(self, path: str) -> Role | None:
        """Returns what a field shows if it has an image's form. By default its name says.

        Example:
          def role(self, path):
              return "depth" if path == "sonar/range" else super().role(path)

        Args:
          path: The field's path.
        """
        return role_by_name(path)

    def in_units(self, example: Example, path: str, values: Array) -> Array:
        """Returns stored numbers in real units, in which they are drawn and measured.

        Example:
          def in_units(self, example, path, values):
              return values / 1000 if path == "sonar/range" else values

        Args:
          example: The example, for a scale that is stored in another field.
          path: The field's path.
          values: All of the field, or one frame or row of it. The result has the same shape.
        """
        return values

    def is_flow_rows_first(self, example: Example, path: str) -> bool:
        """Returns whether a flow layer holds (rows, columns). By default it holds (x, y).

        Example:
          def is_flow_rows_first(self, example, path):
              return True

        Args:
          example: The example.
          path: The layer's path.
        """
        return False

    def boxes(self, example: Example, layer: Layer) -> Boxes | None:
        """Returns the boxes to draw over a layer; None for those of the first `BBox` field.

        Example:
          def boxes(self, example, layer):
              return Boxes("target", [Box(example["target"], name="target")])

        Args:
          example: The example.
          layer: Its first colour layer.
        """
        return None

    def scene(self, example: Example) -> Scene | None:
        """Returns a scene to draw from above in place of layers and plots, if there is one.

        Example:
          def scene(self, example):
              steps = np.arange(len(example["poses"]))
              return Scene(
                  length=len(steps),
                  boxes=example["poses"],
                  steps=steps,
                  tracks=np.zeros_like(steps),
                  types=np.full_like(steps, UserType.EGO),
              )

        Args:
          example: The example.
        """
        return None

    def facts(self, example: Example) -> list[tuple[str, str]] | None:
        """Returns the (name, text) lines under the picture; None for every brief field.

        Example:
          def facts(self, example):
              return [("pings", str(len(example["sonar/echo"])))]

        Args:
          example: The example.
        """
        return None

    def plots_arrays(self, example: Example) -> bool:
        """Returns whether arrays that are no images are plotted, or else named as not drawn.

        Example:
          def plots_arrays(self, example):
              return False  # The layers and facts say it all.

        Args:
          example: The example.
        """
        return True

    def is_identifier(self, path: str) -> bool:
        """Returns whether a field's numbers name things, and so have no chart or outliers.

        Example:
          def is_identifier(self, path):
              return path == "serial" or super().is_identifier(path)

        Args:
          path: The field's path.
        """
        return bool(_IDENTIFIER.search(path))

    def counts(self, example: Example) -> Mapping[str, Iterable[str]]:
        """Returns the class of each thing in an example, by the title of a chart that counts them.

        It is for classes that no field holds as labels or text, such as the likeliest of scores.
        A title must not be the path of a field.

        Example:
          def counts(self, example):
              return {"pings by depth": np.where(example["sonar/echo"] > 50, "deep", "shallow")}

        Args:
          example: Each example of each run, when the run is measured.
        """
        return {}

    def check(self, example: Example) -> Iterable[Finding]:
        """Returns what is wrong with an example, beyond what the report looks for in any.

        Example:
          def check(self, example):
              if not example["sonar/echo"].any():
                  yield Finding("no echo", "sonar/echo")

        Args:
          example: Each example of each run, when the run is measured.
        """
        return ()
