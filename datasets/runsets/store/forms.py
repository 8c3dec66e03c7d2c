"""What follows from a run's features alone. It is worked out once for all runs that share them."""

import copy
import dataclasses
import functools
from collections.abc import Hashable

from runsets import digests, schema
from runsets.codecs import encoding
from runsets.codecs.record_checks import RecordCheck
from runsets.errors import DataError
from runsets.features import exactness, features_json
from runsets.store import tfds_files


@dataclasses.dataclass(frozen=True)
class Form:
    """One set of features, ready for writing.

    Attributes:
      encode: Serializes an example, with `origin` only if `has_origin`.
      check: Checks an example that is serialized already.
      has_origin: Whether examples bring an origin of their own.
      files: TFDS's files that describe the features, `origin` included, by name.
      digest: Of those features, as a receipt records it.
    """

    encode: encoding.Encoder
    check: RecordCheck
    has_origin: bool
    files: dict[str, bytes]
    digest: str


def of(features: schema.Features, *, raw: bool) -> Form:
    """Returns the form of features. With `raw`, records exist already, so no encoding changes."""
    # The outermost dict's own JSON plays no part, since `origin` is added to that dict.
    return _cached_form(_KeyedFeatures(_children_key(features), features), raw)


@dataclasses.dataclass(frozen=True)
class _KeyedFeatures:
    """Features as an argument of a cached function, which compares only their key."""

    key: Hashable
    features: schema.Features = dataclasses.field(compare=False)


def _key(feature: schema.Feature) -> Hashable:
    """Returns a value that, unlike ==, tells apart features that differ only in their JSON."""
    if type(feature) is dict:
        return _children_key(feature)
    if isinstance(feature, schema.Leaf):
        values = vars(feature)
        return type(feature).__name__, repr(values) if feature.stock else tuple(values.items())
    if isinstance(feature, schema.Sequence):
        return feature.length, feature.dataset, repr(feature.stock), _key(feature.feature)
    stock = feature.stock if isinstance(feature, schema.StockDict) else None
    return repr(stock), _children_key(feature)


def _children_key(features: schema.Features) -> Hashable:
    return tuple([(name, _key(child)) for name, child in features.items()])


@functools.lru_cache(maxsize=4)
def _cached_form(keyed: _KeyedFeatures, raw: bool) -> Form:
    features = copy.deepcopy(keyed.features)  # The caller may go on to change its dicts.
    if not raw:
        features = exactness.exact(features)
    if features.get("origin", schema.ORIGIN) != schema.ORIGIN:
        raise DataError("origin: runsets adds a field of this name to every example. Rename it.")
    stored = features_json.to_json({**features, "origin": schema.ORIGIN})
    files = tfds_files.run_feature_files(stored)
    encode, check = encoding.Encoder(features), RecordCheck(features)
    return Form(encode, check, "origin" in features, files, digests.of_json(stored))
