"""The ways in which an HDF5 run can lie in its files."""

import enum

from runsets.readers.runs import Run


class Layout(enum.Enum):
    """The values are stored under `layout` in a run's detail, which later builds read."""

    GROUP = "episodes"  # A file, a group in it, or a block of a group's rows.
    BUNDLE = "bundles"  # Several sibling groups.
    JSONL = "joined"  # A block of lines, each with a group in every file.
    VCR = "vcr"

    @classmethod
    def of(cls, run: Run) -> "Layout":
        if run.detail and "layout" in run.detail:
            return cls(run.detail["layout"])
        return cls.GROUP
