"""What a source says of itself, and the keys of dataset_info.json that hold it."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

# A feature's name, None, or a sequence or dict of those, as in TFDS's supervised keys.
Nest: TypeAlias = Any
# The end of the descriptions that stand in where nobody has written one.
SIGNATURE = " by runsets."


@dataclasses.dataclass(frozen=True, kw_only=True)
class About:
    """The parts of a TFDS `DatasetInfo` that pass from a source to the dataset.

    Attributes:
      homepage: A URL, or one on each line.
      supervised_keys: As TFDS takes them: the names of the input and the target.

    Example:
      about = runsets.About(license="CC BY 4.0", supervised_keys=("image", "label"))
    """

    description: str = ""
    citation: str = ""
    homepage: str = ""
    license: str = ""
    supervised_keys: Nest = None

    def __post_init__(self) -> None:
        # In the form that JSON gives back, so that a stored one compares equal.
        object.__setattr__(self, "supervised_keys", map_keys(str, self.supervised_keys))


def map_keys(function: Callable[[str], str], nest: Nest) -> Nest:
    """Returns supervised keys with a function applied to each name, and lists for tuples."""
    if isinstance(nest, Mapping):
        return {name: map_keys(function, item) for name, item in nest.items()}
    if isinstance(nest, list | tuple):
        return [map_keys(function, item) for item in nest]
    return None if nest is None else function(nest)


def key_names(nest: Nest) -> Iterator[str]:
    """Yields the features' names in supervised keys."""
    if isinstance(nest, str):
        yield nest
    elif nest:
        for item in nest.values() if isinstance(nest, Mapping) else nest:
            yield from key_names(item)


def to_info(about: About) -> dict[str, object]:
    """Returns the keys of dataset_info.json that are in use. TFDS 4.9.2 knows them all."""
    info: dict[str, object] = {"description": about.description}
    if about.citation:
        info["citation"] = about.citation
    if about.homepage:
        info["location"] = {"urls": about.homepage.splitlines()}
    if about.license:
        info["redistributionInfo"] = {"license": about.license}
    if about.supervised_keys:
        info["supervisedKeys"] = _to_message(about.supervised_keys)
    return info


def from_info(info: Mapping[str, Any]) -> About:
    """Returns what the content of a dataset_info.json says."""
    keys = info.get("supervisedKeys", {})
    has_older_form = "tuple" not in keys and keys.get("input") and keys.get("output")
    return About(
        description=info.get("description", "").strip(),
        citation=info.get("citation", "").strip(),
        homepage="\n".join(info.get("location", {}).get("urls", ())),
        license=info.get("redistributionInfo", {}).get("license", "").strip(),
        supervised_keys=[keys["input"], keys["output"]] if has_older_form else _from_message(keys),
    )


def _to_message(nest: Nest) -> dict[str, object]:
    if isinstance(nest, dict):
        return {"dict": {"dict": {name: _to_message(item) for name, item in nest.items()}}}
    if isinstance(nest, list):
        return {"tuple": {"items": [_to_message(item) for item in nest]}}
    return {} if nest is None else {"featureKey": nest}


def _from_message(message: Mapping[str, Any]) -> Nest:
    if "dict" in message:
        return {name: _from_message(item) for name, item in message["dict"].get("dict", {}).items()}
    if "tuple" in message:
        return [_from_message(item) for item in message["tuple"].get("items", ())]
    return message.get("featureKey")
