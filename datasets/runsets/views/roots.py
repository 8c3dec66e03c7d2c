"""Roots: the examples that `runsets.open` gave, to which a view's indices refer."""

import dataclasses
import functools

import numpy as np

from runsets import digests
from runsets.errors import abridged
from runsets.views.selections import Chain, Listed, Selection, Span
from runsets.views.table import Address, Table

_RUNS_SHOWN = 3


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
        ranges = "+".join(f"{split}[{part.start}:{part.stop}]" for split, part in self.ranges)
        words = [f"{self.address.dataset}#{self.address.digest}", ranges]
        if self.runs is not None:
            words.append(f"runs {abridged(map(repr, self.runs), _RUNS_SHOWN)}")
            if len(self.runs) > _RUNS_SHOWN:
                words.append(f"#{digests.of_json(self.runs)[:16]}")
        return " ".join(words)

    def __reduce__(self) -> tuple[object, ...]:
        return Root, (self.address, self.ranges, self.runs)

    @functools.cached_property
    def table(self) -> Table:
        return self.address.load()

    @functools.cached_property
    def positions(self) -> Selection:
        """Where its examples lie in the table."""
        spans = []
        for split, part in self.ranges:
            start = self.table.split_starts[split]
            spans.append(range(start + part.start, start + part.stop))
        if self.runs is not None:
            return self._positions_of_runs(self.runs, spans)
        if len(spans) == 1:
            return Span(spans[0])
        return Chain(tuple(Span(span) for span in spans))

    def _positions_of_runs(self, runs: tuple[str, ...], spans: list[range]) -> Listed:
        by_run = [np.asarray(self.table.run_positions(name), np.int64) for name in runs]
        positions = np.concatenate([np.empty(0, np.int64), *by_run])
        by_span = [(span.start <= positions) & (positions < span.stop) for span in spans]
        return Listed(positions[np.any(by_span, axis=0)])
