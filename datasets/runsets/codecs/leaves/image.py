"""The codec of `schema.Image`."""

import numpy as np

from runsets import schema
from runsets.codecs import arrays, image_checks, jpeg, png, tensorflow_decoding
from runsets.codecs.arrays import Array
from runsets.codecs.image_header import ImageHeader
from runsets.codecs.leaves.codec import ItemCodec
from runsets.errors import DataError

_PNG_CHANNELS = {"uint8": (1, 3, 4), "uint16": (1, 3, 4), "float32": (1,)}
_JPEG_CHANNELS = {"uint8": (1, 3)}


class ImageCodec(ItemCodec):
    """Stores each image as a file: the PNG or JPEG that was given, or one made of the array."""

    leaf: schema.Image
    compressed = True
    best_ratio = 2**16

    def encode_item(self, item: object) -> bytes:
        if isinstance(item, bytes):
            self._check_file(item)
            return item
        return self._encode_pixels(item)

    def decode_item(self, blob: bytes, shape: schema.Shape, out: Array | None) -> Array:
        return tensorflow_decoding.decode(self.leaf, blob, out)

    @property
    def tensor_encoding(self) -> schema.Encoding:
        return "zlib"

    def exact(self, *, in_sequence: bool) -> schema.Leaf:
        image = self.leaf
        channels_by_dtype = _JPEG_CHANNELS if image.format == "jpeg" else _PNG_CHANNELS
        known = image.format in ("png", "jpeg", None) and len(image.shape) == 3
        if not known or image.shape[-1] not in channels_by_dtype.get(image.dtype, ()):
            raise DataError(f"TFDS cannot read back {image}. Use a Tensor instead.")
        return image

    def cut(self, shape: schema.Shape) -> schema.Leaf:
        if len(shape) == 3 and shape[2] == self.leaf.shape[2]:
            return type(self.leaf)(shape, self.leaf.dtype)
        return super().cut(shape)

    def resized(self, shape: schema.Shape, array: Array) -> schema.Leaf:
        if 0 in array.shape[-3:]:  # An image file has at least one pixel.
            return super().resized(shape, array)
        return type(self.leaf)(shape, self.leaf.dtype)

    def widened(self, other: schema.Leaf, shape: schema.Shape) -> schema.Leaf | None:
        if not isinstance(other, schema.Image) or not shape[-1]:
            return None
        file_format = self.leaf.format if self.leaf.format == other.format else "png"
        image = type(self.leaf) if type(self.leaf) is type(other) else schema.Image
        return image(shape, self.leaf.dtype, file_format)

    def _check_file(self, data: bytes) -> None:
        header = image_checks.check(data)
        if not header.plain or header.dtype != self.leaf.dtype:
            raise DataError(f"found a {_describe(header)}, expected plain {self.leaf.dtype}")
        arrays.check_shape(header.shape, self.leaf.shape)

    def _encode_pixels(self, item: object) -> bytes:
        pixels = arrays.as_declared(item, self.leaf)
        if pixels.size == 0:
            raise DataError(f"found an image of shape {pixels.shape}, expected at least one pixel")
        if self.leaf.format == "jpeg":
            return jpeg.encode(pixels)
        if self.leaf.dtype == "float32":  # TFDS stores such an image as its four bytes a pixel.
            pixels = np.ascontiguousarray(pixels).view(np.uint8)
        return png.encode(pixels)


def _describe(header: ImageHeader) -> str:
    words = [f"{header.bits}-bit"]
    if header.palette:
        words.append("palette")
    if header.transparent:
        words.append("colour-keyed")
    return " ".join([*words, "image"])
