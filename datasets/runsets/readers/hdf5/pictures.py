"""Which of a group's datasets are single pictures, and which the first release stored raw."""

import re
from collections.abc import Mapping

import numpy as np

from runsets.readers.episodes import image_fields, names, picture_forms
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.path_patterns import matches
from runsets.readers.hdf5.options import Hdf5Options

_NAMED_PICTURE = re.compile(r"(image|img|picture|photo)$", re.IGNORECASE)


def singles(datasets: Mapping[str, Column], options: Hdf5Options) -> set[str]:
    """Returns the datasets that are one picture, and not a row for each step or example.

    Lengths play no part: an episode may happen to be as long as a picture is high.
    """
    shaped = [path for path, column in datasets.items() if picture_forms.holds_one(column)]
    if not shaped or not options.images:
        return set()
    is_episode = any(names.is_action(path) or _is_observed(path) for path in datasets)
    if not (is_episode or options.steps or options.clip or options.rows):
        return set(shaped)
    found = {path for path in shaped if matches(path, options.static)}
    if options.rows:
        return found
    named = [path for path in shaped if _NAMED_PICTURE.search(path) and not _is_observed(path)]
    return found.union(path for path in named if len(datasets[path].shape) == 3)


def fingerprint(datasets: Mapping[str, Column], options: Hdf5Options) -> dict[str, str]:
    """Returns what sets a run apart from its first release's conversion. Most runs have nothing."""
    paths = singles(datasets, options)
    for path, column in datasets.items():
        if len(column.shape) < 3 or not options.images:
            continue
        was_png = column.dtype == np.uint8 and image_fields.holds_pixels(column)
        if not was_png and picture_forms.holds_planes(column) and not matches(path, options.vary):
            paths.add(path)
    return {f"compression of {path}": "1" for path in sorted(paths)}


def _is_observed(path: str) -> bool:
    return names.is_in(path.removeprefix("next_"), names.OBSERVATIONS)
