"""The same features, with each leaf in another form that its codec gives."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from runsets import schema
from runsets.codecs.leaves.codec import Codec
from runsets.codecs.leaves.registry import codec_for

_Rewrite: TypeAlias = Callable[[Codec], schema.Leaf]


def without_encodings(features: schema.Features) -> schema.Features:
    """Returns features without their encodings, which a reader never sees."""
    return _rewritten_dict(features, lambda codec: codec.without_encoding())


def with_stored_dtypes(features: schema.Features) -> schema.Features:
    """Returns features under which no value is rounded, as TFDS's own float64 lists would be."""
    return _rewritten_dict(features, lambda codec: codec.with_stored_dtype())


def _rewritten_dict(features: schema.Features, rewrite: _Rewrite) -> schema.Features:
    return {key: _rewritten(child, rewrite) for key, child in features.items()}


def _rewritten(feature: schema.Feature, rewrite: _Rewrite) -> schema.Feature:
    if isinstance(feature, Mapping):
        return _rewritten_dict(feature, rewrite)
    if isinstance(feature, schema.Sequence):
        inner = _rewritten(feature.feature, rewrite)
        return schema.Sequence(inner, feature.length, feature.dataset)
    return rewrite(codec_for(feature))
