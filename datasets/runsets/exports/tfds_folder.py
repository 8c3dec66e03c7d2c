"""A stock TFDS dataset under a chosen name. Its records are the snapshot's, shard for shard."""

import contextlib
import fnmatch
import json
import re
import tempfile
from collections.abc import Callable

from runsets.errors import UsageError
from runsets.executors.progress import track
from runsets.exports import destination as destinations
from runsets.exports import tfds_name
from runsets.exports.destination import Destination
from runsets.exports.source import Source
from runsets.exports.tfds_name import TfdsName
from runsets.exports.written import ANY_FOLDER, Written, download_note
from runsets.fs import files, markers
from runsets.fs.filesystem import Stage
from runsets.fs.os_errors import access_errors
from runsets.reports import load_lines
from runsets.shards.shard_reader import ShardReader
from runsets.shards.shard_writer import ShardWriter
from runsets.store import layout, snapshot_files

_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")
# TFDS makes this in a data directory before it has built anything.
_DOWNLOADS = "downloads"
_DEFAULT_CONFIG_FILE = ".config/metadata.json"


def export(source: Source, folder: str, given: str, *, file_format: str, progress: bool) -> Written:
    """Writes the splits into a data directory, where `tfds.load` finds them by the name given."""
    name = tfds_name.resolve(given)
    descriptions = _descriptions(source, name, file_format)
    if name.uses_class:
        tfds_name.check_class(name, source.snapshot.features, descriptions)
    with access_errors():
        _check_data_dir(folder, name)
        _check_not_hidden(folder, name)
    destination = Destination(f"{folder}/{name.folder}", name.version, owns_parent=False)
    shards = {}
    with destination.claimed(), destination.stage() as stage:
        with track("Exporting", sum(source.sizes.values()), "examples", show=progress) as advance:
            for split in source.splits:
                shards[split] = _write_split(stage, source, split, name, file_format, advance)
        sizes = {shard: size for each in shards.values() for shard, size in each.items()}
        for file_name, data in descriptions.items():
            stage.write(file_name, data)
            sizes[file_name] = len(data)
        destination.publish(stage, sizes, beside={}, last=[markers.DATASET_INFO])
        _name_default_config(folder, name)
    notes = _notes(name)
    if not load_lines.tensorflow_reads(folder):
        notes += (download_note(folder),)
        folder = ANY_FOLDER
    load = load_lines.by_name(given, next(iter(shards)), file_format=file_format, data_dir=folder)
    return Written(shards, load, name=str(name), notes=notes)


def _descriptions(source: Source, name: TfdsName, file_format: str) -> dict[str, bytes]:
    """Returns the snapshot's files for TFDS, with the export's name and splits."""
    descriptions = snapshot_files.descriptions(source.snapshot.manifest)
    info = json.loads(descriptions[markers.DATASET_INFO])
    stored = {split["name"]: split for split in info["splits"]}
    info.update(
        name=name.builder,
        configName=name.config,
        version=name.version,
        fileFormat=file_format,
        splits=[{**stored[split], "name": new} for new, split in source.splits.items()],
    )
    return {**descriptions, markers.DATASET_INFO: json.dumps(info, sort_keys=True).encode()}


def _write_split(
    stage: Stage,
    source: Source,
    split: str,
    name: TfdsName,
    file_format: str,
    advance: Callable[[], None],
) -> dict[str, int]:
    """Returns the size of each shard, by name."""
    count = len(source.snapshot.manifest.shards[source.splits[split]])
    sizes = {}
    for number, shard in enumerate(source.shards(split)):
        file_name = layout.shard_names(name.builder, split, file_format, number, count).data
        sizes[file_name] = _write_shard(shard, stage.local_path(file_name), file_format, advance)
        stage.set_aside(file_name)
    return sizes


def _write_shard(
    shard: ShardReader, path: str, file_format: str, advance: Callable[[], None]
) -> int:
    """Returns the new file's size. Its index is thrown away, since TFDS has no use for one."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ShardWriter(path, f"{folder}/index", file_format=file_format) as writer,
    ):
        for record in shard.records():
            writer.write(record)
            advance()
        return writer.finish().size


def _name_default_config(folder: str, name: TfdsName) -> None:
    """Lets `tfds.load` find a config by the builder's name, unless that has a meaning already."""
    builder_folder = f"{folder}/{name.builder}"
    path = f"{builder_folder}/{_DEFAULT_CONFIG_FILE}"
    if not name.default_config or files.is_file(path):
        return
    system = files.system(folder)
    # A default would hide the versions that have no config.
    if not any(
        _is_version_folder(f"{builder_folder}/{each}") for each in system.names(builder_folder)
    ):
        system.replace(path, json.dumps({"default_config_name": name.default_config}).encode())


def _check_data_dir(folder: str, name: TfdsName) -> None:
    """Refuses a folder that is in use, but not as a data directory of TFDS's."""
    there = destinations.listing(folder)
    loose_files = [file for file in there.files if not file.startswith(".")]
    if loose_files:
        raise destinations.occupied(folder, loose_files)
    others = sorted({*there.files, *there.folders} - {name.builder, _DOWNLOADS})
    if others and not any(_holds_dataset(f"{folder}/{child}") for child in there.folders):
        raise destinations.occupied(folder, others)
    others = _not_versions(f"{folder}/{name.builder}")
    if others:
        raise destinations.occupied(f"{folder}/{name.builder}", others)


def _not_versions(builder_folder: str) -> list[str]:
    """Returns what lies in a builder's folder, or in its configs', that TFDS did not put there."""

    def is_foreign(child: str) -> bool:
        # A version's unfinished folder has more to its name.
        return not child.startswith(".") and not _VERSION.search(child)

    there = destinations.listing(builder_folder)
    found = list(filter(is_foreign, there.files))
    for config in filter(is_foreign, there.folders):
        children = files.system(builder_folder).names(f"{builder_folder}/{config}")
        found += [f"{config}/{child}" for child in children if is_foreign(child)]
    return found


def _holds_dataset(builder_folder: str) -> bool:
    system = files.system(builder_folder)
    with contextlib.suppress(PermissionError):  # As for a disk's lost+found.
        for child in system.names(builder_folder):
            path = f"{builder_folder}/{child}"
            if _is_version_folder(path):
                return True
            if any(_is_version_folder(f"{path}/{version}") for version in system.names(path)):
                return True
    return False


def _is_version_folder(path: str) -> bool:
    if not _VERSION.fullmatch(files.base_name(path)):
        return False
    return files.is_file(f"{path}/{markers.DATASET_INFO}")


def _check_not_hidden(folder: str, name: TfdsName) -> None:
    """Refuses a place in which TFDS would open another dataset under the name."""
    versions = f"{folder}/{name.folder}"
    if not name.config and files.is_file(f"{versions}/{_DEFAULT_CONFIG_FILE}"):
        raise UsageError(
            f"{versions} holds a dataset with configs, whose default TFDS would open as "
            f"{name.given}. Choose another folder, or name a config in --as."
        )
    for version in files.system(versions).names(versions):
        is_match = _VERSION.fullmatch(version) and fnmatch.fnmatchcase(version, name.wanted)
        if is_match and _numbers(version) > _numbers(name.version):
            raise UsageError(
                f"{versions} holds version {version}, which TFDS would open as {name.given} "
                f"instead of this export's {name.version}. Choose another folder, or give a "
                "version in --as."
            )


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _notes(name: TfdsName) -> tuple[str, ...]:
    if not name.uses_class:
        return ()
    return (
        f"TFDS has a builder class for {name.builder}, and reads only that class's fields. It "
        f"looks for version {name.version}; another release of TFDS may look for another.",
    )
