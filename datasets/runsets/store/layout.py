"""Where things lie in a data directory, and what they may be called."""

import os
import re

from runsets import quoting
from runsets.errors import UsageError
from runsets.fs import files
from runsets.shards.shard import ShardPaths

DEFAULT_DATA_DIR = "~/tensorflow_datasets"
MASTER = "runset"
# A cached run never changes, so it has one version, and one split under TFDS's usual name.
RUN_VERSION = "1.0.0"
RUN_SPLIT = "train"
SHARD_BYTES = 256 * 2**20
STATISTICS_SUFFIX = ".json.gz"
LAYOUTS = ("link", "pack")
FILE_FORMATS = ("tfrecord", "array_record")

DATASET_NAME = re.compile(r"\w[\w+.-]{0,199}", re.ASCII)
SPLIT_NAME = re.compile(r"(?!all\Z)\w[\w-]{0,99}", re.ASCII)
_DIGITS = re.compile("[0-9]+")


def data_dir(given: files.PathLike | None) -> str:
    """Returns the data directory, with TFDS's default."""
    return files.normalize(given or os.environ.get("TFDS_DATA_DIR") or DEFAULT_DATA_DIR)


def command(folder: str, *words: str) -> str:
    """Returns a `runsets` command that works on this data directory, wherever it is pasted."""
    return quoting.command("runsets", *words, "--data-dir", folder)


def run_folder(data_dir: str, builder: str, uuid: str) -> str:
    return f"{data_dir}/{builder}/{uuid}/{RUN_VERSION}"


def private_folder(data_dir: str) -> str:
    """Returns the folder of locks, stamps and statistics, which can be lost at no cost but time."""
    return f"{data_dir}/.runsets"


def user_cache() -> str:
    """Returns the folder for what is worked out about datasets that cannot be written to."""
    return f"{os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')}/runsets"


def statistics_folder(data_dir: str) -> str:
    """Returns the folder of what reports have measured: a file for each run, named by its UUID."""
    return f"{private_folder(data_dir)}/statistics"


def shard_names(
    builder: str, split: str, file_format: str, number: int, count: int, folder: str = ""
) -> ShardPaths:
    """Returns the names of a shard, as TFDS expects it, and of its index; or paths in `folder`."""
    width = max(5, len(str(count)))
    digits = str(number).zfill(width)
    prefix = f"{folder}/" if folder else ""
    data = f"{prefix}{builder}-{split}.{file_format}-{digits}-of-{count:05}"
    # Not the shard's name plus a suffix, which users' globs for shards would match.
    return ShardPaths(data, f"{prefix}{split}-{digits}.index", file_format)


def sort_key(name: str) -> tuple[str, str]:
    """Orders names with their numbers as numbers: demo_2 before demo_10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name), name


def check_dataset_name(name: str) -> str:
    if not isinstance(name, str) or not DATASET_NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} is not a valid dataset name. Use letters, digits and _ + . - "
            "and start with a letter, a digit or _."
        )
    return name


def check_split_name(name: str) -> str:
    if not isinstance(name, str) or not SPLIT_NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} is not a valid split name. Use letters, digits, _ and - "
            "(TFDS reserves the name all)."
        )
    return name
