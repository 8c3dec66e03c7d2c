"""The table of runs, as the page's script takes it: each run, its notes and where it leads."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from runsets import quoting
from runsets.display.wording import clipped
from runsets.errors import byte_size
from runsets.reports.flags import UNREADABLE, Flag
from runsets.reports.page.gallery import Exhibit
from runsets.store import layout
from runsets.store.snapshot import Snapshot

_NOTE_BYTES = 4 * 10**6
_LONGEST_NOTE = 2000


class _Row(NamedTuple):
    """A run in the table, in the order in which report.js takes its cells.

    Attributes:
      word: Its name as a shell takes it, if that differs.
    """

    name: str
    split: str = ""
    examples: int = 0
    bytes: int = 0
    size_text: str = ""
    uuid: str = ""
    state: str = "left out"
    note_number: int = 0
    word: str = ""


def data(
    snapshot: Snapshot,
    suspects: Mapping[str, list[Flag]],
    sizes: Mapping[str, int],
    exhibits: Sequence[Exhibit],
    previews: Mapping[str, str],
) -> dict[str, object]:
    """Returns JSON in which each note is stored once. Pairs stand for dicts by name."""
    texts = _notes(snapshot, suspects)
    note_numbers = {text: place for place, text in enumerate(dict.fromkeys(texts.values()))}
    about = "" if snapshot.manifest.settings.layout == "link" else "≈ "
    rows = []
    for name in sorted(texts, key=layout.sort_key):
        note_number = note_numbers[texts[name]]
        run = snapshot.runs.get(name)
        if run is None:
            rows.append(_Row(name, note_number=note_number))
            continue
        word = quoting.command(name)
        row = _Row(
            name,
            split=run.split,
            examples=run.examples,
            bytes=sizes[name],
            size_text=about + byte_size(sizes[name]),
            uuid=run.uuid,
            state=_state_text(suspect=name in suspects, has_notes=bool(texts[name])),
            note_number=note_number,
            word="" if word == name else word,
        )
        rows.append(row)
    damaged = [name for name, flags in suspects.items() if UNREADABLE in {f.kind for f in flags}]
    return {
        "rows": rows,
        "notes": _within(list(note_numbers), _NOTE_BYTES),
        "drawn": list(_exhibit_numbers(exhibits).items()),
        "previews": list(previews.items()),
        "damaged": damaged,
        "snapshot": quoting.command(snapshot.path),
    }


def _notes(snapshot: Snapshot, suspects: Mapping[str, list[Flag]]) -> dict[str, str]:
    """Returns all that there is to say of each run, be it in the snapshot or left out."""
    notes = {name: [f.message for f in suspects.get(name, ())] for name in snapshot.runs}
    for name, entry in snapshot.runs.items():
        notes[name] += entry.warnings
    for name, reason in snapshot.manifest.left_out.items():
        notes.setdefault(name, []).append(reason)
    return {name: "\n".join(lines) for name, lines in notes.items()}


def _exhibit_numbers(exhibits: Sequence[Exhibit]) -> dict[str, int]:
    """Returns the exhibit that each drawn run leads to: its first with a fault, or its first."""
    first: dict[str, int] = {}
    first_faulty: dict[str, int] = {}
    for number, exhibit in enumerate(exhibits):
        first.setdefault(exhibit.sample.run.name, number)
        if exhibit.sample.own_flags:
            first_faulty.setdefault(exhibit.sample.run.name, number)
    return first | first_faulty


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
