"""Dividing a file into runs: its groups, bundles of groups, or blocks of rows."""

import fnmatch
import itertools
import re
from collections.abc import Iterable, Iterator

from runsets.errors import DataError, abridged, suggestion
from runsets.fs import files
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.episode import common_length
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.hdf5 import file, masks, recorders
from runsets.readers.hdf5.layout import Layout
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.hdf5.tree import Loader
from runsets.readers.runs import Run

_WILDCARD = re.compile(r"[*?\[]")
_NUMBERED = re.compile(r"(.*?)([0-9]+)")
_BLOCK_BYTES = 2**25
_BLOCK_ROWS = 10_000
# A guess for a string or a list, which may be an image file. Its real size depends on the row.
_ITEM_BYTES = 2**15
_ONE_FRAME = (
    "BlenderProc writes a file for each frame, so one scene's frames can fall in different splits. "
    "`--kind files` makes a run of each scene."
)


class NoLayoutError(DataError):
    """A file is sound, but only an option could say where its examples are."""


def divide(run: Run, options: Hdf5Options) -> list[Run]:
    """Returns a run for each group that holds an example, or for each block of groups or rows."""
    with file.opened(run) as root:
        pattern = _pattern(root, options)
        groups = _matching_groups(root, pattern)
        has_recorder = not options.examples and pattern in (recorders.MANISKILL, recorders.MINARI)
        is_maniskill = has_recorder and pattern == recorders.MANISKILL
        described = recorders.maniskill_descriptions(run) if is_maniskill else {}
        own_files = list(run.files) if is_maniskill else [files.base_name(run.path)]
        masked = masks.read(root, groups, options)
        warnings = masked.warnings
        if root.links.exists(b"blender_proc_version"):
            warnings = [*warnings, _ONE_FRAME]
        aloha = _is_aloha(root)
        runs: list[Run] = []
        for part, group in groups.items():
            detail = {"group": group, "aloha": aloha and not group, "warnings": warnings}
            warnings = []  # They concern the file, so one run reports them.
            if has_recorder:
                detail |= {"recorder": pattern, "described": {group: described.get(group, {})}}
            if part in masked.errors:
                detail["split_errors"] = {group: masked.errors[part]}
            piece = run.piece(part, files=own_files, split=masked.splits.get(part), detail=detail)
            if options.rows:
                runs.extend(_row_blocks(piece, root, options))
            else:
                runs.append(piece)
    if options.block and not options.rows:
        return _bundles(run, runs, options.block)
    return runs


def _is_aloha(root: file.Node) -> bool:
    return bool(root.links.exists(b"action") and root.links.exists(b"observations"))


def _pattern(root: file.Node, options: Hdf5Options) -> str:
    """Returns the pattern of the groups that hold examples."""
    if options.examples:
        return options.examples
    if options.rows or _is_aloha(root):
        return "/"
    data = file.find(root, "data")
    if file.is_group(data) and any(name.startswith("demo") for name in file.names(data)):
        return "data/*"
    if file.is_group(data) and not file.names(data) and file.names(root) == ["data"]:
        raise DataError(
            "the group `data` is empty, so the recording has no episodes. Isaac Lab and robomimic "
            "leave such a file when none was kept. Record it again, or remove it."
        )
    names = file.names(root)
    if not names:
        raise DataError("the file is empty. Its writer may have ended without closing it.")
    recorded = recorders.pattern(names)
    if recorded:
        return recorded
    raise NoLayoutError(
        f"found {abridged(names)} at the top, which is no layout of robomimic, ALOHA, ManiSkill, "
        "Minari or VCR. "
        "Say where examples live: `--option examples=/` for one a file, `examples='GROUP/*'` "
        "for one a child of GROUP, `rows=true` for one a row, or `jsonl=FILE` for groups "
        "that are named by line number. If it is one frame, or one file of an episode, "
        "use `--kind files`."
    )


def _matching_groups(root: file.Node, pattern: str) -> dict[str, str]:
    """Returns each match's path by its run's name, which starts at the first wildcard."""
    parts = [part for part in pattern.split("/") if part]
    paths: list[tuple[str, ...]] = [()]
    for part in parts:
        below = []
        candidates: list[str] = []
        for path in paths:
            names = _names_in(root, "/".join(path))
            candidates = candidates or names
            for name in names:
                if name == part or fnmatch.fnmatchcase(name, part):
                    below.append((*path, name))
        if not below:
            raise DataError(f"nothing matches examples={pattern}. {suggestion(part, candidates)}")
        paths = below
    fixed = 0
    while fixed < len(parts) and not _WILDCARD.search(parts[fixed]):
        fixed += 1
    return {"/".join(path[fixed:]): "/".join(path) for path in paths}


def _names_in(root: file.Node, path: str) -> list[str]:
    with file.blamed(path or "/"):
        group = file.find(root, path)
        return file.names(group) if file.is_group(group) else []


def _bundles(whole: Run, episodes: list[Run], size: int) -> list[Run]:
    """Joins episodes by the numbers that end their names, so that none depends on the others."""
    runs = []
    bundles: dict[str, list[Run]] = {}
    for episode in episodes:
        match = _NUMBERED.fullmatch(episode.part)
        if not match:
            runs.append(episode)
            continue
        first = int(match[2]) // size * size
        part = f"{match[1]}{first}-{first + size - 1}"
        if episode.split != whole.split:
            part += f".{episode.split}"
        bundles.setdefault(part, []).append(episode)
    for part, members in bundles.items():
        detail = {
            "layout": Layout.BUNDLE.value,
            "groups": [[member.part, member.detail["group"]] for member in members],
            "aloha": False,
            "warnings": [text for member in members for text in member.detail["warnings"]],
        }
        errors = [pair for each in members for pair in each.detail.get("split_errors", {}).items()]
        if errors:
            detail["split_errors"] = dict(errors)
        if "recorder" in members[0].detail:
            described = [member.detail["described"].items() for member in members]
            detail["recorder"] = members[0].detail["recorder"]
            detail["described"] = dict(itertools.chain(*described))
        runs.append(
            whole.piece(part, files=members[0].files, split=members[0].split, detail=detail)
        )
    return runs


def _row_blocks(run: Run, root: file.Node, options: Hdf5Options) -> Iterator[Run]:
    name = files.base_name(run.path)
    tree = Loader(run, name, run.detail["group"], options, budget=0).load(root)
    timed = {
        path: column
        for path, column in tree.datasets.items()
        if column.shape and not matches(path, options.static)
    }
    length = common_length({path: column.length for path, column in timed.items()})
    if not length:
        raise DataError(f"found no rows in {abridged(timed)}")
    size = options.block or _rows_per_block(timed.values())
    for start in range(0, length, size):
        part = f"{run.part}/{start}" if run.part else str(start)
        window = [start, min(start + size, length)]
        yield run.piece(part, detail={**run.detail, "window": window})


def _rows_per_block(columns: Iterable[Column]) -> int:
    row_bytes = sum(_ITEM_BYTES if each.dtype == object else each.row_bytes for each in columns)
    fitting = _BLOCK_BYTES // max(1, row_bytes)
    return min(max(1, fitting), _BLOCK_ROWS)
