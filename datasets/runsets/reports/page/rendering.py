"""The report's HTML, from all that was found out about a snapshot."""

import base64
import collections
import hashlib
from collections.abc import Sequence

from runsets import schema
from runsets.display.wording import told_apart
from runsets.reports import load_lines, outline, templating
from runsets.reports.flags import Flag
from runsets.reports.history import Release
from runsets.reports.page import (
    charts,
    check_scope,
    dimension_tables,
    feature_table,
    histograms,
    run_table,
)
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
        scope=check_scope.of(survey, fields, len(snapshot.runs)),
        features=feature_table.rows(survey, fields),
        table=run_table.data(snapshot, suspects, sizes, exhibits, survey.previews.within_limit()),
        most_charts=_MOST_CHARTS,
        most_listed=_MOST_LISTED,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
