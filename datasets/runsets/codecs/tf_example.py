"""The terms of tf.train.Example's wire format, for `example_writing` and `example_parsing`."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A feature's content: a list of bytes, or a flat float32 or int64 array.
Values: TypeAlias = list[bytes] | NDArray[Any]
# Where something starts and ends in a record.
Span: TypeAlias = tuple[int, int]

# The kinds of a feature's list, which are also their fields' numbers.
BYTES, FLOATS, INTS = 1, 2, 3
# Protobuf's wire types.
VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
# The tags of a message's first and second field, where those are delimited.
FIRST_FIELD, SECOND_FIELD = 0x0A, 0x12
# Where the seven bits of each of a varint's bytes belong.
VARINT_SHIFTS = np.arange(0, 70, 7, dtype=np.uint64)
