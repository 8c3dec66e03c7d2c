"""The report's HTML, from all that was found out about a snapshot."""

import base64
import collections
import hashlib
import json
from collections.abc import Sequence
from typing import Any

from runsets import schema
from runsets.errors import byte_size, count
from runsets.reports import outline, templating
from runsets.reports.example import clipped
from runsets.reports.page import charts
from runsets.reports.page.gallery import Exhibit
from runsets.reports.statistics.survey import Flag, Survey, number
from runsets.store import layout
from runsets.store.snapshot import Snapshot

# These keep the page small, however much there is to say about however many runs.
_MOST_CHARTS, _MOST_LISTED, _NOTE_BYTES, _LONGEST_NOTE = 300, 50, 4 * 10**6, 2000


def render(
    snapshot: Snapshot,
    survey: Survey,
    exhibits: Sequence[Exhibit],
    sizes: dict[str, int],
    history: Sequence[outline.Release],
) -> str:
    manifest, fields = snapshot.manifest, schema.fields(snapshot.features)
    splits = outline.splits(manifest)
    names = [split.name for split in splits]
    suspects: dict[str, list[Flag]] = {}
    for flag in survey.flags:
        suspects.setdefault(flag.run, []).append(flag)
    script = templating.render("report.js")
    metadata = manifest.settings.metadata
    return templating.render(
        "report.html",
        manifest=manifest,
        runs=snapshot.runs,
        splits=splits,
        tints={name: place % 6 for place, name in enumerate(names)},
        settings=outline.settings(manifest),
        metadata=json.dumps(metadata, indent=2, ensure_ascii=False) if metadata else "",
        history=history,
        exhibits=exhibits,
        suspects=suspects,
        kinds=collections.Counter(k for each in suspects.values() for k in {f.kind for f in each}),
        common=survey.common,
        charts=charts.charts(survey, fields, names),
        chart_box=f"0 0 {charts.WIDTH} {charts.HEIGHT}",
        features=[(p, field.describe(), _values(survey, p)) for p, field in fields.items()],
        table=_table(snapshot, suspects, sizes),
        most_charts=_MOST_CHARTS,
        most_listed=_MOST_LISTED,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _values(survey: Survey, path: str) -> str:
    """Returns a few words on the values that a field takes."""
    if path in survey.words:
        return count(len(set().union(*survey.words[path].values())), "distinct value")
    if path not in survey.numbers:
        return ""
    whole = survey.numbers[path].whole
    if whole.low == whole.high:
        return f"always {number(whole.low)}"
    return f"{number(whole.low)} to {number(whole.high)}, mean {number(whole.mean)}"


def _table(
    snapshot: Snapshot, suspects: dict[str, list[Flag]], sizes: dict[str, int]
) -> dict[str, Any]:
    """Returns the runs as the page's script takes them. Each note is stored once."""
    notes = {name: [f.message for f in suspects.get(name, ())] for name in snapshot.runs}
    for run in snapshot.manifest.runs:
        notes[run.name] += run.warnings
    for name, reason in snapshot.manifest.left_out.items():
        notes.setdefault(name, []).append(reason)
    texts = {name: "\n".join(lines) for name, lines in notes.items()}
    places = {text: place for place, text in enumerate(dict.fromkeys(texts.values()))}
    about = "" if snapshot.manifest.settings.layout == "link" else "≈ "
    rows = []
    for name in sorted(texts, key=layout.sort_key):
        state = "suspect" if name in suspects else "warned" if texts[name] else ""
        cells: list[Any] = ["", 0, 0, "", "", "left out"]
        if entry := snapshot.runs.get(name):
            size = about + byte_size(sizes[name])
            cells = [entry.split, entry.examples, sizes[name], size, entry.uuid, state]
        rows.append([name, *cells, places[texts[name]]])
    return {"rows": rows, "notes": _within(list(places), _NOTE_BYTES)}


def _within(texts: list[str], allowed: int) -> list[str]:
    """Returns texts cut so that, escaped for the page, they take about so many bytes at most."""
    longest = _LONGEST_NOTE
    while True:
        cut = [clipped(text, longest) for text in texts]
        stored = json.dumps(cut)
        if longest < 40 or len(stored) + 5 * sum(map(stored.count, "<>&'")) <= allowed:
            return cut
        longest = longest * 2 // 3
