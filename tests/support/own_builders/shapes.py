"""A builder of each shape. Those with fixed folders read data/train and data/val."""

import dataclasses
import glob
import os
import pathlib

import tensorflow_datasets as tfds

from . import episodes


class Base(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        return episodes.info(self)

    def _generate_examples(self, path):
        for name in os.listdir(path):
            yield episodes.parse(os.path.join(path, name))


class ByConstructor(Base):
    def __init__(self, *, run_dir=None, **kwargs):
        self.run_dir = run_dir
        super().__init__(**kwargs)

    def _split_generators(self, dl_manager):
        return {
            "train": self._generate_examples(os.path.join(self.run_dir, "train")),
            "val": self._generate_examples(os.path.join(self.run_dir, "val")),
        }


@dataclasses.dataclass
class SessionConfig(tfds.core.BuilderConfig):
    path: pathlib.Path | None = None


class ByConfig(Base):
    def _split_generators(self, dl_manager):
        root = self.builder_config.path
        return {split: self._generate_examples(root / split) for split in ("train", "val")}


class ByFolder(Base):
    def _split_generators(self, dl_manager):
        return {split: self._generate_examples(f"data/{split}") for split in ("train", "val")}


class ByGlob(Base):
    def _split_generators(self, dl_manager):
        return {
            "train": self._generate_examples(path="data/train/episode_*"),
            "val": self._generate_examples(path="data/val/episode_*"),
        }

    def _generate_examples(self, path):
        for each in glob.glob(path):
            yield episodes.parse(each)


def parse_all(paths):
    for path in paths:
        yield episodes.parse(path)


class ByList(Base):
    PARSE_FCN = parse_all

    def _split_paths(self):
        return {split: glob.glob(f"data/{split}/episode_*") for split in ("train", "val")}

    def _split_generators(self, dl_manager):
        paths = self._split_paths()
        return {split: type(self).PARSE_FCN(paths=paths[split]) for split in paths}

    def _generate_examples(self):
        pass


class ByManualDir(Base):
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Put train/ and val/ there."

    def _split_generators(self, dl_manager):
        root = dl_manager.manual_dir
        return {split: self._generate_examples(root / split) for split in ("train", "val")}


class ByBeam(ByGlob):
    def _generate_examples(self, path):
        beam = tfds.core.lazy_imports.apache_beam
        parse = "Parse" >> beam.Map(episodes.parse)
        return beam.Create(glob.glob(path)) | parse | beam.Filter(bool)
