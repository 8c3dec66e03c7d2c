"""Which fields have a chart, and in which order."""

import collections
import functools
from collections.abc import Iterator, Mapping

from runsets import schema
from runsets.display import Display
from runsets.display.wording import class_name
from runsets.reports.episodes import series
from runsets.reports.page import histograms, label_charts
from runsets.reports.page.histograms import Histogram
from runsets.reports.page.label_charts import LabelChart
from runsets.reports.statistics.survey import Survey


def charts(
    survey: Survey, fields: Mapping[str, schema.Field], splits: list[str]
) -> list[Histogram | LabelChart]:
    """Returns a chart of each field that varies: those that differ by split first, then labels."""
    found: list[Histogram | LabelChart] = [
        *_label_charts(survey, fields, splits),
        *_histograms(survey, fields, splits),
    ]
    wanted = [chart for chart in found if _is_telling(chart.path, survey.display, fields)]
    return sorted(wanted, key=lambda chart: _order(chart, fields.get(chart.path)))


def _is_telling(path: str, display: Display, fields: Mapping[str, schema.Field]) -> bool:
    if display.is_identifier(path) or series.only_marks_a_place(path):
        return False
    return not series.is_repeat(path, fields)


def _order(chart: Histogram | LabelChart, field: schema.Field | None) -> tuple[object, ...]:
    return not chart.differs, series.is_step_flag(chart.path), _rank(chart, field), chart.path


def _rank(chart: Histogram | LabelChart, field: schema.Field | None) -> int:
    """The display's counts come first, then labels, then the rest by their number of axes."""
    if field is None:
        is_length = isinstance(chart, Histogram)
        return 0 if is_length else -2
    if isinstance(field.leaf, schema.Label) or field.leaf.dtype == "bool":
        return -1
    rank = len(field.shape)
    if field.leaf.dtype == "string":
        rank += 1
    if field.path.endswith("_range"):  # The ends of another field, which says more.
        rank += 2
    return rank


def _label_charts(
    survey: Survey, fields: Mapping[str, schema.Field], splits: list[str]
) -> Iterator[LabelChart]:
    for path, counts in survey.words.items():
        total = sum(counts.values(), collections.Counter[str]())
        field = fields.get(path)
        if field is None:
            if total:
                yield label_charts.chart(path, counts, splits, str)
            continue
        names_things = field.leaf.dtype == "string" and len(total) == total.total()
        if len(total) > 1 and not names_things and path not in survey.name_lists:
            yield label_charts.chart(path, counts, splits, functools.partial(class_name, field))


def _histograms(
    survey: Survey, fields: Mapping[str, schema.Field], splits: list[str]
) -> Iterator[Histogram]:
    for path, numbers in survey.numbers.items():
        ends = {end for part in numbers.splits.values() for end in (part.low, part.high)}
        if len(ends) > 1 and not numbers.fixed:
            # Units make floats of stored integers, as they do of Kubric's depth.
            is_whole = all(end == int(end) for end in ends)
            is_float = path in fields and "float" in fields[path].leaf.dtype
            yield histograms.chart(path, numbers, splits, whole_numbers=is_whole and not is_float)
