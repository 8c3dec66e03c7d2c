"""The codec of `schema.Label`."""

import numpy as np

from runsets import schema
from runsets.codecs import arrays
from runsets.codecs.leaves.codec import Items, ListCodec, Parts
from runsets.errors import DataError, suggestion


class LabelCodec(ListCodec):
    """Stores each class as its index."""

    leaf: schema.Label

    def encode(self, items: Items) -> Parts:
        return {"": np.array([self._index(item) for item in items], np.int64)}

    @property
    def writable(self) -> bool:
        return self.leaf.num_classes != 0

    def _index(self, item: object) -> int:
        names = self.leaf.names
        if isinstance(item, str):
            if item not in names:
                raise DataError(f"found the unknown label {item!r}. {suggestion(item, names)}")
            return names.index(item)
        index = int(arrays.as_declared(item, self.leaf))
        if not -1 <= index < self.leaf.num_classes:
            raise DataError(f"found label {index}, expected -1 to {self.leaf.num_classes - 1}")
        return index
