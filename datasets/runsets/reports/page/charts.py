"""Each field's distribution by split, as the shapes and words that the page draws."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence

from runsets import schema
from runsets.display.wording import class_name, number
from runsets.errors import count
from runsets.reports.statistics import summary
from runsets.reports.statistics.survey import Numbers, Survey

WIDTH, HEIGHT = 240, 80
_MOST_BARS, _MOST_CLASSES = 12, 8


@dataclasses.dataclass(frozen=True)
class Chart:
    """One field. Every split is drawn as shares of its own values, so that sizes play no part.

    Attributes:
      shapes: For numbers, each split's SVG path, in a box of WIDTH by HEIGHT.
      means: For numbers, each split's mean.
      bars: Whether the numbers are a few integers, drawn as a bar for each.
      centred: Whether there is a tick under each bar, instead of one at each edge.
      classes: For labels, each class's share of each split.
    """

    path: str
    note: str
    shapes: dict[str, str] = dataclasses.field(default_factory=dict)
    means: dict[str, str] = dataclasses.field(default_factory=dict)
    ticks: Sequence[str] = ()
    bars: bool = False
    centred: bool = False
    classes: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)


def charts(survey: Survey, fields: Mapping[str, schema.Field], splits: list[str]) -> list[Chart]:
    """Returns a chart of each field that varies: labels first, and pixels last."""
    found = [_label_chart(fields[path], counts, splits) for path, counts in survey.words.items()]
    found += [_number_chart(path, numbers, splits) for path, numbers in survey.numbers.items()]
    wanted = [chart for chart in found if chart and not survey.display.is_identifier(chart.path)]
    return sorted(wanted, key=lambda chart: (_rank(fields.get(chart.path)), chart.path))


def _rank(field: schema.Field | None) -> int:
    if field is None:  # A length.
        return 0
    if isinstance(field.leaf, schema.Label) or field.leaf.dtype == "bool":
        return -1
    rank = len(field.shape)
    if field.leaf.dtype == "string":
        rank += 1
    if field.path.endswith("_range"):  # The ends of another field, which says more.
        rank += 2
    return rank


def _label_chart(
    field: schema.Field, counts: Mapping[str, collections.Counter[str]], splits: list[str]
) -> Chart | None:
    total = sum(counts.values(), collections.Counter[str]())
    names_things = field.leaf.dtype == "string" and len(total) == total.total()
    if len(total) < 2 or names_things:
        return None
    shown = sorted(total, key=lambda word: (-total[word], word))[:_MOST_CLASSES]
    present = [split for split in splits if counts.get(split)]
    classes = {
        class_name(field, word): {s: counts[s][word] / counts[s].total() for s in present}
        for word in shown
    }
    note = ""
    if len(total) > len(shown):
        note = f"the {len(shown)} commonest of {len(total):,} values"
    return Chart(field.path, note, classes=classes)


def _number_chart(path: str, numbers: Numbers, splits: list[str]) -> Chart | None:
    parts = {split: numbers.splits[split] for split in splits if split in numbers.splits}
    whole = summary.merge(list(parts.values()))
    if whole.low == whole.high or numbers.fixed:
        return None
    shares = {}
    for split, part in parts.items():
        counts = summary.counts_within(part, whole)
        total = sum(counts)
        if total:
            shares[split] = [each / total for each in counts]
    top = max(map(max, shares.values()))
    bars = len(whole.counts) <= _MOST_BARS and whole.exponent == 0
    centred = bars and abs(whole.first) < 100
    shapes = {}
    for place, (split, row) in enumerate(shares.items()):
        heights = [HEIGHT - (HEIGHT - 2) * share / top for share in row]
        shapes[split] = _bar_shape(heights, place, len(shares)) if bars else _step_shape(heights)
    note = f"without {count(numbers.outliers, 'far outlier')}" if numbers.outliers else ""
    return Chart(
        path,
        note,
        shapes=shapes,
        means={split: number(part.mean) for split, part in parts.items()},
        ticks=_bar_ticks(whole) if centred else _edge_ticks(whole),
        bars=bars,
        centred=centred,
    )


def _bar_ticks(whole: summary.Summary) -> list[str]:
    return [str(whole.first + place) for place in range(len(whole.counts))]


def _edge_ticks(whole: summary.Summary) -> list[str]:
    """Returns the left edge, the middle and the right edge."""
    bins = len(whole.counts)
    half = math.ldexp(1, whole.exponent - 1)
    values = [(2 * whole.first + place) * half for place in (0, bins, 2 * bins)]
    if not all(map(math.isfinite, values)):
        values = [whole.low, whole.low / 2 + whole.high / 2, whole.high]
    short = [number(value) for value in values]
    return short if len(set(short)) == 3 else [f"{value:.9g}" for value in values[::2]]


def _step_shape(heights: list[float]) -> str:
    step = WIDTH / len(heights)
    moves = (f"V{height:.1f}H{step * end:.1f}" for end, height in enumerate(heights, 1))
    return f"M0 {HEIGHT}{''.join(moves)}V{HEIGHT}"


def _bar_shape(heights: list[float], place: int, splits: int) -> str:
    step = WIDTH / len(heights)
    width = 0.7 * step / splits
    return "".join(
        f"M{step * (i + 0.15) + place * width:.1f} {HEIGHT}V{height:.1f}h{width:.1f}V{HEIGHT}z"
        for i, height in enumerate(heights)
        if height < HEIGHT
    )
