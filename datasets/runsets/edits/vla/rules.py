"""What the preset asks of a dataset's settings and names."""

import dataclasses
import re
from typing import Any

from runsets.errors import UsageError
from runsets.readers.reader import Reader
from runsets.store.manifest import Settings

# Raise it when the preset would give other records.
VERSION = 1
RATIOS = {"train": 0.9, "val": 0.1}
STEPS = "steps"
OBSERVATION = "steps/observation"
ACTION = "steps/action"
INSTRUCTION = "steps/language_instruction"

_SPLITS = {"training": "train", "valid": "val", "validate": "val", "validation": "val"}


def with_steps(reader: Reader) -> Reader:
    """Returns a reader that gives RLDS steps, if its kind has that option."""
    options: Any = reader  # Only its subclasses are dataclasses.
    if any(field.name == STEPS for field in dataclasses.fields(options)):
        reader = dataclasses.replace(options, steps=True)
    return reader


def split_name(own: str | None) -> str | None:
    """Returns the trainers' name for a split that a source gives."""
    return _SPLITS.get(own, own) if own else own


def valid_name(name: str) -> str:
    """Returns the nearest name that `tfds.builder` finds by itself."""
    plain = re.sub(r"[^a-z0-9_]+", "_", name.lower())
    return plain if plain[0].isalpha() else f"episodes_{plain}"


def check(name: str, settings: Settings) -> None:
    """Raises UsageError for a name or a setting that no trainer could load."""
    if name != valid_name(name):
        raise UsageError(
            f"The trainers cannot find a dataset called {name}: TFDS takes small letters, digits "
            f"and underscores. Use `--name {valid_name(name)}`."
        )
    if settings.file_format != "tfrecord":
        raise UsageError("The trainers read only tfrecord. Use `--file-format tfrecord`.")


def split_warnings(splits: set[str]) -> list[str]:
    """Returns what the trainers would do with these splits that a user might not expect."""
    warnings = []
    if "train" not in splits:
        warnings.append("The trainers need a split called train. Use `--split train=0.9,val=0.1`.")
    elif "val" not in splits:
        warnings.append(
            "Without a split called val, OpenVLA and Octo validate on the last 5% of train. "
            "`--assign val=GLOB` places runs in it."
        )
    for split in sorted(splits - RATIOS.keys()):
        warnings.append(
            f"The trainers never read the split {split}, but count it in their statistics."
        )
    return warnings
