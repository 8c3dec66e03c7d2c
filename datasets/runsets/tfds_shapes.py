"""Shapes as TFDS writes them in features.json: each size as text, and -1 for an unknown one."""

from collections.abc import Iterable, Mapping


def emit_size(size: int | None) -> str:
    return str(-1 if size is None else size)


def parse_size(size: str | int) -> int | None:
    return None if int(size) < 0 else int(size)


def emit_shape(shape: Iterable[int | None]) -> dict[str, list[str]]:
    sizes = [emit_size(size) for size in shape]
    return {"dimensions": sizes} if sizes else {}


def parse_shape(stored: Mapping[str, list[str]]) -> tuple[int | None, ...]:
    return tuple(parse_size(size) for size in stored.get("dimensions", ()))
