"""The report's HTML, from all that was found out about a snapshot."""

import base64
import collections
import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from runsets import schema
from runsets.display.wording import clipped, number
from runsets.errors import byte_size, count
from runsets.reports import outline, templating
from runsets.reports.page import charts
from runsets.reports.page.gallery import Exhibit
from runsets.reports.statistics.flags import Flag
from runsets.reports.statistics.survey import Survey
from runsets.store import layout
from runsets.store.snapshot import Snapshot

# These keep the page small, however much there is to say about however many runs.
_MOST_CHARTS = 300
_MOST_LISTED = 50
_NOTE_BYTES = 4 * 10**6
_LONGEST_NOTE = 2000


class _Row(NamedTuple):
    """A run in the table, in the order in which report.js takes its cells."""

    name: str
    split: str = ""
    examples: int = 0
    bytes: int = 0
    size_text: str = ""
    uuid: str = ""
    state: str = "left out"
    note_number: int = 0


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
    runs_by_kind: collections.Counter[str] = collections.Counter()
    for flags in suspects.values():
        runs_by_kind.update({flag.kind for flag in flags})
    return templating.render(
        "report.html",
        manifest=manifest,
        version=manifest.dataset.rpartition(":")[2],
        load_line=outline.load_line(snapshot, splits[0].name),
        runs=snapshot.runs,
        splits=splits,
        tints={name: place % 6 for place, name in enumerate(names)},
        settings=outline.settings(manifest),
        metadata=outline.metadata_text(manifest.settings.metadata),
        history=history,
        exhibits=exhibits,
        suspects=suspects,
        kinds=runs_by_kind,
        common=survey.common,
        charts=charts.charts(survey, fields, names),
        chart_box=f"0 0 {charts.WIDTH} {charts.HEIGHT}",
        features=[(p, field.describe(), _values_text(survey, p)) for p, field in fields.items()],
        table=_run_table(snapshot, suspects, sizes),
        most_charts=_MOST_CHARTS,
        most_listed=_MOST_LISTED,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _values_text(survey: Survey, path: str) -> str:
    """Returns a few words on the values that a field takes."""
    if path in survey.words:
        return count(len(set().union(*survey.words[path].values())), "distinct value")
    if path not in survey.numbers:
        return ""
    whole = survey.numbers[path].whole
    if whole.low == whole.high:
        return f"always {number(whole.low)}"
    return f"{number(whole.low)} to {number(whole.high)}, mean {number(whole.mean)}"


def _run_table(
    snapshot: Snapshot, suspects: dict[str, list[Flag]], sizes: dict[str, int]
) -> dict[str, object]:
    """Returns the runs as the page's script takes them. Each note is stored once."""
    notes = {name: [f.message for f in suspects.get(name, ())] for name in snapshot.runs}
    for name, entry in snapshot.runs.items():
        notes[name] += entry.warnings
    for name, reason in snapshot.manifest.left_out.items():
        notes.setdefault(name, []).append(reason)
    texts = {name: "\n".join(lines) for name, lines in notes.items()}
    note_numbers = {text: place for place, text in enumerate(dict.fromkeys(texts.values()))}
    about = "" if snapshot.manifest.settings.layout == "link" else "≈ "
    rows = []
    for name in sorted(texts, key=layout.sort_key):
        note_number = note_numbers[texts[name]]
        run = snapshot.runs.get(name)
        if run is None:
            rows.append(_Row(name, note_number=note_number))
            continue
        row = _Row(
            name,
            split=run.split,
            examples=run.examples,
            bytes=sizes[name],
            size_text=about + byte_size(sizes[name]),
            uuid=run.uuid,
            state=_state_text(suspect=name in suspects, has_notes=bool(texts[name])),
            note_number=note_number,
        )
        rows.append(row)
    return {"rows": rows, "notes": _within(list(note_numbers), _NOTE_BYTES)}


def _state_text(*, suspect: bool, has_notes: bool) -> str:
    if suspect:
        return "suspect"
    return "warned" if has_notes else ""


def _within(texts: list[str], allowed: int) -> list[str]:
    """Returns texts cut so that, escaped for the page, they take about so many bytes at most."""
    longest = _LONGEST_NOTE
    while True:
        cut = [clipped(text, longest) for text in texts]
        stored = json.dumps(cut)
        # In the page, each of these characters becomes an escape of six.
        size = len(stored) + 5 * sum(map(stored.count, "<>&'"))
        if longest < 40 or size <= allowed:
            return cut
        longest = longest * 2 // 3
