"""Turns simulation and sensor runs into one current TensorFlow Datasets dataset.

Importing the package registers its builders with TFDS. Each name is loaded on first use, so that
building and reading import neither TFDS nor TensorFlow.
"""

from typing import TYPE_CHECKING

from runsets import loading as _loading

if TYPE_CHECKING:
    from runsets import kubric, l5kit, schema
    from runsets.authoring.deriving import derive
    from runsets.authoring.writing import annotate, write
    from runsets.builders.configs import RunConfig, RunsetConfig
    from runsets.builders.master import Runset
    from runsets.builders.run import (
        Hdf5Run,
        KlevrRun,
        KubricRun,
        L5kitRun,
        MoviRun,
        RunBuilder,
        TfdsRun,
        WomdRun,
    )
    from runsets.errors import (
        DataError,
        NewerFormatError,
        NotFoundError,
        RunsetsError,
        StorageError,
        UsageError,
    )
    from runsets.maintenance.catalog import info, ls
    from runsets.maintenance.comparison import diff
    from runsets.maintenance.garbage_collection import gc
    from runsets.maintenance.removal import rm
    from runsets.maintenance.snapshot_copy import copy
    from runsets.maintenance.verification import verify
    from runsets.pipeline.beam_transform import BuildRunset
    from runsets.pipeline.build import build
    from runsets.pipeline.results import BuildError, BuildResult, ConfirmationError, RunResult
    from runsets.readers.reader import Contents, Reader
    from runsets.readers.registry import register_reader
    from runsets.readers.runs import Folder, Run
    from runsets.reports.card import card
    from runsets.reports.report import report
    from runsets.reports.show import show
    from runsets.views.batching import collate
    from runsets.views.joining import concat, mix
    from runsets.views.view import Origin, View, open
else:
    __getattr__, __dir__ = _loading.lazy_exports(globals())

__all__ = [
    "BuildError",
    "BuildResult",
    "BuildRunset",
    "ConfirmationError",
    "Contents",
    "DataError",
    "Folder",
    "Hdf5Run",
    "KlevrRun",
    "KubricRun",
    "L5kitRun",
    "MoviRun",
    "NewerFormatError",
    "NotFoundError",
    "Origin",
    "Reader",
    "Run",
    "RunBuilder",
    "RunConfig",
    "RunResult",
    "Runset",
    "RunsetConfig",
    "RunsetsError",
    "StorageError",
    "TfdsRun",
    "UsageError",
    "View",
    "WomdRun",
    "annotate",
    "build",
    "card",
    "collate",
    "concat",
    "copy",
    "derive",
    "diff",
    "gc",
    "info",
    "kubric",
    "l5kit",
    "ls",
    "mix",
    "open",
    "register_reader",
    "report",
    "rm",
    "schema",
    "show",
    "verify",
    "write",
]

_loading.import_with("tensorflow_datasets", "runsets.builders")
