"""From what TFDS accepts in an example to what our encoder takes.

Arrays pass as they are. Paths, files, videos and labels go through the builder's own features.
"""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import tensorflow_datasets as tfds

from runsets import schema
from runsets.codecs import image_files, png
from runsets.errors import DataError, RunsetsError
from runsets.features import exactness, features_json
from runsets.user_kinds.builder import tfds_insides


@dataclasses.dataclass(frozen=True)
class Respelling:
    """A path that the builder was given, and how examples that hold it should spell it."""

    given: str
    shown: str

    def __call__(self, value: Any) -> Any:
        if isinstance(value, bytes):
            return value.replace(os.fsencode(self.given), os.fsencode(self.shown))
        return value.replace(self.given, self.shown) if isinstance(value, str) else value


_Convert: TypeAlias = Callable[[Any, Respelling], Any]


class Converter:
    """Converts the examples of one builder.

    Attributes:
      features: The builder's, as ours.
    """

    def __init__(self, stock: Any) -> None:
        if not isinstance(stock, tfds.features.FeaturesDict):
            raise DataError(f"_info declares {stock!r:.60}, expected a FeaturesDict")
        self.features = features_json.declared(stock)
        self._convert = _converter(stock, "")
        self._serialize = None
        if not _suits_our_encoder(self.features):
            _refuse_rounding(self.features)
            self._serialize = _blaming(tfds_insides.serializer(stock), "example")

    def __call__(self, example: Any, respell: Respelling) -> Any:
        if self._serialize:
            return self._serialize(_respelled(example, respell))
        return self._convert(example, respell)


def _suits_our_encoder(features: schema.Features) -> bool:
    try:
        exactness.exact(features)
    except DataError:
        return False
    return not any(field.optional for field in schema.fields(features).values())


def _refuse_rounding(features: schema.Features) -> None:
    for path, field in schema.fields(features).items():
        leaf = field.leaf
        if isinstance(leaf, schema.Tensor) and (leaf.dtype, leaf.encoding) == ("float64", "none"):
            raise DataError(
                f"{path}: these features need TFDS's encoder, which rounds float64 to float32. "
                "Declare it with encoding='bytes'"
            )


def _respelled(value: Any, respell: Respelling) -> Any:
    """Respells text in dicts, but for a path to a file that TFDS is yet to read."""
    if isinstance(value, Mapping):
        return {key: _respelled(each, respell) for key, each in value.items()}
    return respell(value) if value.__class__ is str and value == respell.given else value


def _converter(feature: Any, path: str) -> _Convert:
    kinds = tfds.features
    if isinstance(feature, kinds.TranslationVariableLanguages | kinds.Audio | kinds.ClassLabel):
        return _stock(feature, path)
    if isinstance(feature, kinds.FeaturesDict):
        children = {key: _converter(feature[key], f"{path}/{key}".lstrip("/")) for key in feature}
        return functools.partial(_dict, children)
    if isinstance(feature, kinds.Video):
        return functools.partial(_video, _stock(feature, path), _sequence_of(feature.feature, path))
    if isinstance(feature, kinds.Sequence):
        return _sequence_of(feature.feature, path)
    if isinstance(feature, kinds.Image):
        return _blaming(functools.partial(_image, feature), path)
    if isinstance(feature, kinds.BBoxFeature):
        box = _stock(feature, path)
        return lambda value, respell: np.asarray(box(value, respell), np.float32)
    dtype = np.dtype(feature.np_dtype)
    if dtype.kind in "OSU":
        return _text
    return _blaming(functools.partial(_numbers, dtype), path)


def _sequence_of(inner: Any, path: str) -> _Convert:
    item = _converter(inner, path)
    is_dict = isinstance(inner, tfds.features.FeaturesDict)
    columns = {key: _sequence_of(inner[key], f"{path}/{key}") for key in inner} if is_dict else {}
    is_array = isinstance(inner, tfds.features.Tensor | tfds.features.Image)

    def convert(value: Any, respell: Respelling) -> Any:
        if isinstance(value, Mapping):
            return _dict(columns, value, respell)
        is_numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        if is_array and is_numbers and value.dtype == inner.np_dtype:
            return value
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            return value  # The encoder says what is wrong with it.
        return [item(each, respell) for each in value]

    return convert


def _dict(children: Mapping[str, _Convert], value: Any, respell: Respelling) -> Any:
    if not isinstance(value, Mapping) or value.keys() != children.keys():
        return value  # The encoder says what is wrong with it.
    return {key: convert(value[key], respell) for key, convert in children.items()}


def _text(value: Any, respell: Respelling) -> Any:
    return respell(value)


def _numbers(dtype: np.dtype[Any], value: Any, respell: Respelling) -> Any:
    """Gives Python's numbers the declared dtype, as TFDS does. An array must fit it exactly."""
    if isinstance(value, np.ndarray):
        return value
    if value is None or (dtype.kind == "b" and isinstance(value, str)):
        raise DataError(f"found {value!r:.60}, expected {dtype}")
    return np.array(value, dtype)


def _image(feature: Any, value: Any, respell: Respelling) -> Any:
    if isinstance(value, np.ndarray):
        return value
    data = feature.encode_example(value)
    try:
        header = image_files.inspect(data)
        is_as_declared = header.plain and header.dtype == np.dtype(feature.np_dtype).name
        if is_as_declared and header.shape[-1] == feature.shape[-1]:
            return data
    except DataError:
        if not data.startswith((b"BM", b"GIF")):
            raise
    # TensorFlow converts such a file as it reads it, and other readers would do so otherwise.
    return png.encode(np.asarray(feature.decode_example(data)))


def _video(from_file: _Convert, frames: _Convert, value: Any, respell: Respelling) -> Any:
    if isinstance(value, str | bytes | os.PathLike) or hasattr(value, "read"):
        value = from_file(value, respell)
    return frames(value, respell)


def _stock(feature: Any, path: str) -> _Convert:
    return _blaming(lambda value, respell: feature.encode_example(value), path)


def _blaming(function: Callable[..., Any], path: str) -> Callable[..., Any]:
    """Returns the function, with the field's path in any error."""

    def call(*arguments: object) -> Any:
        try:
            return function(*arguments)
        except MemoryError:
            raise
        except Exception as error:  # TFDS's features raise all kinds.
            kind = "" if isinstance(error, RunsetsError) else f"{type(error).__name__}: "
            raise DataError(f"{path}: {kind}{error}") from error

    return call
