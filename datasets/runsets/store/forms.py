"""What follows from a run's features alone. It is worked out once for all runs that share them."""

import dataclasses
import functools
import pickle

from runsets import digests, schema
from runsets.codecs import encoding
from runsets.errors import DataError
from runsets.features import exactness, features_json
from runsets.store import tfds_files


@dataclasses.dataclass(frozen=True)
class Form:
    """One set of features, ready for writing.

    Attributes:
      encode: Serializes an example, with `origin` only if `has_origin`.
      has_origin: Whether examples bring an origin of their own.
      files: TFDS's files that describe the features, `origin` included, by name.
      digest: Of those features, as a receipt records it.
    """

    encode: encoding.Encoder
    has_origin: bool
    files: dict[str, bytes]
    digest: str


def of(features: schema.Features, *, raw: bool) -> Form:
    """Returns the form of features. With `raw`, records exist already, so no encoding changes."""
    try:
        # Unlike ==, a pickle also tells apart features that differ only in their descriptions.
        pickled = pickle.dumps(features, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):  # Such as a local enum's names.
        return _made(features, raw)
    return _of_pickled(pickled, raw)


@functools.lru_cache(maxsize=4)
def _of_pickled(pickled: bytes, raw: bool) -> Form:
    return _made(pickle.loads(pickled), raw)


def _made(features: schema.Features, raw: bool) -> Form:
    if not raw:
        features = exactness.exact(features)
    if features.get("origin", schema.ORIGIN) != schema.ORIGIN:
        raise DataError("origin: runsets adds a field of this name to every example. Rename it.")
    stored = features_json.to_json({**features, "origin": schema.ORIGIN})
    files = tfds_files.feature_files(stored)
    return Form(encoding.Encoder(features), "origin" in features, files, digests.of_json(stored))
