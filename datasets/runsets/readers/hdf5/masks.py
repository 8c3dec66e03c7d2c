"""The splits that a file gives its episodes, in robomimic's `mask/` group."""

import re
from collections.abc import Collection

import h5py

from runsets.errors import DataError, abridged, suggestion
from runsets.readers import advice
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.hdf5 import file
from runsets.readers.hdf5.options import SPLIT_NAMES, Hdf5Options

_UNASSIGNED = "unassigned"


def splits(
    root: file.Node, episodes: Collection[str], options: Hdf5Options
) -> tuple[dict[str, str], list[str]]:
    """Returns each episode's split, and warnings. If no mask lists any, none has a split."""
    if "" in episodes:  # The file is one run, which no mask can name.
        return {}, []
    mask_of: dict[str, str] = {}
    warnings = []
    for mask, members in _chosen_masks(root, options).items():
        twice = [member for member in members if member in mask_of]
        if twice:
            raise DataError(
                f"found {abridged(twice)} in both mask/{mask_of[twice[0]]} and mask/{mask}. "
                "Choose masks that share no episode with `--option masks=A,B`."
            )
        mask_of.update(dict.fromkeys(members, mask))
        absent = [member for member in members if member not in episodes]
        if absent and not options.examples:
            warnings.append(f"mask/{mask} lists {abridged(absent)}, which the file lacks.")
    if mask_of.keys().isdisjoint(episodes):
        return {}, warnings
    found = {name: re.sub(r"\W", "_", mask_of.get(name, _UNASSIGNED)) for name in episodes}
    return found, warnings


def _chosen_masks(root: file.Node, options: Hdf5Options) -> dict[str, list[str]]:
    group = None if matches("mask", options.drop) else file.find(root, "mask")
    names = file.names(group) if file.is_group(group) else []
    for name in options.masks:
        if name not in names:
            raise DataError(f"found no mask/{name}. {suggestion(name, names)}")
    # Real files also list subsets, such as `20_percent_train`, that overlap the splits.
    chosen = options.masks or [name for name in names if name in SPLIT_NAMES]
    if chosen:
        return {name: _members(group, name) for name in chosen}
    masks = {name: _members(group, name) for name in names}
    listed = [member for members in masks.values() for member in members]
    overlap = len(set(listed)) < len(listed)
    return {} if overlap else masks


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
        drop = advice.adding("drop", "mask")
        raise DataError(f"expected a list of episode names. `{drop}` ignores masks.")
