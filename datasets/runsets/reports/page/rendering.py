"""The report's HTML, from all that was found out about a snapshot."""

import base64
import collections
import hashlib
from collections.abc import Sequence

from runsets import schema
from runsets.display.wording import class_name, number, told_apart
from runsets.errors import count
from runsets.reports import load_lines, outline, templating
from runsets.reports.flags import Flag
from runsets.reports.history import Release
from runsets.reports.page import charts, dimension_tables, histograms, run_table
from runsets.reports.page.gallery import Exhibit
from runsets.reports.statistics.survey import Survey
from runsets.store.snapshot import Snapshot

# These keep the page small, however much there is to say about however many runs.
_MOST_CHARTS = 300
_MOST_LISTED = 50


def render(
    snapshot: Snapshot,
    survey: Survey,
    exhibits: Sequence[Exhibit],
    sizes: dict[str, int],
    history: Sequence[Release],
) -> str:
    manifest, fields = snapshot.manifest, schema.fields(snapshot.features)
    splits = outline.splits(manifest)
    names = [split.name for split in splits]
    suspects: dict[str, list[Flag]] = {}
    for flag in survey.flags:
        suspects.setdefault(flag.run, []).append(flag)
    script = templating.render("report.js")
    runs_by_kind: collections.Counter[str] = collections.Counter()
    for flags in suspects.values():
        runs_by_kind.update({flag.kind for flag in flags})
    return templating.render(
        "report.html",
        manifest=manifest,
        version=manifest.dataset.rpartition(":")[2],
        load_line=load_lines.of_snapshot(snapshot, splits[0].name),
        runs=snapshot.runs,
        splits=splits,
        tints={name: place % 6 for place, name in enumerate(names)},
        settings=outline.settings(manifest),
        metadata=outline.metadata_text(manifest.settings.metadata),
        history=history,
        exhibits=exhibits,
        tab_names=told_apart([exhibit.sample.run.name for exhibit in exhibits]),
        suspects=suspects,
        kinds=runs_by_kind,
        warnings=survey.warnings,
        charts=charts.charts(survey, fields, names),
        chart_box=f"0 0 {histograms.WIDTH} {histograms.HEIGHT}",
        dimensions=dimension_tables.tables(survey.dimensions, names),
        checked_episodes=survey.checked_episodes,
        features=[
            (p, field.describe(), _values_text(survey, field)) for p, field in fields.items()
        ],
        table=run_table.data(snapshot, suspects, sizes, exhibits, survey.previews.within_limit()),
        most_charts=_MOST_CHARTS,
        most_listed=_MOST_LISTED,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _values_text(survey: Survey, field: schema.Field) -> str:
    """Returns a few words on the values that a field takes."""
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
        return f"always {number(whole.low)}"
    return f"{number(whole.low)} to {number(whole.high)}, mean {number(whole.mean)}"
