"""Roots: the examples that `runsets.open` gave, to which a view's indices refer."""

import dataclasses
import functools
from typing import Any

import numpy as np

from runsets import digests
from runsets.errors import abridged
from runsets.views.selections import Chain, Listed, Selection, Span
from runsets.views.table import Address, Table


@dataclasses.dataclass(frozen=True)
class Root:
    """Ranges of one snapshot's splits. It pickles without the manifest, and loads that on use.

    Attributes:
      runs: If given, only these runs' examples in those ranges, in the runs' own order.
    """

    address: Address
    ranges: tuple[tuple[str, range], ...]
    runs: tuple[str, ...] | None = None

    def __str__(self) -> str:
        words = ["+".join(f"{split}[{part.start}:{part.stop}]" for split, part in self.ranges)]
        if self.runs is not None:
            more = f" #{digests.of_json(self.runs)[:16]}" * (len(self.runs) > 3)
            words.append(f"runs {abridged(map(repr, self.runs), 3)}{more}")
        return " ".join([f"{self.address.dataset}#{self.address.digest}", *words])

    def __reduce__(self) -> tuple[Any, ...]:
        return Root, (self.address, self.ranges, self.runs)

    @functools.cached_property
    def table(self) -> Table:
        return self.address.load()

    @functools.cached_property
    def positions(self) -> Selection:
        """Where its examples lie in the table."""
        starts = self.table.split_starts
        spans = [range(starts[s] + part.start, starts[s] + part.stop) for s, part in self.ranges]
        if self.runs is None:
            return Span(spans[0]) if len(spans) == 1 else Chain(tuple(map(Span, spans)))
        each = [np.asarray(self.table.run_positions(name), np.int64) for name in self.runs]
        found = np.concatenate([np.empty(0, np.int64), *each])
        inside = [(span.start <= found) & (found < span.stop) for span in spans]
        return Listed(found[np.any(inside, axis=0)])
