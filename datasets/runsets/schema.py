"""Features: light descriptions of stock `tfds.features`, usable without importing TFDS.

A feature is one of the classes below, or a dict of features. Each is published as the
TFDS class of the same meaning, so that stock TFDS opens the result.
"""

# The classes' module, names and `repr` are part of stored pickles and of runs' UUIDs. So are the
# functions' module and names, where a user's function calls them.

import abc
import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Literal, SupportsInt, TypeAlias

from runsets import field_comparison, tfds_shapes
from runsets.errors import UsageError, abridged
from runsets.field_comparison import Difference

__all__ = [
    "DTYPES",
    "ORIGIN",
    "BBox",
    "Difference",
    "Encoding",
    "Feature",
    "Features",
    "Field",
    "Image",
    "Label",
    "Leaf",
    "Sequence",
    "Shape",
    "StockDict",
    "Tensor",
    "Text",
    "VideoFrame",
    "compare",
    "differences",
    "dtype_name",
    "fields",
]

Shape: TypeAlias = tuple[int | None, ...]
Encoding: TypeAlias = Literal["none", "bytes", "zlib"]
_Json: TypeAlias = dict[str, Any]
_Sizes: TypeAlias = Iterable[SupportsInt | None]

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = frozenset(["bool", "string", "float16", "float32", "float64", *_INTEGERS])
_BOX_FORMAT = "REL_YXYX"
_MOST_NAMES_SHOWN = 12


@dataclasses.dataclass(frozen=True)
class _Node:
    # The JSON that a feature was read from. Writing it back as it was keeps descriptions,
    # and classes such as Audio and Video that are stored like one of ours.
    stock: Mapping[str, Any] | None = dataclasses.field(
        default=None, init=False, repr=False, compare=False
    )


class _Leaf(_Node):
    """What a kind of leaf says of itself without NumPy. Its codec does all the rest.

    The underscores keep these members out of the public API; `Field` and `features_json` use them.
    """

    _TFDS_CLASS: ClassVar[str]
    # What messages call it, if not by its dtype.
    _TYPE_NAME: ClassVar[str | None] = None

    @abc.abstractmethod
    def _to_tfds(self) -> _Json:
        """Returns its node of features.json, without the class's name."""

    @classmethod
    @abc.abstractmethod
    def _from_tfds(cls, node: _Json, names: Iterable[str]) -> "Leaf | None":
        """Returns the leaf of a node and its label file, or None if it is of another kind."""

    @abc.abstractmethod
    def _storage(self) -> str:
        """Returns its part of `Field.storage`."""

    def _label_names(self) -> tuple[str, ...]:
        """Returns the names in its label file, if it has one."""
        return ()

    def _stock_setting(self, section: str, name: str, default: object = None) -> object:
        if self.stock is None:
            return default
        return self.stock.get(section, {}).get(name, default)


@dataclasses.dataclass(frozen=True, init=False)
class Tensor(_Leaf):
    """An array.

    Example:
        features = {"points": schema.Tensor((None, 3), "float64", "zlib")}

    Args:
      shape: The length of each axis. `None` is one that differs between examples.
      dtype: A NumPy dtype or its name, or "string". With `bytes`, values are read as bytes.
      encoding: "none" (a list of numbers), "bytes" (raw) or "zlib". Where TFDS would round or
        misread the chosen one, an exact one is used in its place.
    """

    shape: Shape
    dtype: str
    encoding: Encoding
    _TFDS_CLASS = "tensor_feature.Tensor"

    def __init__(self, shape: _Sizes, dtype: Any, encoding: Encoding = "none") -> None:
        if encoding not in ("none", "bytes", "zlib"):
            raise UsageError(f"Unknown encoding {encoding!r}. Choose from: none, bytes, zlib.")
        vars(self).update(shape=_shape(shape), dtype=dtype_name(dtype), encoding=encoding)
        if is_bytes(dtype):
            vars(self)["_binary"] = True

    def _to_tfds(self) -> _Json:
        return {"tensor": {**_tfds_type(self), "encoding": self.encoding}}

    @classmethod
    def _from_tfds(cls, node: _Json, names: Iterable[str]) -> "Tensor | None":
        content = node.get("tensor") or node.get("audio")
        if not content:
            return None
        if content.get("lazyDecode"):
            return cls((), "string")
        encoding: Any = (content.get("encoding") or "none").lower()
        return cls(tfds_shapes.parse_shape(content.get("shape", {})), content["dtype"], encoding)

    def _storage(self) -> str:
        parts = ["tensor", f"encoding {self.encoding}"]
        sample_rate = self._stock_setting("audio", "sampleRate")
        if sample_rate:
            parts.append(f"{sample_rate} Hz")
        if self._stock_setting("tensor", "optional"):
            parts.append("optional")
        return ", ".join(parts)


@dataclasses.dataclass(frozen=True, init=False)
class Image(_Leaf):
    """An image, given as an array or as PNG or JPEG bytes, and read back as an array.

    Example:
        features = {"photo": schema.Image(), "depth": schema.Image((64, 64, 1), "uint16")}

    Args:
      shape: Height, width and channels. The first two may be `None`.
      dtype: uint8 or uint16, with 1, 3 or 4 channels, or float32 with one.
      format: "png", "jpeg" or None. With "jpeg" an array is compressed, with loss, at quality 95.
    """

    shape: Shape
    dtype: str
    format: str | None
    _TFDS_CLASS = "image_feature.Image"

    def __init__(
        self, shape: _Sizes = (None, None, 3), dtype: Any = "uint8", format: str | None = "png"
    ) -> None:
        vars(self).update(shape=_shape(shape), dtype=dtype_name(dtype), format=format)

    def _to_tfds(self) -> _Json:
        content = _tfds_type(self)
        if self.format:
            content["encodingFormat"] = self.format
        return {"image": content}

    @classmethod
    def _from_tfds(cls, node: _Json, names: Iterable[str]) -> "Image | None":
        content = node.get("image")
        if not content:
            return None
        shape = tfds_shapes.parse_shape(content["shape"])
        image = cls(shape, content["dtype"], content.get("encodingFormat"))
        vars(image)["names"] = tuple(names)  # TFDS's LabeledImage is an Image with names beside it.
        return image

    def _storage(self) -> str:
        names = self._label_names()
        return f"image of {Label(names)._storage()}" if names else "image"

    def _label_names(self) -> tuple[str, ...]:
        return getattr(self, "names", ())


class VideoFrame(Image):
    """An `Image` that a reader decoded from lossy video. It is stored as any other.

    `--preset vla` makes JPEG of it, since keeping it exact takes far more room than its source.

    Example:
        features = {"wrist": schema.Sequence(schema.VideoFrame((480, 640, 3)))}
    """


@dataclasses.dataclass(frozen=True)
class Text(_Leaf):
    """A string, stored as UTF-8.

    Example:
        features = {"caption": schema.Text()}
    """

    shape: ClassVar[Shape] = ()
    dtype: ClassVar[str] = "string"
    _TFDS_CLASS = "text_feature.Text"
    _TYPE_NAME = "text"

    def _to_tfds(self) -> _Json:
        return {"text": {}}

    @classmethod
    def _from_tfds(cls, node: _Json, names: Iterable[str]) -> "Text | None":
        return cls() if "text" in node else None

    def _storage(self) -> str:
        return "text"


@dataclasses.dataclass(frozen=True, init=False)
class Label(_Leaf):
    """A class, given by name or index and read back as its index; -1 is "no label".

    Example:
        features = {"kind": schema.Label(["cube", "sphere"]), "digit": schema.Label(num_classes=10)}

    Args:
      names: The classes' names, in order: distinct single lines with no space at either end.
      num_classes: How many classes there are, if they have no names.
    """

    names: tuple[str, ...]
    num_classes: int
    shape: ClassVar[Shape] = ()
    dtype: ClassVar[str] = "int64"
    _TFDS_CLASS = "class_label_feature.ClassLabel"
    _TYPE_NAME = "label"

    def __init__(self, names: Iterable[str] = (), *, num_classes: int | None = None) -> None:
        names = tuple(names)
        # TFDS keeps names one to a line, and strips them on reading.
        odd = [name for name in names if not name or name != name.strip() or "\n" in name]
        if odd or len(set(names)) != len(names):
            raise UsageError(
                "Label names must be distinct single lines with no space at either end; "
                f"found {abridged(map(repr, odd or names))}."
            )
        if names:
            num_classes = len(names)
        vars(self).update(names=names, num_classes=num_classes or 0)

    def _to_tfds(self) -> _Json:
        return {"classLabel": {"numClasses": str(self.num_classes)}}

    @classmethod
    def _from_tfds(cls, node: _Json, names: Iterable[str]) -> "Label | None":
        if "classLabel" not in node:
            return None
        return cls(names, num_classes=int(node["classLabel"].get("numClasses", 0)))

    def _storage(self) -> str:
        shown = abridged(self.names, _MOST_NAMES_SHOWN) or "unnamed"
        storage = f"{self.num_classes} classes: {shown}"
        if len(self.names) > _MOST_NAMES_SHOWN:
            storage += ", names' digest " + hashlib.sha256(repr(self).encode()).hexdigest()[:8]
        return storage

    def _label_names(self) -> tuple[str, ...]:
        return self.names


@dataclasses.dataclass(frozen=True)
class BBox(_Leaf):
    """A box as (ymin, xmin, ymax, xmax), in fractions of the image.

    Example:
        features = {"boxes": schema.Sequence(schema.BBox())}
    """

    shape: ClassVar[Shape] = (4,)
    dtype: ClassVar[str] = "float32"
    _TFDS_CLASS = "bounding_boxes.BBoxFeature"

    def _to_tfds(self) -> _Json:
        return {"boundingBox": {**_tfds_type(self), "bboxFormat": _BOX_FORMAT}}

    @classmethod
    def _from_tfds(cls, node: _Json, names: Iterable[str]) -> "BBox | None":
        return cls() if "boundingBox" in node else None

    def _storage(self) -> str:
        return f"box, {self._stock_setting('boundingBox', 'bboxFormat', _BOX_FORMAT)}"


@dataclasses.dataclass(frozen=True)
class Sequence(_Node):
    """A list of values of one feature.

    Example:
        features = {"video": schema.Sequence(schema.Image((64, 64, 3)), 24)}

    Args:
      feature: The feature of each item. A sequence of dicts is read back as a dict of sequences.
      length: How many items every example has, or None if that differs.
      dataset: Whether tf.data reads it as a nested dataset, as RLDS's `steps`.
    """

    feature: "Feature"
    length: int | None = None
    dataset: bool = False


class StockDict(dict[str, "Feature"]):
    """A dict of features that remembers, in `stock`, the TFDS JSON that it was read from.

    A dataset's features come in these. To declare features, use a plain dict.

    Example:
        origin = runsets.open("scenes").features["origin"]
        origin.stock["pythonClassName"]  # TFDS's FeaturesDict
    """

    stock: Mapping[str, Any] | None = None


Leaf: TypeAlias = Tensor | Image | Text | Label | BBox
Feature: TypeAlias = Leaf | Sequence | Mapping[str, "Feature"]
Features: TypeAlias = Mapping[str, Feature]

ORIGIN: Features = {"key": Text(), "run": Text(), "uuid": Text()}


@dataclasses.dataclass(frozen=True)
class Field:
    """One tensor, image, text, label or box in the features, with the sequences around it.

    Example:
        field = schema.Field(("objects", "box"), schema.BBox(), (None,))
        field.path, field.shape  # "objects/box", (None, 4)

    Args:
      keys: The keys of the dicts that lead to it, outermost first.
      leaf: Its feature, without the sequences.
      lengths: The lengths of the sequences, outermost first.
    """

    keys: tuple[str, ...]
    leaf: Leaf
    lengths: Shape = ()

    @property
    def path(self) -> str:
        """The keys, joined by slashes."""
        return "/".join(self.keys)

    @property
    def shape(self) -> Shape:
        """The sequences' lengths, then the shape of one item."""
        return self.lengths + self.leaf.shape

    @property
    def optional(self) -> bool:
        """Whether a record may lack the field. That happens only in a dataset that TFDS built."""
        return bool(self.leaf._stock_setting("tensor", "optional"))

    def describe(self) -> str:
        """Returns the type as messages show it.

        Example:
            schema.Field(("video",), schema.Image(), (24,)).describe()  # "uint8[24,?,?,3]"
        """
        name = self.leaf._TYPE_NAME or self.leaf.dtype
        axes = ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{name}[{axes}]" if axes else name

    def differs_in_size_from(self, other: "Field") -> bool:
        """Returns whether another field has as many axes, but not of the same lengths.

        Example:
            fields["video"].differs_in_size_from(other_fields["video"])

        Args:
          other: The field to compare with.
        """
        return len(self.shape) == len(other.shape) and self.shape != other.shape

    def storage(self) -> str:
        """Returns what else must agree for two fields of one type to be read alike.

        Example:
            schema.Field(("video",), schema.Image(), (24,)).storage()  # "sequence of image"
        """
        return "sequence of " * len(self.lengths) + self.leaf._storage()


def fields(features: Feature) -> dict[str, Field]:
    """Returns every field by its path, in sorted order. Dicts and sequences are opened up.

    Example:
        list(schema.fields({"b": {"c": schema.Text()}, "a": schema.BBox()}))  # ["a", "b/c"]

    Args:
      features: A dict of features, or one feature, whose path is then "".
    """
    return {field.path: field for field in walk(features)}


def compare(found: Features, expected: Features) -> list[Difference]:
    """Returns each field in which two sets of features differ, in the order of the paths.

    Example:
        schema.compare({"x": schema.Text()}, {})  # [Difference("x", "text", None)]

    Args:
      found: The features at hand.
      expected: Those that they should match.
    """
    return field_comparison.compare(fields(found), fields(expected))


def differences(found: Features, expected: Features) -> list[str]:
    """Returns one line for each field in which two sets of features differ.

    Example:
        schema.differences({"x": schema.Text()}, {})  # ["x: found text, expected nothing"]

    Args:
      found: The features at hand.
      expected: Those that they should match.
    """
    return [str(difference) for difference in compare(found, expected)]


def without_origin(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns features, or an example, without the field that runsets adds to each."""
    return {key: value for key, value in values.items() if key != "origin"}


def dtype_name(dtype: Any) -> str:
    """Returns the name under which TFDS stores a NumPy dtype.

    Example:
        schema.dtype_name(float), schema.dtype_name("U8")  # "float64", "string"

    Args:
      dtype: One of `DTYPES`, or anything that `numpy.dtype` takes.
    """
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    import numpy as np

    try:
        parsed = np.dtype(dtype)
    except TypeError as error:
        raise UsageError(f"{dtype!r} is not a dtype. Choose from: {sorted(DTYPES)}.") from error
    name: str = "string" if parsed.kind in "OSUT" else parsed.name
    if name not in DTYPES:
        raise UsageError(f"TFDS cannot store {name}. Choose from: {', '.join(sorted(DTYPES))}.")
    return name


def walk(feature: Feature, keys: tuple[str, ...] = (), lengths: Shape = ()) -> Iterator[Field]:
    """Yields every field, also those that `fields` would hide because they share a path."""
    if isinstance(feature, Mapping):
        for key in sorted(feature):
            yield from walk(feature[key], (*keys, key), lengths)
    elif isinstance(feature, Sequence):
        yield from walk(feature.feature, keys, (*lengths, feature.length))
    else:
        yield Field(keys, feature, lengths)


def is_bytes(dtype: object) -> bool:
    """Returns whether a declared dtype is `bytes`, or a name for those. TFDS says `string`.

    An array's own dtype does not count, since readers hold text in arrays of bytes.
    """
    if isinstance(dtype, str):
        return dtype == "bytes" or dtype.lstrip("|").startswith("S")
    return isinstance(dtype, type) and issubclass(dtype, bytes)


def _shape(sizes: _Sizes) -> Shape:
    return tuple(None if size is None else int(size) for size in sizes)


def _tfds_type(leaf: Leaf) -> _Json:
    return {"shape": tfds_shapes.emit_shape(leaf.shape), "dtype": leaf.dtype}
