"""The splits that a file gives its episodes, in robomimic's `mask/` group."""

import dataclasses
import re
from collections.abc import Collection

import h5py

from runsets.errors import DataError, abridged, suggestion
from runsets.readers import advice
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.hdf5 import file
from runsets.readers.hdf5.options import SPLIT_NAMES, Hdf5Options

_UNASSIGNED = "unassigned"


@dataclasses.dataclass(frozen=True)
class Masked:
    """By episode: its split, or why that cannot be told. That matters only without `--split`."""

    splits: dict[str, str] = dataclasses.field(default_factory=dict)
    errors: dict[str, str] = dataclasses.field(default_factory=dict)
    warnings: list[str] = dataclasses.field(default_factory=list)


def read(root: file.Node, episodes: Collection[str], options: Hdf5Options) -> Masked:
    """Returns what the masks say. If none lists any of the episodes, none has a split."""
    if "" in episodes:  # The file is one run, which no mask can name.
        return Masked()
    try:
        chosen = _chosen_masks(root, options)
    except DataError as error:
        if options.masks:
            raise
        return Masked(errors=dict.fromkeys(episodes, str(error)))
    mask_of: dict[str, str] = {}
    errors = {}
    warnings = []
    for mask, members in chosen.items():
        for member in members:
            if mask_of.setdefault(member, mask) != mask:
                errors[member] = (
                    f"found {member} in both mask/{mask_of[member]} and mask/{mask}. "
                    "Choose masks that share no episode with `--option masks=A,B`."
                )
        absent = [member for member in members if member not in episodes]
        if absent and not options.examples:
            warnings.append(f"mask/{mask} lists {abridged(absent)}, which the file lacks.")
    if mask_of.keys().isdisjoint(episodes):
        return Masked(warnings=warnings)
    sure = [name for name in episodes if name not in errors]
    found = {name: re.sub(r"\W", "_", mask_of.get(name, _UNASSIGNED)) for name in sure}
    return Masked(found, errors, warnings)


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
