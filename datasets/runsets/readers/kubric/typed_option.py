"""The spelling of the `typed` option: which of a worker's own keys become features."""

import dataclasses
import re

from runsets import schema
from runsets.errors import UsageError, suggestion

_FRAME_AXIS = "s"
_SPELLING = re.compile(
    r"(metadata|camera|instances)((?:/[^/:]+)+)(?::(\w+)(?::((?:s|\?|[0-9]+)(?:x(?:\?|[0-9]+))*))?)?"
)


@dataclasses.dataclass(frozen=True)
class TypedKey:
    """A key inside one part of metadata.json. What is None is inferred from its values.

    Attributes:
      part: `metadata`, `camera` or `instances`.
      keys: The keys that lead from there to the value.
      per_frame: Whether the first axis of `shape` is the run's frames.
    """

    part: str
    keys: tuple[str, ...]
    dtype: str | None
    shape: schema.Shape | None
    per_frame: bool

    @property
    def path(self) -> str:
        return "/".join((self.part, *self.keys))


def parse(text: str) -> TypedKey:
    """Returns the key that `PATH[:DTYPE[:SHAPE]]` spells, as in `instances/joints:float32:sx3`."""
    match = _SPELLING.fullmatch(text)
    if not match:
        raise UsageError(
            f"Option typed: found {text!r}, expected PATH[:DTYPE[:SHAPE]] with a path inside "
            "metadata/, camera/ or instances/, such as instances/keypoints:float32:?x3."
        )
    part, keys, dtype, shape = match.groups()
    if dtype not in (None, "text", *schema.DTYPES):
        raise UsageError(f"Option typed={text}: {suggestion(dtype, ['text', *schema.DTYPES])}")
    axes = shape.split("x") if shape else []
    lengths = tuple(int(axis) if axis.isdigit() else None for axis in axes)
    return TypedKey(
        part=part,
        keys=tuple(keys.removeprefix("/").split("/")),
        dtype="string" if dtype == "text" else dtype,
        shape=lengths if shape else None,
        per_frame=bool(axes) and axes[0] == _FRAME_AXIS,
    )
