"""Reading pickles of plain containers and NumPy arrays, without running anything they name.

Limiting `pickle.Unpickler.find_class` is not enough: NumPy's own constructors allocate
whatever shape a file declares and build object arrays from raw pointers. So the opcodes, as
`pickletools` parses them, are followed here, and arrays are made only from bytes in the file.
"""

import dataclasses
import io
import math
import pickletools
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from runsets import limits
from runsets.errors import DataError

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY: dict[str, Callable[[], object]] = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES|BYTEARRAY)[1248]?")
_SCALARS = (type(None), int, float, complex, str, bytes, np.generic)
# Shared references let a small file stand for a huge value.
_GROWTH = 64
_T = TypeVar("_T")


def load(data: bytes, name: str) -> object:
    """Returns the value in a pickle. Dicts of any admitted class come back as plain dicts.

    An array of objects comes back as nested lists, or without axes as its one object.
    `name` stands for the file in errors.
    """
    return next(load_all(data, name))


def load_all(data: bytes, name: str) -> Iterator[object]:
    """Yields the value of each pickle in a file, as repeated calls of `pickle.dump` leave them."""
    if not data:
        raise DataError(f"{name}: found an empty file, expected a pickle")
    stream = io.BytesIO(data)
    resolver = _Resolver(len(data) * _GROWTH + 2**20)
    try:
        while stream.tell() < len(data):
            machine = _Machine()
            for opcode, argument, _ in pickletools.genops(stream):
                machine.step(opcode.name, argument)
            (value,) = machine.stack
            yield resolver.resolve(value, 0)
    except DataError as error:
        raise DataError(f"{name}: {error}") from error
    except (ValueError, TypeError, LookupError, OverflowError, DeprecationWarning) as error:
        raise DataError(f"{name}: the pickle is cut off or corrupt ({error!s:.100})") from error


@dataclasses.dataclass(frozen=True)
class _Global:
    name: str


@dataclasses.dataclass(eq=False)
class _Pending:
    """An array or dtype, which a pickle first creates and then gives its state."""

    value: object = None


@dataclasses.dataclass(frozen=True)
class _Boxed:
    """An array of objects that has no axes."""

    item: object


class _Machine:
    def __init__(self) -> None:
        self.stack: list[object] = []
        self._outer: list[list[object]] = []
        self._memo: dict[int, object] = {}

    def step(self, opcode: str, argument: Any) -> None:
        if _LITERAL.fullmatch(opcode):
            self.stack.append(bytes(argument) if opcode == "BYTEARRAY8" else argument)
        elif opcode in _CONSTANTS:
            self.stack.append(_CONSTANTS[opcode])
        elif opcode in _EMPTY:
            self.stack.append(_EMPTY[opcode]())
        elif opcode.endswith("PUT") or opcode == "MEMOIZE":
            index = len(self._memo) if argument is None else argument
            self._memo[index] = self.stack[-1]
        elif opcode.endswith("GET"):
            self.stack.append(self._memo[argument])
        elif opcode == "MARK":
            self._outer.append(self.stack)
            self.stack = []
        elif opcode not in ("PROTO", "FRAME", "STOP"):
            self._combine(opcode, argument)

    def _combine(self, opcode: str, argument: Any) -> None:
        if opcode in ("GLOBAL", "INST"):
            self.stack.append(_global(*argument.split(" ", 1)))
        elif opcode == "STACK_GLOBAL":
            self.stack.append(_global(*self._pop(2)))
        elif opcode in ("TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"):
            items = self._pop_to_mark() if opcode == "TUPLE" else self._pop(int(opcode[-1]))
            self.stack.append(tuple(items))
        elif opcode in ("LIST", "DICT", "FROZENSET"):
            empty = {"LIST": list, "DICT": dict, "FROZENSET": set}[opcode]()
            _fill(empty, self._pop_to_mark())
            self.stack.append(empty)
        elif opcode in ("APPEND", "SETITEM"):
            items = self._pop(1 if opcode == "APPEND" else 2)
            _fill(self.stack[-1], items)
        elif opcode in ("APPENDS", "SETITEMS", "ADDITEMS"):
            items = self._pop_to_mark()
            _fill(self.stack[-1], items)
        elif opcode == "REDUCE":
            self.stack.append(_call(*self._pop(2)))
        elif opcode == "BUILD":
            state = self.stack.pop()
            _build(_typed(self.stack[-1], _Pending), _typed(state, tuple))
        else:
            raise _refused(f"the opcode {opcode}")

    def _pop(self, count: int) -> list[object]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[object]:
        items, self.stack = self.stack, self._outer.pop()
        return items


class _Resolver:
    """Copies a value without its stand-ins, within a budget that also ends cycles."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._spent = 0

    def resolve(self, value: object, depth: int) -> object:
        limits.check("levels of nesting", depth, limits.JSON_DEPTH)
        if isinstance(value, _Pending):
            value = value.value
        if isinstance(value, _Boxed):
            return self.resolve(value.item, depth + 1)
        size = len(value) if isinstance(value, str | bytes) else getattr(value, "nbytes", 0)
        self._spent += 8 + size
        limits.check("bytes that the pickle expands to", self._spent, self._budget)
        if isinstance(value, dict):
            return {key: self.resolve(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | set):
            return type(value)([self.resolve(item, depth + 1) for item in value])
        if isinstance(value, _Global):
            raise _refused(f"the class or function {value.name}")
        if not isinstance(value, (*_SCALARS, np.ndarray)):
            raise ValueError("it holds an unfinished array, or a bare dtype")
        return value


def _refused(what: str) -> DataError:
    return DataError(f"found {what}, expected only plain containers and NumPy arrays. Nothing ran")


def _global(module: object, name: object) -> _Global:
    path = f"{_typed(module, str)}.{_typed(name, str)}"
    known = path.replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
    if known not in _CALLS and known not in _ARGUMENTS_ONLY:
        raise _refused(f"{path:.200}")
    return _Global(known)


def _typed(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"unexpected {type(value).__name__}")
    return value


def _fill(target: object, items: list[object]) -> None:
    if isinstance(target, list):
        target.extend(items)
    elif isinstance(target, dict):
        target.update(zip(map(_key, items[::2]), items[1::2], strict=True))
    else:
        _typed(target, set).update(map(_key, items))


def _key(key: object) -> object:
    # Hashing nested tuples can overflow the C stack, or take exponential time.
    for part in key if isinstance(key, tuple) else [key]:
        if not isinstance(part, _SCALARS):
            raise TypeError(f"unexpected {type(part).__name__}")
    return key


def _call(function: object, arguments: object) -> object:
    name = _typed(function, _Global).name
    if name not in _CALLS:
        raise _refused(f"a call of {name}")
    return _CALLS[name](*_typed(arguments, tuple))


def _build(target: _Pending, state: tuple[Any, ...]) -> None:
    if isinstance(target.value, np.dtype):
        order = state[1]
        if _typed(order, str) not in ("<", ">", "|", "="):
            raise ValueError("unknown byte order")
        target.value = target.value.newbyteorder(order)
    else:
        _, shape, dtype, fortran, data = state
        if _typed(_typed(dtype, _Pending).value, np.dtype).hasobject:
            target.value = _objects(_typed(data, list), _typed(shape, tuple))
        else:
            target.value = _array(data, dtype, shape, "F" if fortran is True else "C")


def _objects(items: list[object], shape: tuple[int, ...]) -> object:
    """NumPy pickles the objects row by row, in whatever order it holds them."""
    _check_shape(shape)
    if len(items) != math.prod(shape):
        raise ValueError("an array of objects has too few or too many")
    if not shape:
        return _Boxed(items[0])
    for size in reversed(shape[1:]):
        items = [items[at : at + size] for at in range(0, len(items), max(size, 1))]
    return items


def _dtype(code: str, *_: object) -> _Pending:
    if not re.fullmatch(r"[biufc][0-9]{1,2}|[SU](0|[1-9][0-9]{0,5})|O[48]", _typed(code, str)):
        kind = "record" if code.startswith("V") else f"{code:.20}"
        raise _refused(f"an array of dtype {kind}")
    return _Pending(np.dtype("O" if code.startswith("O") else code))


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) > limits.AXES or not all(0 <= _typed(n, int) < 2**31 for n in shape):
        raise ValueError("an array has an impossible shape")


def _array(data: bytes | str, pending: object, shape: tuple[int, ...], order: Any) -> np.ndarray:
    dtype = _typed(_typed(pending, _Pending).value, np.dtype)
    if dtype.hasobject:
        raise _refused("raw bytes of dtype object")
    _check_shape(_typed(shape, tuple))
    if isinstance(data, str):  # Python 2 had no bytes.
        data = data.encode("latin1")
    if not dtype.itemsize and not shape:  # Empty text.
        return np.zeros((), dtype)
    size = math.prod(shape) * dtype.itemsize
    if size != len(_typed(data, bytes)):
        raise DataError(f"found {len(data)} bytes in a {dtype} array of {shape}, expected {size}")
    if dtype.kind == "U" and np.frombuffer(data, f"{dtype.str[0]}u4").max(initial=0) > 0x10FFFF:
        raise ValueError("an array holds text that is not Unicode")
    _typed(order, str)
    return np.frombuffer(data, dtype).reshape(shape, order=order)


def _unfinished_array(*_: object) -> _Pending:
    return _Pending(NotImplemented)


def _latin1(text: str, encoding: str) -> bytes:
    if _typed(encoding, str) != "latin1":
        raise _refused(f"the codec {encoding:.20}")
    return str.encode(text, "latin1")


def _empty_dict(factory: _Global | None = None) -> dict[object, object]:
    if factory is not None:
        _typed(factory, _Global)
    return {}


def _empty_bytes() -> bytes:
    return b""


def _set(items: object = ()) -> set[object]:
    if not isinstance(items, list | tuple):
        raise TypeError(f"unexpected {type(items).__name__}")
    return set(map(_key, items))


_CALLS: dict[str, Callable[..., object]] = {
    "numpy.core.multiarray._reconstruct": _unfinished_array,
    "numpy.core.multiarray.scalar": lambda dtype, data: _array(data, dtype, (), "C")[()],
    "numpy.core.numeric._frombuffer": _array,
    "numpy.dtype": _dtype,
    "collections.defaultdict": _empty_dict,
    "collections.OrderedDict": _empty_dict,
    "builtins.set": _set,
    "builtins.frozenset": _set,
    "builtins.bytes": _empty_bytes,
    "_codecs.encode": _latin1,
}
# An array's class, and what a defaultdict may make.
_ARGUMENTS_ONLY = frozenset(
    ["numpy.ndarray", *(f"builtins.{name}" for name in ("dict", "list", "int", "float", "str"))]
)
