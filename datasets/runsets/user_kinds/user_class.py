"""A user's class as a build holds it: identified once, and the same class in every worker."""

import collections
import contextlib
import dataclasses
import importlib
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from runsets import libraries
from runsets.readers.reader import Reader

if TYPE_CHECKING:  # They import NumPy.
    from runsets.edits.code.shipping import Shipment
    from runsets.edits.code.user_function import UserFunction

_Settle = Callable[[Any], None]

_MOST_KEPT = 8
# By token. Each job brings the pickle, and only a process's first one loads it.
_loaded: collections.OrderedDict[str, "UserClass"] = collections.OrderedDict()
_loading = threading.RLock()


class _Facts(NamedTuple):
    token: str
    digest: str
    is_own: bool
    settle: _Settle | None
    imports: Sequence[str]


class UserClass:
    """Pickles as a copy of the class. It is loaded on first use, so a failure is the run's own.

    Attributes:
      digest: Of its code.
      is_own: Whether any of that is in no installed package.
      idle: Instances that no run of this build is using, by their arguments.
      readers: Those that stand for it in this build, by their options.
    """

    def __init__(self, facts: _Facts) -> None:
        self.digest = facts.digest
        self.is_own = facts.is_own
        self.idle: dict[str, list[Any]] = {}
        self.readers: dict[str, Reader] = {}
        self._facts = facts
        self._cls: type | None = None
        self._function: UserFunction | None = None
        self._shipment: Shipment | None = None
        with _loading:
            _loaded[facts.token] = self
            if len(_loaded) > _MOST_KEPT:
                _loaded.popitem(last=False)

    @classmethod
    def of(
        cls, function: "UserFunction", definition: type, digest: str, settle: _Settle | None
    ) -> "UserClass":
        """Returns the class that `function` was made from. Only a builder has a `settle`."""
        is_own = bool(function.identity.modules)
        token = os.urandom(16).hex()
        made = cls(_Facts(token, digest, is_own, settle, _imports_of(definition)))
        made._cls = definition
        made._function = function
        return made

    def __reduce__(self) -> tuple[Callable[..., "UserClass"], tuple[object, ...]]:
        shipment = self._function.pickled if self._function else self._shipment
        assert shipment
        return _received, (dataclasses.replace(shipment), self._facts)

    def get(self) -> Any:
        with _loading:
            if self._cls is None:
                self._cls = self._load()
        return self._cls

    def finish(self) -> None:
        """Ends a build's use of it. What it has done to its own state then counts as no edit."""
        self.idle.clear()
        if self._function:
            with self._function.running_here():
                pass

    def _load(self) -> Any:
        assert self._shipment
        for name in self._facts.imports:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
        with unregistered() if self._facts.settle else contextlib.nullcontext():
            return self._shipment.load(self._facts.settle)


@contextlib.contextmanager
def unregistered() -> Iterator[None]:
    """Keeps builders that are defined inside out of TFDS's registry, which takes a name once."""
    libraries.require("tensorflow_datasets", "A builder of your own")
    import tensorflow_datasets as tfds

    with tfds.core.registered.skip_registration():
        yield


def _received(shipment: "Shipment", facts: _Facts) -> UserClass:
    with _loading:
        known = _loaded.get(facts.token)
        if known is None:
            known = UserClass(facts)
            known._shipment = shipment
        return known


def _imports_of(cls: type) -> list[str]:
    """Returns the installed modules that a class's file imports.

    A copy of the class brings only those that it names, but one such as hdf5plugin works by being
    imported. TensorFlow is too slow to import in case.
    """
    module = sys.modules.get(cls.__module__)
    if module is None or module.__name__ == "__main__":
        return []
    values = vars(module).values()
    imported = [value for value in values if isinstance(value, types.ModuleType)]
    installed = [each for each in imported if "-packages" in (getattr(each, "__file__", "") or "")]
    return [each.__name__ for each in installed if not each.__name__.startswith("tensorflow")]
