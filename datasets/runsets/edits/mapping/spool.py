"""A list that can outgrow memory: values wait in a temporary file until they are read back."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import Any, Self

_MEMORY_BYTES = 2**26


class Spool:
    """Holds copies of values. All are appended before any is read."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def close(self) -> None:
        self._file.close()

    def append(self, value: Any) -> None:
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1
