"""A user's function as a step of a build: its digest, and its pickle for the workers."""

import contextlib
import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from runsets import digests
from runsets.edits.code import inputs, shipping
from runsets.edits.code.identity import Identity, identify
from runsets.errors import UsageError, abridged

_Function: TypeAlias = Callable[[Any], Any]


@dataclasses.dataclass(frozen=True)
class _EarlierUse:
    """What a function was before it ran in this process, and its digest afterwards."""

    identity: Identity
    imports: shipping.Imports
    digest_after: str


_earlier_uses: "weakref.WeakKeyDictionary[_Function, _EarlierUse]" = weakref.WeakKeyDictionary()


class UserFunction:
    """Pickles as the function alone, in a form in which workers run exactly what was identified.

    Attributes:
      identity: As it was before the function ran in this process.
      covered: The files and folders that it may read unwatched; None for all, given a version.
      probes: Its calls that ask whether a file is there, unless `depends` or a version covers them.
    """

    def __init__(
        self, function: _Function, version: str | int | None, depends: Sequence[str] = ()
    ) -> None:
        if not callable(function):
            raise UsageError(f"Found {function!r:.60}, expected a function of one example.")
        if not isinstance(version, str | int | None):
            raise UsageError(f"version: found {version!r:.60}, expected text or a whole number.")
        identity = identify(function)
        self._function = function
        self._version = version
        self._depends = depends
        self._modules = identity.modules
        self._earlier = _earlier_use(function, identity.digest)
        self.identity = self._earlier.identity if self._earlier else identity
        self.covered = (*depends, *identity.surroundings.snapshots) if version is None else None
        self.probes = [] if depends or version is not None else identity.surroundings.probes

    @functools.cached_property
    def digest(self) -> str:
        """For `derive`, which keeps a record of the packages' versions apart from it."""
        if self.identity.opaque and self._version is None:
            raise UsageError(
                f"The function uses objects whose state cannot be seen "
                f"({abridged(dict.fromkeys(self.identity.opaque))}), so a change in them would go "
                "unnoticed. Pass version=, and change it whenever they change."
            )
        contents = inputs.declared(self._depends)
        return digests.of_json([self.identity.digest, self._version, *contents])

    @functools.cached_property
    def build_digest(self) -> str:
        """The `code` part of a recipe. The files in `depends` are read here.

        Raises:
          UsageError: The code cannot be shown unchanged, and no version is stated.
        """
        if self.probes:
            raise UsageError(
                f"Your function uses {abridged(self.probes)}, so a file that appears later would "
                "go unnoticed. Name its folder with `--depends PATH`, or state a `--code-version`."
            )
        surroundings = self.identity.surroundings
        unseen = [*(f"a {kind}" for kind in self.identity.opaque), *surroundings.unseen]
        if unseen and self._version is None:
            raise UsageError(
                f"Your code uses {abridged(sorted(set(unseen)))}, behind which a change would go "
                "unnoticed. State `--code-version 1`, and change it whenever that changes."
            )
        files = inputs.declared(self._depends)
        return digests.of_json([self.identity.digest, self._version, surroundings.packages, files])

    def clear_caches(self) -> None:
        """Empties its `functools` caches, which may hold what a file said before an edit."""
        for cached in self.identity.surroundings.caches:
            cached.cache_clear()

    def __call__(self, example: Any) -> Any:
        return self._function(example)

    def __reduce__(self) -> tuple[type[shipping.Shipment], tuple[object, ...]]:
        return shipping.Shipment, (self.pickled.data, self.pickled.imports)

    @contextlib.contextmanager
    def running_here(self) -> Iterator[None]:
        """Keeps what the function does to its own state, such as filling a cache, from counting."""
        imports = self._imports()
        try:
            yield
        finally:
            use = _EarlierUse(self.identity, imports, identify(self._function).digest)
            with contextlib.suppress(TypeError):  # It has no hash, or takes no weak reference.
                _earlier_uses[self._function] = use

    @functools.cached_property
    def pickled(self) -> shipping.Shipment:
        """What the workers get. Raises UsageError if the function cannot be sent."""
        return shipping.ship(self._function, self._modules, self._imports)

    def _imports(self) -> shipping.Imports:
        if self._earlier:
            return self._earlier.imports
        return shipping.imports_of(self.identity)


def _earlier_use(function: _Function, digest: str) -> _EarlierUse | None:
    """Returns the function's last use in this process, if nothing has changed it since."""
    try:
        use = _earlier_uses.get(function)
    except TypeError:  # It has no hash, or takes no weak reference.
        return None
    return use if use and use.digest_after == digest else None
