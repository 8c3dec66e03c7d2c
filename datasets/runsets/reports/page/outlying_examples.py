"""Finding the example that makes a run of several an outlier, so that it is the one drawn."""

import contextlib
import dataclasses
from collections.abc import Sequence

import numpy as np

from runsets import schema
from runsets.display.layers import arrays_in
from runsets.errors import DataError
from runsets.reports.flags import OUTLIER, Flag
from runsets.reports.statistics import meter
from runsets.store.snapshot import Snapshot
from runsets.views import view as views
from runsets.views.columns import arrow_values

# These bound what a report reads again.
_MOST_FLAGS, _MOST_EXAMPLES = 12, 2000


def located(snapshot: Snapshot, flags: Sequence[Flag], named: Sequence[str]) -> list[Flag]:
    """Returns the flags, in which some outliers now name an example, the `named` runs' first."""
    open_flags = [f for f in flags if f.kind == OUTLIER and snapshot.runs[f.run].examples > 1]
    open_flags.sort(key=lambda flag: flag.run not in named)
    found = {}
    for flag in open_flags[:_MOST_FLAGS]:
        with contextlib.suppress(DataError):  # Drawing it says so.
            found[flag] = dataclasses.replace(flag, example=_farthest(snapshot, flag))
    return [found.get(flag, flag) for flag in flags]


def _farthest(snapshot: Snapshot, flag: Flag) -> int:
    lengths = meter.varying_lengths(snapshot.features)
    path = lengths.get(flag.field, flag.field)
    if not arrow_values.is_small(schema.fields(snapshot.features)[path]):
        return 0
    values = views.open(snapshot.path, run=flag.run)[:_MOST_EXAMPLES][path]
    figures = np.array([len(each) if flag.field in lengths else _mean(each) for each in values])
    return int(np.abs(figures - np.median(figures)).argmax())


def _mean(value: object) -> float:
    numbers = np.concatenate([np.empty(0), *(part.ravel() for part in arrays_in(value))])
    numbers = numbers[np.isfinite(numbers)]
    return float((numbers / len(numbers)).sum())
