"""A numeric field's distribution in each split, as the shapes and words that the page draws."""

import dataclasses
import itertools
import math

from runsets.display.wording import number
from runsets.errors import count
from runsets.reports.statistics import summary
from runsets.reports.statistics.survey import Numbers

WIDTH, HEIGHT = 240, 80
_MOST_BARS = 12
# The top of the scale is the first of these that no bin exceeds.
_TOPS = (0.04, 0.06, 0.08, 0.1, 0.14, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0)


@dataclasses.dataclass(frozen=True)
class Histogram:
    """Every split is drawn as shares of its own values, so that sizes play no part.

    Attributes:
      shapes: Each split's SVG path, in a box of WIDTH by HEIGHT.
      shares: Each split's share in each bin, to three digits.
      bins: What values each bin holds, in words.
      top: The share at the top of the box.
      bars: Whether the numbers are a few integers, drawn as a bar for each.
      centred: Whether there is a tick under each bar, instead of one at each edge.
      differs: Whether a split lies far from the largest.
    """

    path: str
    note: str
    shapes: dict[str, str]
    shares: dict[str, list[float]]
    bins: list[str]
    top: float
    means: dict[str, str]
    ticks: list[str]
    bars: bool
    centred: bool
    differs: bool


def chart(path: str, numbers: Numbers, splits: list[str], *, whole_numbers: bool) -> Histogram:
    parts = {split: numbers.splits[split] for split in splits if split in numbers.splits}
    whole = summary.merge(list(parts.values()))
    shares = {}
    for split, part in parts.items():
        counts = summary.counts_within(part, whole)
        total = sum(counts)
        if total:
            shares[split] = [float(f"{each / total:.3g}") for each in counts]
    top = next(each for each in _TOPS if each >= max(map(max, shares.values())))
    one_value_a_bin = whole_numbers and whole.exponent == 0
    bars = one_value_a_bin and len(whole.counts) <= _MOST_BARS
    centred = bars and abs(whole.first) < 100
    shapes = {}
    for place, (split, row) in enumerate(shares.items()):
        heights = [HEIGHT * (1 - share / top) for share in row]
        shapes[split] = _bar_shape(heights, place, len(shares)) if bars else _step_shape(heights)
    return Histogram(
        path,
        note=f"without {count(numbers.outliers, 'far outlier')}" if numbers.outliers else "",
        shapes=shapes,
        shares=shares,
        bins=_values(whole) if one_value_a_bin else _intervals(whole),
        top=top,
        means={split: number(part.mean) for split, part in parts.items()},
        ticks=_values(whole) if centred else _edge_ticks(whole),
        bars=bars,
        centred=centred,
        differs=bool(numbers.shifted),
    )


def distinct_texts(values: list[float]) -> list[str]:
    """Returns numbers in the fewest digits that tell them apart."""
    texts = [number(value) for value in values]
    for digits in range(4, 18):
        if len(set(texts)) == len(texts):
            break
        texts = [f"{value:.{digits}g}" for value in values]
    return texts


def _values(whole: summary.Summary) -> list[str]:
    return [str(whole.first + place) for place in range(len(whole.counts))]


def _intervals(whole: summary.Summary) -> list[str]:
    width = math.ldexp(1, whole.exponent)
    edges = [(whole.first + place) * width for place in range(len(whole.counts) + 1)]
    texts = distinct_texts([each if math.isfinite(each) else whole.high for each in edges])
    return [f"{low} to {high}" for low, high in itertools.pairwise(texts)]


def _edge_ticks(whole: summary.Summary) -> list[str]:
    """Returns the left edge, the middle and the right edge."""
    bins = len(whole.counts)
    half = math.ldexp(1, whole.exponent - 1)
    values = [(2 * whole.first + place) * half for place in (0, bins, 2 * bins)]
    if not all(map(math.isfinite, values)):
        values = [whole.low, whole.low / 2 + whole.high / 2, whole.high]
    short = [number(value) for value in values]
    return short if len(set(short)) == 3 else distinct_texts(values[::2])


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
