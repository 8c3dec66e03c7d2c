"""Choosing, for declared features, the encodings that TFDS gives back unchanged."""

import dataclasses
from collections.abc import Mapping
from typing import overload

from runsets import schema
from runsets.codecs.leaves.registry import codec_for
from runsets.errors import DataError
from runsets.features import collisions


@overload
def exact(features: schema.Features) -> schema.Features: ...
@overload
def exact(features: schema.Feature) -> schema.Feature: ...
def exact(features: schema.Feature) -> schema.Feature:
    """Returns the features, in encodings that both of TFDS's readers give back unchanged.

    A part that needs no change is returned itself, so that it keeps the JSON it was read from.
    """
    result = _exact(features, "", ())
    if isinstance(result, Mapping):
        collisions.refuse(result)
    return result


def _exact(feature: schema.Feature, path: str, lengths: schema.Shape) -> schema.Feature:
    if isinstance(feature, Mapping):
        return _exact_dict(feature, path, lengths)
    if isinstance(feature, schema.Sequence):
        inner = _exact(feature.feature, path, (*lengths, feature.length))
        if inner is feature.feature:
            return feature
        return dataclasses.replace(feature, feature=inner)
    if len(lengths) > 1 and lengths.count(None) < 2:
        raise DataError(
            f"{path}: TFDS cannot read nested sequences of fixed length. Use a Tensor instead."
        )
    try:
        return codec_for(feature).exact(in_sequence=bool(lengths))
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _exact_dict(features: schema.Features, path: str, lengths: schema.Shape) -> schema.Features:
    for key in features:
        if not isinstance(key, str) or not key:
            raise DataError(f"{path or 'features'}: found the key {key!r}, expected a name.")
    children = {
        key: _exact(child, f"{path}/{key}".lstrip("/"), lengths) for key, child in features.items()
    }
    if all(children[key] is features[key] for key in features):
        return features
    return children
