"""The codec of `schema.BBox`."""

from runsets import schema
from runsets.codecs.leaves.codec import ListCodec


class BBoxCodec(ListCodec):
    """Stores each box as its four floats."""

    leaf: schema.BBox
