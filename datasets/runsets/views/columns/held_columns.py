"""The columns that this process used last, up to a total size."""

import collections
import os
import threading
from collections.abc import Hashable

import pyarrow as pa

MOST_BYTES = 2**28
_MOST_COLUMNS = 4096

_columns: collections.OrderedDict[Hashable, pa.Array] = collections.OrderedDict()
_lock = threading.Lock()


def get(key: Hashable) -> pa.Array | None:
    with _lock:
        if key in _columns:
            _columns.move_to_end(key)
        return _columns.get(key)


def put(key: Hashable, column: pa.Array) -> None:
    with _lock:
        _columns[key] = column
        size = sum(each.get_total_buffer_size() for each in _columns.values())
        while size > MOST_BYTES or len(_columns) > _MOST_COLUMNS:
            _, oldest = _columns.popitem(last=False)
            size -= oldest.get_total_buffer_size()


def clear() -> None:
    with _lock:
        _columns.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
