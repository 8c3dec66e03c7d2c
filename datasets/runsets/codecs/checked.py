"""Stored bytes that a reader gives in place of a value."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Checked:
    """An image's or an encoded tensor's stored bytes, which the reader has checked itself."""

    data: bytes


@dataclasses.dataclass(frozen=True)
class StoredField:
    """All that a record holds of one field: each serialized feature, by what follows the path."""

    parts: dict[str, memoryview]
