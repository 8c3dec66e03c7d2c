"""The state of an object that is no function, class or module, as parts to digest."""

import copyreg
import functools
import io
import sys
import threading
import types
from typing import Any

import numpy as np

from runsets import digests
from runsets.views.view import View

# These cannot be described. What a file holds is looked at apart from it.
_STATELESS = (
    io.IOBase,
    type(threading.Lock()),
    type(threading.RLock()),
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)


def parts(value: Any) -> list[object]:
    """Returns what an object is made of. One that cannot be pickled raises any error."""
    kind = type(value)
    if isinstance(value, _STATELESS):
        return ["stateless"]
    if isinstance(value, View):
        return [repr(value)]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod) or hasattr(kind, "cache_info"):
        return [value.__wrapped__]
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        # Its pickle holds an address in memory.
        flat = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
        return [str(value.dtype), tuple(value.shape), flat.numpy()]
    if kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
        content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return [str(value.dtype), value.shape, digests.of_bytes(content)]
    reducer = copyreg.dispatch_table.get(kind)
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [kind, reduced, getattr(value, "__wrapped__", None)]
    # How to make it, its arguments and its state; then iterators over its items, or None.
    items = [list(iterator) if iterator else iterator for iterator in reduced[3:5]]
    return [*reduced[:3], *items]
