"""The table of features: each field's type, and a few words on the values that it takes."""

from collections.abc import Mapping
from typing import NamedTuple

from runsets import schema
from runsets.display.wording import class_name, number
from runsets.errors import count
from runsets.reports.page import histograms
from runsets.reports.statistics.summary import Summary
from runsets.reports.statistics.survey import Survey


class Row(NamedTuple):
    path: str
    type: str
    values: str


def rows(survey: Survey, fields: Mapping[str, schema.Field]) -> list[Row]:
    return [Row(path, each.describe(), _values_text(survey, each)) for path, each in fields.items()]


def _values_text(survey: Survey, field: schema.Field) -> str:
    path = field.path
    if path in survey.words:
        words = set().union(*survey.words[path].values())
        if len(words) == 1:
            return f"always {class_name(field, words.pop())}"
        return count(len(words), "distinct value")
    if path not in survey.numbers:
        return ""
    whole = survey.numbers[path].whole
    if whole.low == whole.high:
        text = f"always {number(whole.low)}"
    else:
        text = " to ".join(histograms.distinct_texts([whole.low, whole.high]))
        if not survey.display.is_identifier(path):
            text += f", mean {number(whole.mean)}"
    return f"{text} (in real units, not as stored)" if _is_converted(field, whole) else text


def _is_converted(field: schema.Field, whole: Summary) -> bool:
    """Returns whether a display has made fractions of a field's integers."""
    return "int" in field.leaf.dtype and not (whole.low.is_integer() and whole.high.is_integer())
