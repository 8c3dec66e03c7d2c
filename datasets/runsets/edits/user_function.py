"""A user's function on its way to the workers."""

import contextlib
import functools
import io
import pickle
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from runsets import digests
from runsets.edits.code_identity import Identity
from runsets.errors import UsageError, abridged

# For each function that has run in this process: its digest afterwards, and the one before.
_aliases: "weakref.WeakKeyDictionary[Any, dict[str, str]]" = weakref.WeakKeyDictionary()


class UserFunction:
    """Pickles as the function alone, together with the user's own code that it needs.

    Workers then run exactly what was identified, even if its file has been edited since.
    """

    def __init__(self, function: Callable[[Any], Any], version: str | int | None) -> None:
        if not callable(function):
            raise UsageError(f"Found {function!r:.60}, expected a function of one example.")
        if not isinstance(version, str | int | None):
            raise UsageError(f"version: found {version!r:.60}, expected text or a whole number.")
        self._function = function
        identity = Identity(function)
        if identity.opaque and version is None:
            raise UsageError(
                f"The function uses objects whose state cannot be seen "
                f"({abridged(dict.fromkeys(identity.opaque))}), so a change in them would go "
                "unnoticed. Pass version=, and change it whenever they change."
            )
        self._modules, self._before = identity.modules, identity.digest
        with contextlib.suppress(TypeError):
            self._before = _aliases.get(function, {}).get(self._before, self._before)
        self.digest = digests.of_json([self._before, version])

    def __call__(self, example: Any) -> Any:
        return self._function(example)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shipped, (self.pickled,)

    @contextlib.contextmanager
    def running_here(self) -> Iterator[None]:
        """Keeps what the function does to its own state, such as filling a cache, from counting."""
        try:
            yield
        finally:
            with contextlib.suppress(TypeError):
                _aliases[self._function] = {Identity(self._function).digest: self._before}

    @functools.cached_property
    def pickled(self) -> bytes:
        import cloudpickle

        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [sys.modules[n] for n in self._modules - registered if n in sys.modules]
        try:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            # A module that is used as a whole may hold something that cannot travel.
            with contextlib.suppress(Exception):
                return _dumps(self._function)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
        try:
            return _dumps(self._function)
        except Exception as error:
            raise UsageError(
                f"The function cannot be sent to workers ({error}). Create what it needs inside "
                "it, or pass workers=0."
            ) from error


class _Shipped:
    """Unpickles on first use, so that a failure to do so is the run's and not the worker's."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    def __call__(self, example: Any) -> Any:
        return self._function(example)

    @functools.cached_property
    def _function(self) -> Any:
        return pickle.loads(self._pickled)


def _dumps(function: Any) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            # A cached function pickles as its name, which a script's workers do not have.
            if hasattr(type(value), "cache_info"):
                return _cached, (value.__wrapped__, value.cache_parameters())
            return super().reducer_override(value)

    file = io.BytesIO()
    Pickler(file).dump(function)
    return file.getvalue()


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
