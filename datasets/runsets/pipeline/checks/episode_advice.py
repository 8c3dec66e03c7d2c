"""Warnings about episodes that only the final features can justify, once all edits are made."""

import posixpath
from collections.abc import Mapping
from typing import Any

from runsets import quoting, schema
from runsets.errors import abridged
from runsets.features import features_json
from runsets.readers import options
from runsets.readers.episodes.options import EpisodeOptions
from runsets.store.manifest import Settings, Source

_SWAP = "swap_red_blue"


def warnings(stored_features: Mapping[str, Any], settings: Settings) -> list[str]:
    """Returns what a user would want to change in a dataset with these features, as JSON."""
    if not stored_features:
        return []
    features = features_json.from_json(stored_features)
    found = _swap_warnings(features, settings)
    if not settings.preset:  # It leaves only what the user has cast to float64.
        found += _float64_warnings(features, has_sources=bool(settings.sources))
    return found


def _float64_warnings(features: schema.Features, *, has_sources: bool) -> list[str]:
    steps = features.get("steps")
    if not isinstance(steps, schema.Sequence) or not steps.dataset:
        return []
    wide = [
        path
        for path, field in schema.fields({"steps": steps}).items()
        if isinstance(field.leaf, schema.Tensor)
        and field.leaf.dtype == "float64"
        and field.leaf.encoding != "none"
        and 0 not in field.leaf.shape
    ]
    if not wide:
        return []
    cast = quoting.command("--cast", f"{wide[0]}=float32")
    remedy = f"`--preset vla` stores all of it as float32, and `{cast}` one field."
    return [
        f"float64 is kept exact in {abridged(wide, 3)}. OpenVLA, OpenVLA-OFT and Octo cannot read "
        f"that, since they skip decoding. {remedy if has_sources else 'Give them float32.'}"
    ]


def _swap_warnings(features: schema.Features, settings: Settings) -> list[str]:
    if not any(_swaps_into_png(source, settings) for source in settings.sources):
        return []
    cameras = [
        path
        for path, field in schema.fields(features).items()
        if isinstance(field.leaf, schema.Image) and field.leaf.shape[2] == 3
    ]
    if not cameras:
        return []
    group = posixpath.commonpath(cameras) or "*"
    return [
        "swap_red_blue stores each frame as a PNG, which takes many times the space of a JPEG. "
        f"`--encode {quoting.command(f'{group}=jpeg:95')}` stores JPEG, "
        "and `=png` keeps PNG, unwarned."
    ]


def _swaps_into_png(source: Source, settings: Settings) -> bool:
    given = {**settings.options, **source.options}.get(_SWAP)
    if given is None or settings.encode or source.encode:
        return False
    return options.chosen(options.configure(EpisodeOptions, {_SWAP: given})) == {_SWAP: True}
