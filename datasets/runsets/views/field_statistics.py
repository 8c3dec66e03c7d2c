"""What `view.statistics` returns."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclasses.dataclass(frozen=True, eq=False)
class FieldStatistics(Mapping[str, Any]):
    """A field's figures for each index of its last axis. It is also a mapping of them by name.

    Attributes:
      mean: The mean, in float64.
      std: The population's standard deviation, as `np.std` gives it.
      min: The smallest value, in the field's dtype.
      max: The largest value, in the field's dtype.
      q01: The 1st percentile, interpolated as by `np.quantile`.
      q99: The 99th percentile.
      count: How many values each figure covers.
    """

    mean: NDArray[np.float64]
    std: NDArray[np.float64]
    min: NDArray[Any]
    max: NDArray[Any]
    q01: NDArray[np.float64]
    q99: NDArray[np.float64]
    count: int

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))
