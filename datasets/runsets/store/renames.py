"""Recognizing a run that has the same content under another name."""

from collections.abc import Mapping

from runsets.store.manifest import RunEntry


def find(old: Mapping[str, RunEntry], new: Mapping[str, RunEntry]) -> dict[str, RunEntry]:
    """Returns, by its old name, the new entry of each run whose content has another name now.

    Content that left a name is paired with equal content that arrived under another. Either name
    may be in use both before and after, as when two runs swap names. Among copies, those in one
    split are paired first, and the first that left is paired with the last that arrived.
    """
    left = absent_from(new, old)
    if not left:
        return {}
    arrived: dict[str, dict[str, list[RunEntry]]] = {run.digest: {} for run in left}
    for run in absent_from(old, new):
        if run.digest in arrived:
            arrived[run.digest].setdefault(run.split, []).append(run)

    renamed: dict[str, RunEntry] = {}
    for run in left:
        in_same_split = arrived[run.digest].get(run.split)
        if in_same_split:
            renamed[run.name] = in_same_split.pop()
    for run in left:
        for candidates in arrived[run.digest].values():
            if candidates and run.name not in renamed:
                renamed[run.name] = candidates.pop()
    return renamed


def absent_from(others: Mapping[str, RunEntry], runs: Mapping[str, RunEntry]) -> list[RunEntry]:
    """Returns the runs that `others` does not have with the same name and content."""
    return [
        run
        for name, run in runs.items()
        if others.get(name) is not run  # Nearly all are, and then need no closer look.
        and (name not in others or others[name].digest != run.digest)
    ]
