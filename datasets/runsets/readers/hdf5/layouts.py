"""Where the runs lie in a file, and which split the file gives each."""

import fnmatch
import re
from collections.abc import Iterator

import h5py

from runsets.errors import DataError, abridged, suggestion
from runsets.fs import files
from runsets.readers.hdf5 import examples, file
from runsets.readers.hdf5.settings import SPLIT_NAMES, Settings, matches
from runsets.readers.hdf5.tree import Loader
from runsets.readers.runs import Run

UNASSIGNED = "unassigned"
_BLOCK_BYTES = 2**25
_BLOCK_ROWS = 10_000
# A guess for a string or a list, which may be an image file. Its real size depends on the row.
_ITEM_BYTES = 2**15


def divide(run: Run, settings: Settings) -> list[Run]:
    """Returns a run for each group that holds an example, or for each block of groups or rows."""
    with file.opened(run) as root:
        pattern = settings.examples or ("/" if settings.rows else _detect(root))
        groups = dict(_expand(root, pattern))
        splits, warnings = _splits(root, groups, settings)
        aloha = _is_aloha(root)
        runs = []
        for part, group in groups.items():
            detail = {"group": group, "aloha": aloha and not group, "warnings": warnings}
            warnings = []  # They concern the file, so one run reports them.
            piece = run.piece(part, split=splits.get(part), detail=detail)
            runs += _blocks(piece, root, settings) if settings.rows else [piece]
    return _bundles(run, runs, settings.block) if settings.block and not settings.rows else runs


def _is_aloha(root: file.Node) -> bool:
    return bool(root.links.exists(b"action") and root.links.exists(b"observations"))


def _detect(root: file.Node) -> str:
    if _is_aloha(root):
        return "/"
    data = file.find(root, "data")
    if file.is_group(data) and any(name.startswith("demo") for name in file.names(data)):
        return "data/*"
    names = file.names(root)
    if not names:
        raise DataError("the file is empty. Its writer may have ended without closing it.")
    raise DataError(
        f"found {abridged(names)} at the top, which is no layout of robomimic, ALOHA or VCR. "
        "Say where examples live: `--option examples=/` for one a file, `examples='GROUP/*'` "
        "for one a child of GROUP, `rows=true` for one a row, or `jsonl=FILE` for groups "
        "that are named by line number."
    )


def _expand(root: file.Node, pattern: str) -> Iterator[tuple[str, str]]:
    """Yields (run's name, path) for each match. The name starts at the first wildcard."""
    parts = [part for part in pattern.split("/") if part]
    paths: list[tuple[str, ...]] = [()]
    for part in parts:
        below = []
        seen: list[str] = []
        for path in paths:
            with file.blamed("/".join(path) or "/"):
                group = file.find(root, "/".join(path))
                names = file.names(group) if file.is_group(group) else []
            below += [(*path, n) for n in names if n == part or fnmatch.fnmatchcase(n, part)]
            seen = seen or names
        if not below:
            raise DataError(f"nothing matches examples={pattern}. {suggestion(part, seen)}")
        paths = below
    fixed = next((i for i, part in enumerate(parts) if re.search(r"[*?\[]", part)), len(parts))
    for path in paths:
        yield "/".join(path[fixed:]), "/".join(path)


def _splits(
    root: file.Node, groups: dict[str, str], settings: Settings
) -> tuple[dict[str, str], list[str]]:
    """Returns each run's split, and warnings."""
    masks = {} if "" in groups else _chosen_masks(root, settings)
    splits: dict[str, str] = {}
    warnings = []
    for mask, members in masks.items():
        if twice := [member for member in members if member in splits]:
            raise DataError(
                f"found {abridged(twice)} in both mask/{splits[twice[0]]} and mask/{mask}. "
                "Choose masks that share no episode with `--option masks=A,B`."
            )
        splits.update(dict.fromkeys(members, mask))
        if not settings.examples and (absent := [m for m in members if m not in groups]):
            warnings.append(f"mask/{mask} lists {abridged(absent)}, which the file lacks.")
    if not splits.keys() & groups.keys():
        return {}, warnings
    return {part: re.sub(r"\W", "_", splits.get(part, UNASSIGNED)) for part in groups}, warnings


def _chosen_masks(root: file.Node, settings: Settings) -> dict[str, list[str]]:
    group = None if matches("mask", settings.drop) else file.find(root, "mask")
    names = file.names(group) if file.is_group(group) else []
    for name in settings.masks:
        if name not in names:
            raise DataError(f"found no mask/{name}. {suggestion(name, names)}")
    # Real files also list subsets, such as `20_percent_train`, that overlap the splits.
    chosen = settings.masks or [name for name in names if name in SPLIT_NAMES]
    masks = {name: _members(group, name) for name in chosen or names}
    listed = [member for members in masks.values() for member in members]
    return masks if chosen or len(listed) == len(set(listed)) else {}


def _members(group: file.Node, name: str) -> list[str]:
    with file.blamed(f"mask/{name}"):
        node = file.find(group, name)
        if file.is_dataset(node):
            file.check_local(node)
            dataset = h5py.Dataset(node)
            if not dataset.size:
                return []
            if dataset.ndim == 1 and h5py.check_string_dtype(dataset.dtype):
                return list(dict.fromkeys(member.decode() for member in dataset[()]))
        raise DataError("expected a list of episode names. `--option drop=mask` ignores masks.")


def _bundles(whole: Run, episodes: list[Run], size: int) -> list[Run]:
    """Joins episodes by the numbers that end their names, so that none depends on the others."""
    runs = []
    joined: dict[str, list[Run]] = {}
    for episode in episodes:
        if not (match := re.fullmatch(r"(.*?)([0-9]+)", episode.part)):
            runs.append(episode)
            continue
        first = int(match[2]) // size * size
        part = f"{match[1]}{first}-{first + size - 1}"
        joined.setdefault(
            f"{part}.{episode.split}" if episode.split != whole.split else part, []
        ).append(episode)
    for part, members in joined.items():
        detail = {
            "layout": "bundles",
            "groups": [[each.part, each.detail["group"]] for each in members],
            "aloha": False,
            "warnings": [text for each in members for text in each.detail["warnings"]],
        }
        runs.append(whole.piece(part, split=members[0].split, detail=detail))
    return runs


def _blocks(run: Run, root: file.Node, settings: Settings) -> list[Run]:
    name = files.base_name(run.path)
    tree = Loader(run, name, run.detail["group"], settings, budget=0).load(root)
    timed = {
        path: column
        for path, column in tree.datasets.items()
        if column.shape and not matches(path, settings.static)
    }
    length = examples.common_length({path: column.length for path, column in timed.items()})
    if not length:
        raise DataError(f"found no rows in {abridged(timed)}")
    sizes = (_ITEM_BYTES if each.dtype == object else each.row_bytes for each in timed.values())
    row_bytes = max(1, sum(sizes))
    size = settings.block or min(max(1, _BLOCK_BYTES // row_bytes), _BLOCK_ROWS)
    return [
        run.piece(
            f"{run.part}/{start}".lstrip("/"),
            detail={**run.detail, "window": [start, min(start + size, length)]},
        )
        for start in range(0, length, size)
    ]
