"""Which codec serves which leaf. A new kind of leaf is registered here."""

from runsets import schema
from runsets.codecs.leaves.bbox import BBoxCodec
from runsets.codecs.leaves.codec import ItemCodec, ListCodec
from runsets.codecs.leaves.image import ImageCodec
from runsets.codecs.leaves.label import LabelCodec
from runsets.codecs.leaves.tensor import BytesTensorCodec, NumberTensorCodec, StringTensorCodec
from runsets.codecs.leaves.text import TextCodec


def codec_for(leaf: schema.Leaf) -> ListCodec | ItemCodec:
    """Returns a leaf's codec. mypy reports a member of `schema.Leaf` that has no case."""
    match leaf:
        case schema.Tensor() if leaf.encoding != "none":
            return BytesTensorCodec(leaf)
        case schema.Tensor() if leaf.dtype == "string":
            return StringTensorCodec(leaf)
        case schema.Tensor():
            return NumberTensorCodec(leaf)
        case schema.Image():
            return ImageCodec(leaf)
        case schema.Text():
            return TextCodec(leaf)
        case schema.Label():
            return LabelCodec(leaf)
        case schema.BBox():
            return BBoxCodec(leaf)
