"""An example's fields, as NumPy arrays or as tensors."""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from runsets.errors import UsageError

Example: TypeAlias = Mapping[str, Any]
# A NumPy array or a tensor. TensorFlow has no annotations, and is not imported here.
Array: TypeAlias = Any


class Ops:
    """The few operations that NumPy and TensorFlow spell differently."""

    def __init__(self, example: Example) -> None:
        self.tf: ModuleType | None = None
        tf = sys.modules.get("tensorflow")
        # `tfds.as_numpy` leaves ragged features as tensors, so those say nothing.
        if tf and any(isinstance(x, tf.Tensor) for x in tf.nest.flatten(dict(example))):
            self.tf = tf

    def float(self, value: object) -> Array:
        if self.tf and self.tf.is_tensor(value):
            return self.tf.cast(value, "float32")
        array = np.asarray(value, np.float32)
        return self.tf.constant(array) if self.tf else array

    def stack(self, values: list[Array], axis: int = -1) -> Array:
        if self.tf:
            return self.tf.stack(values, axis=axis)
        return np.stack(values, axis=axis)

    def matrix(self, rows: list[list[Array]]) -> Array:
        return self.stack([self.stack(row) for row in rows], axis=-2)

    def like(self, value: object, model: Array) -> Array:
        """Returns a number with the shape and dtype of another value."""
        if self.tf:
            return self.tf.zeros_like(model) + self.tf.cast(value, self.tf.as_dtype(model.dtype))
        return np.full_like(model, value)[()]

    def size(self, layer: Array) -> tuple[Array, Array]:
        """Returns a layer's height and width."""
        shape = self.tf.shape(layer) if self.tf else layer.shape
        return shape[-3], shape[-2]

    def all(self, truths: Array) -> Array:
        return self.tf.reduce_all(truths) if self.tf else np.all(truths)

    def require(self, holds: Array, message: str) -> None:
        """Raises unless something holds: now, or inside a graph when that runs."""
        if self.tf and self.tf.is_symbolic_tensor(holds):
            self.tf.debugging.Assert(holds, [message])
        elif not holds:
            raise UsageError(message)

    def positions(self, array: Array, axis: int) -> Array:
        if self.tf:
            return self.float(self.tf.range(self.tf.shape(array)[axis]))
        return np.arange(array.shape[axis], dtype=np.float32)


def get(example: Example, path: str) -> Array:
    value: Any = example
    for key in path.split("/"):
        if key not in value:
            raise UsageError(
                f"The example has no {path}. Its run did not record that, or it was left out."
            )
        value = value[key]
    return np.asarray(value) if isinstance(value, list | int | float) else value


def to_rank(value: Array, rank: int) -> Array:
    """Returns a value with axes of length 1 appended, so that its leading axes broadcast."""
    return append_axes(value, rank - len(value.shape))


def append_axes(value: Array, number: int) -> Array:
    new_axes = (np.newaxis,) * number
    return value[..., *new_axes]
