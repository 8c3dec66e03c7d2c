"""Telling that frames which a function gave a new name were made of lossy video."""

from collections.abc import Sequence

import numpy as np

from runsets import schema
from runsets.display.layers import role_by_name


def is_colour(field: schema.Field) -> bool:
    """Returns whether a field holds RGB pictures."""
    return field.leaf.dtype == "uint8" and len(field.leaf.shape) >= 3 and field.shape[-1] == 3


def find(
    value: object, path: str, pictures: Sequence[tuple[schema.Field, object]]
) -> schema.Field | None:
    """Returns the video that a value is a part of, or any video if it can come from nothing else.

    `pictures` are the parent's colour fields, with their values.
    """
    videos = [pair for pair in pictures if isinstance(pair[0].leaf, schema.VideoFrame)]
    if not videos or not isinstance(value, np.ndarray) or value.shape[-1:] != (3,):
        return None
    for field, frames in videos:
        if isinstance(frames, np.ndarray) and np.may_share_memory(value, frames):
            return field
    is_mask_or_depth = role_by_name(path) not in (None, "colour")
    return None if is_mask_or_depth or len(videos) < len(pictures) else videos[0][0]
