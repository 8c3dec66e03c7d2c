"""A sequence's items that are made one at a time, so that a long one is never held decoded."""

import dataclasses
from collections.abc import Callable, Iterator


@dataclasses.dataclass(frozen=True)
class LazyItems:
    """A value for a sequence of leaves, such as a camera's frames. An edit may leave it unread.

    Attributes:
      make: Gives all the items, each time that it is called.
    """

    length: int
    make: Callable[[], Iterator[object]]

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[object]:
        return self.make()
