"""A function's results for one run. They wait on disk, since only the last settles the features."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias

from runsets import schema
from runsets.edits.code.inputs import Watch
from runsets.edits.code.tracebacks import running_user_code
from runsets.edits.mapping import inheriting, nested_datasets
from runsets.edits.mapping.spool import Spool
from runsets.errors import DataError
from runsets.features import exactness, inference

Example: TypeAlias = Mapping[str, Any]

_END = object()


def call(
    function: Callable[[Any], Any], example: object, watch: Watch | None = None
) -> Iterator[Example]:
    """Yields what a function makes of an example: one dict, any number of them, or none."""
    watching = watch.watching if watch else contextlib.nullcontext
    with running_user_code():
        with watching():
            result = function(example)
        if result is None:
            return
        if isinstance(result, Mapping | str) or not isinstance(result, Iterable):
            result = [result]
        results = iter(result)
        while True:
            with watching():  # A generator runs only now.
                each = next(results, _END)
            if each is _END:
                return
            if not isinstance(each, Mapping):
                raise DataError(f"the function gave {each!r:.60}, expected a dict")
            yield each


class Results:
    """Collects examples, and the features that hold them all.

    Attributes:
      warnings: About the examples, each once.
    """

    def __init__(self, declared: schema.Features, remedy: str) -> None:
        """`declared` may cover any of the fields. `remedy` is for a field of differing types."""
        self.warnings: list[str] = []
        self._declared = declared
        self._remedy = remedy
        self._spool = Spool()
        self._counts = collections.Counter[str]()
        self._guess: schema.Feature | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._spool.close()

    def add(self, key: str, example: Example, parent: inheriting.Parent, tag: object) -> None:
        """Takes one of the results for a parent. `tag` is handed back with it."""
        kept, guess = parent.adopt(example, self._declared or None)
        try:
            self._guess = guess if self._guess is None else inference.widen(self._guess, guess)
        except DataError as error:
            raise DataError(f"{error}. {self._remedy}") from error
        self.warnings += [text for text in parent.warnings if text not in self.warnings]
        self._spool.append((key, kept, tag))
        self._counts[key] += 1

    def features(self) -> schema.Features:
        """Returns declared features as they are, and guessed ones in their best form."""
        features: schema.Features = settled(self._guess or {}, self._declared)
        return exactness.exact(features)

    def examples(self, features: schema.Features) -> Iterator[tuple[str, Example, Any]]:
        """Yields each key, example and tag. A parent's several results get `#0`, `#1` and so on."""
        fields = schema.fields(features)
        given = collections.Counter[str]()
        for key, example, tag in self._spool:
            if self._counts[key] > 1:
                given[key] += 1
                key = f"{key}#{given[key] - 1}"
            yield key, inheriting.resolved(example, fields), tag


def settled(features: Any, declared: Any) -> Any:
    """Returns features with what is not declared in its best form."""
    if nested_datasets.is_dataset(features):  # What was declared inside it is in it already.
        return inference.settle(features)
    if isinstance(declared, Mapping):
        return {key: settled(child, declared.get(key)) for key, child in features.items()}
    return inference.settle(features) if declared is None else declared
