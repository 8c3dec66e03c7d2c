"""Reading datasets and attributes into arrays.

Whole arrays of numbers are read through h5py's identifiers, in a fraction of the time that its
Dataset and AttributeManager take over a small one. Those read all the rest.
"""

from typing import NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5s, h5t

from runsets.readers.hdf5.file import Node
from runsets.readers.hdf5.unstorable import UnstorableError


class StoredType(NamedTuple):
    """A dataset's or an attribute's type.

    Attributes:
      number_type: HDF5's name for `dtype` if that is a plain number, else None.
    """

    dtype: np.dtype
    number_type: h5t.TypeID | None


_number_types: dict[bytes, StoredType] = {}


def type_of(node: Node) -> StoredType:
    """Returns the type of a dataset or an attribute."""
    try:
        return _as_numpy(node.get_type())
    except (TypeError, ValueError) as error:
        raise UnstorableError(f"found a type that NumPy lacks ({error})") from error


def _as_numpy(stored: h5t.TypeID) -> StoredType:
    if not isinstance(stored, h5t.TypeIntegerID | h5t.TypeFloatID):
        return StoredType(stored.dtype, None)
    key = stored.encode()
    if key not in _number_types:
        _number_types[key] = StoredType(stored.dtype, h5t.py_create(stored.dtype))
    return _number_types[key]


def rows(
    dataset: Node, shape: tuple[int, ...], stored: StoredType, first: int, last: int
) -> np.ndarray:
    """Returns some rows of a dataset, given the shape and type that it has."""
    if stored.number_type is None or (first, last) != (0, shape[0]) or 0 in shape:
        return np.asarray(h5py.Dataset(dataset, readonly=True)[first:last])
    # Where nothing was written and there is no fill value, HDF5 leaves the buffer as it is.
    array = np.zeros(shape, stored.dtype)
    dataset.read(h5s.ALL, h5s.ALL, array, stored.number_type)
    return array


def scalar(dataset: Node) -> np.ndarray:
    """Returns the value of a dataset without axes."""
    type_of(dataset)
    return _as_array(h5py.Dataset(dataset, readonly=True)[()])


def attribute_names(node: Node) -> list[bytes]:
    """Returns the sorted names of a node's attributes."""
    found: list[bytes] = []
    if h5a.get_num_attrs(node):
        h5a.iterate(node, found.append)
    return sorted(found)


def attribute(node: Node, name: bytes) -> np.ndarray:
    """Returns the value of one of a node's attributes."""
    found = h5a.open(node, name)
    stored = type_of(found)
    if stored.number_type is None or found.shape != ():
        return _as_array(h5py.HLObject(node).attrs[name])
    value = np.zeros((), stored.dtype)
    found.read(value, stored.number_type)
    return _as_array(value[()])


def _as_array(value: object) -> np.ndarray:
    """Returns what h5py read from a scalar dataset or an attribute as an array."""
    if isinstance(value, h5py.Empty):
        return np.empty(0, value.dtype)
    if isinstance(value, np.bytes_):  # A string of fixed length.
        value = bytes(value)
    if isinstance(value, str | bytes):
        value = np.array(value, object)
    array = np.asarray(value)
    if array.dtype == object and any(isinstance(item, str) for item in array.flat):
        # h5py decodes attributes this way, whatever their bytes are.
        items = [item.encode(errors="surrogateescape") for item in array.flat]
        return np.array(items, object).reshape(array.shape)
    return array
