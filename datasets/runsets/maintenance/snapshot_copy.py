"""Copying a snapshot into another data directory, and publishing it there."""

import contextlib
import dataclasses
import functools

from runsets.errors import DataError, abridged
from runsets.executors.progress import track
from runsets.fs import files, markers
from runsets.fs.filesystem import ConflictError
from runsets.fs.os_errors import storage_errors
from runsets.maintenance import copy_destination, shard_transfer
from runsets.maintenance.shard_transfer import Transfer
from runsets.store import dataset as datasets
from runsets.store import held_out, integrity, snapshot_files
from runsets.store.dataset import Dataset, State
from runsets.store.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class CopyResult:
    """What `copy` did.

    Attributes:
      dataset: The snapshot's name at both ends, such as `runset/scenes:2.0.0`.
      source: Its folder at the source.
      path: Its folder at the destination.
      published: False if the destination had it already.
      shards: How many it has.
      sent_shards: How many of them the destination lacked.
      sent_bytes: The size of those, with their indexes.
    """

    dataset: str
    source: str
    path: str
    published: bool
    shards: int
    sent_shards: int = 0
    sent_bytes: int = 0


def copy(
    dataset: files.PathLike,
    destination: files.PathLike,
    *,
    data_dir: files.PathLike | None = None,
    progress: bool = True,
) -> CopyResult:
    """Copies a snapshot into another data directory, where it keeps its name and version.

    Only shards that the destination lacks are sent, each checked against the manifest. An
    interrupted copy goes on where it stopped.

    Example:
        result = runsets.copy("scenes", "gs://my-bucket/datasets")
        print(result.path, result.sent_bytes)

    Args:
      dataset: `scenes` for the latest snapshot, `scenes:2.0.0`, or a snapshot's path.
      destination: A folder or a bucket's URL.
      data_dir: Where datasets live. By default $TFDS_DATA_DIR, else ~/tensorflow_datasets.
      progress: Whether to show progress on stderr.

    Raises:
      DataError: A shard is damaged, or the destination has another dataset of this name.
    """
    snapshot = datasets.resolve(dataset, data_dir)
    manifest = snapshot.manifest
    home = datasets.home(snapshot, data_dir)
    source = home if home.path(manifest.version) == snapshot.path else None
    target = Dataset(files.normalize(destination), manifest.name)
    result = CopyResult(
        dataset=manifest.dataset,
        source=snapshot.path,
        path=target.path(manifest.version),
        published=False,
        shards=sum(len(shards) for shards in manifest.shards.values()),
    )
    with storage_errors(target.data_dir):
        copy_destination.check(target.data_dir)
        with target.locked():
            if copy_destination.is_there(snapshot, source, target):
                _check_whole(Snapshot(result.path, manifest), target)
            else:
                transfer = shard_transfer.plan(snapshot, target)
                sent_bytes = _send(transfer, progress=progress)
                _pass_on_held_out(source, target)
                _publish(snapshot, source, target, transfer)
                sent_shards = sum(file.is_shard for file in transfer.lacking)
                result = dataclasses.replace(
                    result, published=True, sent_shards=sent_shards, sent_bytes=sent_bytes
                )
            files.system(target.data_dir).remove(shard_transfer.arrivals(target))
            if target.state(None).highest_version < manifest.version:
                target.save_state(_state(snapshot, source, target))
    return result


def _send(transfer: Transfer, *, progress: bool) -> int:
    """Sends the lacking files, and returns their size."""
    sent = 0
    with track("Copying", len(transfer.lacking), "files", show=progress) as advance:
        for size in transfer.send():
            sent += size
            advance()
    return sent


def _pass_on_held_out(source: Dataset | None, target: Dataset) -> None:
    """Lets builds at the target, too, notice a held-out run that comes back."""
    remembered = held_out.load(source) if source else ()
    if remembered:
        held_out.save(target, list(dict.fromkeys([*held_out.load(target), *remembered])))


def _publish(
    snapshot: Snapshot, source: Dataset | None, target: Dataset, transfer: Transfer
) -> None:
    """Publishes the snapshot at the target, unless another copy of it comes first."""
    path = target.path(snapshot.manifest.version)
    scratch = files.parent(target.folder)
    check = functools.partial(_check_free, snapshot, source, target)
    with files.system(path).stage(path, scratch=scratch) as stage:
        stage.link(transfer.links)
        snapshot_files.describe(stage, snapshot.manifest)
        try:
            stage.commit(last=(markers.DATASET_INFO, markers.MANIFEST), check=check)
        except ConflictError:
            if not copy_destination.is_there(snapshot, source, target):
                raise


def _check_free(snapshot: Snapshot, source: Dataset | None, target: Dataset) -> None:
    if copy_destination.is_there(snapshot, source, target):
        raise ConflictError(f"{snapshot.manifest.dataset} was copied meanwhile.")


def _check_whole(there: Snapshot, target: Dataset) -> None:
    present = files.system(there.path).list(there.path).files
    damaged = list(integrity.cut_or_missing(there.all_shards(), present))
    if damaged:
        raise DataError(
            f"The destination has this snapshot, but {abridged(damaged, 3)} is cut or missing. "
            f"Remove it with `{target.removal_command(there.manifest.version)}`, and copy it again."
        )


def _state(snapshot: Snapshot, source: Dataset | None, target: Dataset) -> State:
    """Returns what builds at the target inherit: for a latest snapshot, as at the source."""
    version = snapshot.manifest.version
    if target.latest_version() != version:
        return target.state(target.latest())
    if source and source.latest_version() == version:
        with contextlib.suppress(DataError):  # A damaged state is no reason to lose the copy.
            return dataclasses.replace(source.state(snapshot), named_code=())
    return State(snapshot.manifest.settings, version)
