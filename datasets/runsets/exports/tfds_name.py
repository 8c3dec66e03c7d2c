"""Where `tfds.load` looks for a name, and whether it would read our records rightly there.

For a name of which TFDS has a builder class, the class chooses the config and the version. Unless
the name has a version or a config that the class lacks, the class's features are used too.
"""

import dataclasses
import os
import re
import tempfile
from collections.abc import Mapping
from typing import Any

from runsets import libraries, schema
from runsets.codecs.leaves.registry import codec_for
from runsets.errors import UsageError, abridged
from runsets.features import features_json
from runsets.store import layout

_NUMBER = r"(?:0|[1-9][0-9]*|\*)"
_NAME = re.compile(
    rf"([a-zA-Z]\w*)(?:/(\w[\w+.-]*))?(?::({_NUMBER}\.{_NUMBER}\.{_NUMBER}))?", re.ASCII
)
# Not the snapshot's version, or a later snapshot's export would hide an earlier one's.
_DEFAULT_VERSION = "1.0.0"


@dataclasses.dataclass(frozen=True)
class TfdsName:
    """A name as `tfds.load` resolves it.

    Attributes:
      given: As the script has it.
      config: Empty if there is none.
      default_config: The one that the builder's name alone should mean; empty for none.
      wanted: The pattern, such as `1.*.*`, of which TFDS opens the highest version that it finds.
      uses_class: Whether TFDS reads with its builder class's features, and not the stored ones.
    """

    given: str
    builder: str
    config: str
    default_config: str
    version: str
    wanted: str
    uses_class: bool = False

    def __str__(self) -> str:
        return f"{self.folder}:{self.version}"

    @property
    def folder(self) -> str:
        """The folder of its versions, inside a data directory."""
        return f"{self.builder}/{self.config}" if self.config else self.builder


def resolve(given: str) -> TfdsName:
    """Returns what `tfds.load` makes of a name such as `movi_e/256x256` or `bridge:1.*.*`."""
    match = _NAME.fullmatch(given)
    if not match:
        raise UsageError(
            f"TFDS cannot load a dataset by the name {given!r}. Give --as one such as movi_e, "
            "movi_e/256x256 or movi_e/256x256:1.0.0."
        )
    libraries.require("tensorflow_datasets", "`--format tfds`")
    import tensorflow_datasets as tfds

    builder = tfds.core.naming.camelcase_to_snakecase(match[1])
    if builder == layout.MASTER:
        raise UsageError(
            f"--as: {layout.MASTER} is the name of snapshots. `runsets copy` puts one elsewhere."
        )
    config, wanted = match[2] or "", match[3]
    cls = _builder_class(builder)
    default_config = config
    if cls:
        default_config = cls.default_builder_config.name if cls.BUILDER_CONFIGS else ""
    config = config or default_config
    if wanted:
        numbers = zip(wanted.split("."), _DEFAULT_VERSION.split("."), strict=True)
        version = ".".join(default if part == "*" else part for part, default in numbers)
        return TfdsName(given, builder, config, default_config, version, wanted)
    if cls is None or (match[2] and config not in cls.builder_configs):
        return TfdsName(given, builder, config, default_config, _DEFAULT_VERSION, wanted="*.*.*")
    own_versions = [each.version for each in cls.BUILDER_CONFIGS if each.name == config]
    version = str(next(filter(None, own_versions), cls.VERSION))
    return TfdsName(
        given, builder, config, default_config, version, wanted=version, uses_class=True
    )


def check_class(
    name: TfdsName, features: schema.Features, descriptions: Mapping[str, bytes]
) -> None:
    """Raises UsageError if TFDS's builder class for a name would misread the records."""
    remedy = (
        "Make the dataset fit with --rename and the other edits. Or give a version, here and in "
        f"the script, as in {name}; TFDS then uses the dataset's own features."
    )
    try:
        expected = schema.fields(_class_features(name, descriptions))
    except Exception as error:  # TFDS's classes raise all sorts.
        raise UsageError(
            f"TFDS reads {name.given} with its own builder class, which fails on this dataset "
            f"({type(error).__name__}: {str(error)[:300]}). {remedy}"
        ) from error
    found = schema.fields(features)
    lines = [
        str(schema.Difference(path, _described(found.get(path)), _described(field)))
        for path, field in expected.items()
        if path not in found or not _reads_as(found[path], field)
    ]
    if lines:
        raise UsageError(
            f"TFDS reads {name.given} with its own builder class, whose features differ: "
            f"{abridged(lines)}. {remedy}"
        )


def _builder_class(builder: str) -> Any:
    """Returns TFDS's class of this name, or None."""
    import tensorflow_datasets as tfds

    try:
        return tfds.builder_cls(builder)
    except tfds.core.DatasetNotFoundError:
        return None
    except (ImportError, TypeError, AssertionError) as error:  # The last two mean abstract.
        raise UsageError(
            f"TFDS has a builder class for {builder}, and cannot load it here ({error}). "
            "Install what it lacks, or give --as another name."
        ) from error


def _class_features(name: TfdsName, descriptions: Mapping[str, bytes]) -> schema.Features:
    import tensorflow_datasets as tfds

    # Unless it finds the dataset's files, a builder asks Google's bucket for them.
    with tempfile.TemporaryDirectory() as data_dir:
        folder = f"{data_dir}/{name.folder}/{name.version}"
        os.makedirs(folder)
        for file_name, data in descriptions.items():
            with open(f"{folder}/{file_name}", "wb") as file:
                file.write(data)
        return features_json.declared(tfds.builder(name.given, data_dir=data_dir).info.features)


def _reads_as(found: schema.Field, expected: schema.Field) -> bool:
    if _stored_form(found) != _stored_form(expected):
        return False
    if isinstance(found.leaf, schema.Label) and isinstance(expected.leaf, schema.Label):
        both_named = found.leaf.names and expected.leaf.names
        if both_named and found.leaf.names != expected.leaf.names:
            return False
    sizes = zip(found.shape, expected.shape, strict=True)
    return all(wanted in (None, size) for size, wanted in sizes)


def _stored_form(field: schema.Field) -> object:
    """Returns what decides how a field lies in a record."""
    leaf, codec = field.leaf, codec_for(field.leaf)
    coding = (isinstance(leaf, schema.Image), codec.tensor_encoding, codec.stores_shapes)
    return leaf.dtype, len(field.lengths), len(leaf.shape), coding


def _described(field: schema.Field | None) -> str | None:
    return None if field is None else f"{field.describe()} ({field.storage()})"
