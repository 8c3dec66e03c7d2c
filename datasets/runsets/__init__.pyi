# The public API. Type checkers read this file, and so does `__init__.py`, which makes `__all__`
# of it. Imports must be relative, and cannot rename.

from . import display as display, kubric as kubric, l5kit as l5kit, schema as schema
from .authoring.deriving import derive as derive
from .authoring.writing import annotate as annotate, write as write, write_runs as write_runs
from .builders.configs import RunConfig as RunConfig, RunsetConfig as RunsetConfig
from .builders.master import Runset as Runset
from .builders.run import (
    FilesRun as FilesRun,
    Hdf5Run as Hdf5Run,
    KlevrRun as KlevrRun,
    KubricRun as KubricRun,
    L5kitRun as L5kitRun,
    LerobotRun as LerobotRun,
    MoviRun as MoviRun,
    RunBuilder as RunBuilder,
    TfdsRun as TfdsRun,
    WomdRun as WomdRun,
)
from .errors import (
    DataError as DataError,
    NewerFormatError as NewerFormatError,
    NotFoundError as NotFoundError,
    RunsetsError as RunsetsError,
    StorageError as StorageError,
    UnfinishedError as UnfinishedError,
    UsageError as UsageError,
)
from .exports.exporting import ExportResult as ExportResult, export as export
from .maintenance.catalog import Info as Info, Summary as Summary, info as info, ls as ls
from .maintenance.comparison import (
    Change as Change,
    ChangedRun as ChangedRun,
    Diff as Diff,
    diff as diff,
)
from .maintenance.garbage_collection import gc as gc
from .maintenance.removal import Removal as Removal, rm as rm
from .maintenance.snapshot_copy import CopyResult as CopyResult, copy as copy
from .maintenance.verification import (
    Damage as Damage,
    Verification as Verification,
    verify as verify,
)
from .pipeline.beam_transform import BuildRunset as BuildRunset
from .pipeline.build import build as build
from .pipeline.results import (
    BuildError as BuildError,
    BuildResult as BuildResult,
    ConfirmationError as ConfirmationError,
    RunChange as RunChange,
    RunResult as RunResult,
)
from .readers.reader import Contents as Contents, Reader as Reader
from .readers.registry import register_reader as register_reader
from .readers.runs import Folder as Folder, Run as Run
from .reports.cards.card import Card as Card, card as card
from .reports.pictures.panels import Panel as Panel
from .reports.pictures.picture import Picture as Picture
from .reports.page.report import Report as Report, report as report
from .reports.pictures.show import show as show
from .reports.flags import Flag as Flag
from .store.about import About as About
from .views.batching import collate as collate
from .views.field_statistics import FieldStatistics as FieldStatistics
from .views.querying import query as query
from .views.joining import concat as concat, mix as mix
from .views.view import Origin as Origin, View as View, open as open
