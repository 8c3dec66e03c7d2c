"""`runsets.export`."""

import dataclasses

from runsets import arguments
from runsets.errors import UsageError, suggestion
from runsets.exports import conversion, parquet, tfds_folder, webdataset
from runsets.exports.source import Source, choose_splits
from runsets.exports.written import Written
from runsets.fs import files
from runsets.store import dataset as datasets
from runsets.store import layout

FORMATS = ("parquet", "webdataset", "tfds")


@dataclasses.dataclass(frozen=True)
class ExportResult:
    """What `export` wrote.

    Attributes:
      dataset: The snapshot, such as `runset/scenes:2.0.0`.
      format: `parquet`, `webdataset` or `tfds`.
      path: The folder that was given.
      name: With `tfds`, the export's full name there, such as `movi_e/256x256:1.0.0`.
      splits: The number of examples in each split, by its name in the export.
      shards: How many files hold them.
      bytes: The size of those.
      load: The line of Python that opens the export.
      notes: What may come as a surprise, such as pictures that became arrays.
    """

    dataset: str
    format: str
    path: str
    name: str | None
    splits: dict[str, int]
    shards: int
    bytes: int
    load: str
    notes: tuple[str, ...]


def export(
    dataset: files.PathLike,
    folder: files.PathLike,
    *,
    format: str,
    name: str | None = None,
    split: arguments.Pairs | None = None,
    jpeg_as_png: bool = False,
    shard_bytes: int | None = None,
    file_format: str | None = None,
    data_dir: files.PathLike | None = None,
    progress: bool = True,
) -> ExportResult:
    """Writes a snapshot in a format that other programs read without runsets.

    Their readers give the values that `runsets.open` does. Memory does not grow with the dataset.
    The export appears only when it is whole, and takes the place of an earlier one.

    Example:
      runsets.export("scenes", "shared/scenes", format="parquet")
      runsets.export("scenes", "data", format="tfds", name="movi_e/256x256")

    Args:
      dataset: `scenes` for the latest snapshot, `scenes:2.0.0`, or a snapshot's path.
      folder: A folder or a bucket's URL that is new, is empty or holds an earlier export. With
        `tfds` it is the data directory, and may hold other datasets.
      format: `parquet` for Hugging Face's `datasets`, `webdataset` for tar shards, or `tfds`.
      name: With `tfds`, the name that a script gives to `tfds.load`. By default the dataset's.
      split: The splits to export, by default all. `test=validation`, or a dict, also renames.
      jpeg_as_png: Stores the pixels that views give for a JPEG, as a larger PNG. By default the
        file stays as it is, and Pillow rounds its pixels otherwise than TensorFlow and views do.
      shard_bytes: The size at which a Parquet or WebDataset shard is closed. By default 256 MiB.
      file_format: With `tfds`, `tfrecord` (the default) or, for `tfds.data_source`, `array_record`.
      data_dir: Where datasets live. By default $TFDS_DATA_DIR, else ~/tensorflow_datasets.
      progress: Whether to show progress on stderr.

    Raises:
      UsageError: The folder holds something else, or TFDS would misread the dataset by this name.
      DataError: A shard is damaged.
    """
    _check_arguments(
        format, name=name, jpeg_as_png=jpeg_as_png, shard_bytes=shard_bytes, file_format=file_format
    )
    path = files.normalize(folder)
    snapshot = datasets.resolve(dataset, data_dir)
    source = Source(snapshot, choose_splits(snapshot, split), layout.data_dir(data_dir))
    options = conversion.Options(
        keep_jpeg=not jpeg_as_png, shard_bytes=shard_bytes or layout.SHARD_BYTES, progress=progress
    )
    if format == "parquet":
        source = parquet.with_valid_split_names(source)
        chosen = parquet.format_for(source, keep_jpeg=options.keep_jpeg)
        written = conversion.export(source, path, chosen, options)
    elif format == "webdataset":
        written = conversion.export(source, path, webdataset.WebDataset(), options)
    else:
        written = tfds_folder.export(
            source,
            path,
            snapshot.manifest.name if name is None else name,
            file_format=file_format or "tfrecord",
            progress=progress,
        )
    return _result(source, format, path, written)


def _check_arguments(
    format: str,
    *,
    name: str | None,
    jpeg_as_png: bool,
    shard_bytes: int | None,
    file_format: str | None,
) -> None:
    if format not in FORMATS:
        raise UsageError(f"--format: found {format!r}. {suggestion(str(format), FORMATS)}")
    if format != "tfds" and (name is not None or file_format is not None):
        raise UsageError(f"--as and --file-format are for --format tfds, not {format}.")
    if file_format is not None and file_format not in layout.FILE_FORMATS:
        choices = suggestion(file_format, layout.FILE_FORMATS)
        raise UsageError(f"--file-format: found {file_format!r}. {choices}")
    if jpeg_as_png and format == "tfds":
        raise UsageError("--jpeg-as-png: a TFDS export has the same records as its snapshot.")
    if shard_bytes is not None and format == "tfds":
        raise UsageError("--shard-bytes: a TFDS export has the same shards as its snapshot.")
    if shard_bytes is not None and shard_bytes < 1:
        raise UsageError(f"--shard-bytes: found {shard_bytes}, expected at least 1.")


def _result(source: Source, format: str, path: str, written: Written) -> ExportResult:
    sizes = [size for each in written.shards.values() for size in each.values()]
    return ExportResult(
        dataset=source.snapshot.manifest.dataset,
        format=format,
        path=path,
        name=written.name,
        splits=source.sizes,
        shards=len(sizes),
        bytes=sum(sizes),
        load=written.load,
        notes=written.notes,
    )
