"""All that running a user's builder needs of TFDS's insides. tests/user_kinds covers each use."""

import dataclasses
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import tensorflow_datasets as tfds
from etils import epath
from tensorflow_datasets.core import dataset_metadata, example_serializer

from runsets.errors import DataError, UsageError
from runsets.store.about import About, from_info


def settle(cls: Any) -> None:
    """Gives a class what TFDS works out from its module, which a worker's copy does not have."""
    # TFDS names a class called Builder after its module, and that of a file has a prefix of ours.
    cls.name = re.sub(r"^_runsets_[0-9a-f]{8}_", "", cls.name)
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if vars(cls).get("pkg_dir_path") is None and file:
        cls.pkg_dir_path = epath.Path(os.path.dirname(os.path.abspath(file)))


def construct(cls: Any, arguments: Mapping[str, Any], *, own_constructor: bool = True) -> Any:
    """Returns a builder that sees no data that was built before.

    Without `own_constructor` only TFDS's part of it is set up.
    """
    builder = cls.__new__(cls)
    stock = builder._create_builder_config

    def accept(config: Any, **version: Any) -> Any:  # TFDS 4.9.3 gives none.
        # TFDS refuses a config that has the name of a listed one, on which a builder may branch.
        return config if isinstance(config, tfds.core.BuilderConfig) else stock(config, **version)

    def own_info() -> Any:
        info = cls._info(builder)
        # It would take the features of a public dataset of this name, and leave a folder behind.
        info.initialize_from_bucket = lambda: None
        return info

    with tempfile.TemporaryDirectory() as empty:
        vars(builder)["_info"] = own_info
        vars(builder)["_create_builder_config"] = accept
        vars(builder)["_build_data_dir"] = lambda given: (empty, f"{empty}/none")
        if cls.pkg_dir_path is None or not cls.pkg_dir_path.exists():  # As on another machine.
            vars(builder)["get_metadata"] = _no_metadata(empty)
        initialize = cls.__init__ if own_constructor else tfds.core.GeneratorBasedBuilder.__init__
        initialize(builder, **arguments)
    return builder


def about(builder: Any) -> About:
    """Returns a builder's description and the like, without the homepage that TFDS makes up."""
    told = from_info(json.loads(builder.info.as_json))
    if told.homepage == f"https://www.tensorflow.org/datasets/catalog/{builder.name}":
        return dataclasses.replace(told, homepage="")
    return told


def label_names(feature: Any) -> list[list[str]]:
    """Returns the names of each label in a feature. `_info` may take them from the runs."""
    if isinstance(feature, tfds.features.ClassLabel):
        return [list(map(str, feature._int2str or []))]
    if isinstance(feature, tfds.features.FeaturesDict):
        return [names for key in sorted(feature) for names in label_names(feature[key])]
    return label_names(feature.feature) if isinstance(feature, tfds.features.Sequence) else []


def release(builder: Any) -> None:
    """Frees what a builder holds. TFDS keeps the builder itself for ever."""
    vars(builder).clear()


def split_generators(builder: Any, manual_dir: str | None, scratch: str) -> dict[str, Any]:
    """Returns what a builder makes of each split, also from the list that TFDS 3 asked for."""
    manager = _Downloads(
        download_dir=f"{scratch}/downloads",
        extract_dir=f"{scratch}/extracted",
        manual_dir=manual_dir,
        manual_dir_instructions=builder.MANUAL_DOWNLOAD_INSTRUCTIONS or "none",
        dataset_name=builder.name,
    )
    splits = builder._split_generators(manager)
    if isinstance(splits, list):
        splits = {each.name: builder._generate_examples(**each.gen_kwargs) for each in splits}
    if not isinstance(splits, Mapping):
        raise DataError(f"_split_generators returned {splits!r:.60}, expected a dict of splits")
    return {str(name): generator for name, generator in splits.items()}


def serializer(features: Any) -> Callable[[Any], bytes]:
    """Returns the function that makes a record as TFDS's own writer does."""
    writer = example_serializer.ExampleSerializer(features.get_serialized_info())
    return lambda example: writer.serialize_example(features.encode_example(example))


def _no_metadata(empty: str) -> Callable[[], Any]:
    metadata = dataset_metadata.load(epath.Path(empty))
    return lambda: metadata


class _Downloads(tfds.download.DownloadManager):  # type: ignore[misc]
    """Unpacks archives, but downloads nothing: the cache could not tell when that changes."""

    def download(self, *unused: object) -> NoReturn:
        raise UsageError(
            "The builder downloads files, and runsets converts only what is in the source. "
            "Download them once, and read them from dl_manager.manual_dir."
        )

    download_and_extract = download
    download_kaggle_data = download
