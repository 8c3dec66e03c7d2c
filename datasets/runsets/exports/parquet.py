"""Parquet files that Hugging Face's `datasets` opens, with pictures and labels known as such."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import IO, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from runsets import digests, schema
from runsets.codecs.decoding import nest
from runsets.errors import DataError, UsageError
from runsets.exports import examples
from runsets.exports.columns import Column, Form
from runsets.exports.conversion import CARD, DATA, Rows
from runsets.exports.examples import Example
from runsets.exports.source import Source
from runsets.reports.load_lines import literal
from runsets.views.columns import arrow_values

# A row group is gathered in memory, and readers hold one at a time.
_GROUP_BYTES = 2**25
# What Python spends on each object, and Arrow and Parquet on each number, beside their bytes.
_OBJECT_OVERHEAD, _NUMBER_OVERHEAD = 128, 4
# Arrow counts a column's items and bytes in 32 bits, and the rest of a row group needs room too.
_MOST_IN_VALUE = 2**31 - 2 * _GROUP_BYTES
_PICTURE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_ARRAY_RANKS = range(2, 6)
# `datasets` makes a name for each class. With more, a label is a plain number.
_MOST_CLASSES = 10**6


@dataclasses.dataclass(frozen=True)
class Parquet:
    """Implements `Format`. `identity` is text that differs between exports whose rows differ."""

    identity: str
    title: ClassVar[str] = "Parquet"
    deep_grey: ClassVar[bool] = True

    def write_shard(
        self, file: IO[bytes], columns: Mapping[str, Column], rows: Rows, most_bytes: int
    ) -> None:
        arrow_schema = _arrow_schema(columns)
        # A dictionary may take 0.0 and -0.0 for one value, and gains little before compression.
        with pq.ParquetWriter(file, arrow_schema, compression="zstd", use_dictionary=False) as out:
            while True:
                group = _next_group(rows, min(most_bytes, _GROUP_BYTES))
                out.write_batch(_batch(group, columns), row_group_size=len(group))
                del group  # Or two would be held while the next is gathered.
                if not rows.left or file.tell() >= most_bytes:
                    return

    def shard_name(self, split: str, number: int, count: int) -> str:
        return f"{split}-{number:05}-of-{count:05}.parquet"

    def load_line(
        self, folder: str, columns: Mapping[str, Column], shards: Mapping[str, list[str]]
    ) -> str:
        return f"datasets.load_dataset({literal(folder)})"

    def beside(
        self, columns: Mapping[str, Column], shards: Mapping[str, list[str]], markdown: str
    ) -> dict[str, bytes]:
        config = {
            "config_name": "default",
            # `datasets` finds its cached copy by the folder's name and by this header alone.
            "description": self.identity,
            "data_files": [
                {"split": split, "path": [f"{DATA}/{name}" for name in names]}
                for split, names in shards.items()
            ],
        }
        header = yaml.safe_dump({"configs": [config]}, sort_keys=False)
        return {CARD: f"---\n{header}---\n\n{markdown}".encode(errors="backslashreplace")}

    def stored_as(self, columns: Mapping[str, Column]) -> dict[str, str]:
        return {path: _describe(_feature(column)) for path, column in columns.items()}


def format_for(source: Source, *, keep_jpeg: bool) -> Parquet:
    manifest = source.snapshot.manifest
    checksums = {
        name: [shard.checksum for shard in manifest.shards[split]]
        for name, split in source.splits.items()
    }
    content = digests.of_json([checksums, manifest.features, keep_jpeg])
    return Parquet(identity=f"{manifest.dataset}, content {content}")


def with_valid_split_names(source: Source) -> Source:
    """Returns the source with `_` for each `-` in its splits' names, which `datasets` refuses."""
    splits: dict[str, str] = {}
    for name, split in source.splits.items():
        valid = name.replace("-", "_")
        if valid in splits or valid.lower() == "all":
            raise UsageError(
                f"`datasets` cannot have the split {name} beside the others under that name. "
                f"Give it another with --split {split}=NAME."
            )
        splits[valid] = split
    return dataclasses.replace(source, splits=splits)


def _next_group(rows: Rows, most_bytes: int) -> list[Example]:
    group = []
    size = 0
    while rows.left and size < most_bytes:
        example = rows.take()
        group.append(example)
        for path, value in example.items():
            count, memory = _measure(value)
            size += memory
            if count > _MOST_IN_VALUE:
                raise DataError(
                    f"Cannot export run {examples.run_of(example)}: {path} has {count:,} numbers "
                    "or bytes in one example, too many for Parquet. Use --format webdataset."
                )
    return group


def _measure(value: Any) -> tuple[int, int]:
    """Returns how many numbers or bytes a value has, and about how much memory it will take."""
    if isinstance(value, list):
        parts = [_measure(item) for item in value]
        return sum(part[0] for part in parts), sum(part[1] for part in parts) + _OBJECT_OVERHEAD
    if isinstance(value, np.ndarray):
        return value.size, value.nbytes + value.size * _NUMBER_OVERHEAD + _OBJECT_OVERHEAD
    if isinstance(value, str | bytes):
        return len(value), len(value) + _OBJECT_OVERHEAD
    return 1, _OBJECT_OVERHEAD


def _batch(group: Sequence[Example], columns: Mapping[str, Column]) -> pa.RecordBatch:
    return pa.RecordBatch.from_struct_array(_array(_tree(columns), group))


def _tree(columns: Mapping[str, Column]) -> dict[str, Any]:
    """Returns the columns in dicts, as a view nests their values."""
    return nest((column.field.keys, column) for column in columns.values())


def _array(node: Column | Mapping[str, Any], group: Sequence[Example]) -> pa.Array:
    if not isinstance(node, Column):
        children = [_array(child, group) for child in node.values()]
        return pa.StructArray.from_arrays(children, names=list(node))
    path = node.field.path
    values = [example[path] for example in group]
    array = arrow_values.to_array(values, _in_lists(pa.type_for_alias(_dtype(node)), node))
    return _as_pictures(array) if node.form is Form.PICTURES else array


def _as_pictures(files: pa.Array) -> pa.Array:
    """Returns files' bytes, which may lie in lists, as the structs that `datasets` decodes."""
    if pa.types.is_list(files.type):
        return pa.ListArray.from_arrays(files.offsets, _as_pictures(files.values))
    no_paths = pa.nulls(len(files), pa.string())
    return pa.StructArray.from_arrays([files, no_paths], fields=list(_PICTURE))


def _axes(column: Column) -> schema.Shape:
    """Returns the axes that become lists."""
    return column.field.lengths if column.form is Form.PICTURES else column.field.shape


def _dtype(column: Column) -> str:
    return "binary" if column.form in (Form.BYTES, Form.PICTURES) else column.field.leaf.dtype


def _in_lists(item: pa.DataType, column: Column) -> pa.DataType:
    for _ in _axes(column):
        item = pa.list_(item)
    return item


def _is_array(column: Column) -> bool:
    """Returns whether it fits `Array2D` to `Array5D`, which `datasets` reads quickly as NumPy."""
    shape = column.field.shape
    if column.form is not Form.NUMBERS or isinstance(column.field.leaf, schema.Label):
        return False
    return len(shape) in _ARRAY_RANKS and None not in shape[1:] and 0 not in shape


def _feature(column: Column) -> dict[str, Any]:
    """Returns a column's feature in the JSON of `datasets`."""
    leaf, axes = column.field.leaf, _axes(column)
    if _is_array(column):
        return {"_type": f"Array{len(axes)}D", "shape": list(axes), "dtype": leaf.dtype}
    feature: dict[str, Any] = {"_type": "Value", "dtype": _dtype(column)}
    if column.form is Form.PICTURES:
        feature = {"_type": "Image"}
    elif isinstance(leaf, schema.Label) and 0 < leaf.num_classes <= _MOST_CLASSES:
        names = leaf.names or map(str, range(leaf.num_classes))
        feature = {"_type": "ClassLabel", "names": list(names)}
    for _ in axes:
        feature = {"_type": "Sequence", "feature": feature}  # Later releases read it as `List`.
    return feature


def _describe(feature: Mapping[str, Any]) -> str:
    if "feature" in feature:
        return f"List({_describe(feature['feature'])})"
    return str(feature["dtype"] if feature["_type"] == "Value" else feature["_type"])


def _arrow_schema(columns: Mapping[str, Column]) -> pa.Schema:
    features = nest((column.field.keys, _feature(column)) for column in columns.values())
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return pa.schema([_arrow_field(*child) for child in _tree(columns).items()], metadata)


def _arrow_field(name: str, node: Column | Mapping[str, Any]) -> pa.Field:
    if not isinstance(node, Column):
        return pa.field(name, pa.struct([_arrow_field(*child) for child in node.items()]))
    metadata = None
    if _is_array(node):  # To readers that lack this extension type, it is plain lists.
        shape = node.field.shape
        metadata = {
            "ARROW:extension:name": f"datasets.features.features.Array{len(shape)}DExtensionType",
            "ARROW:extension:metadata": json.dumps([shape, _dtype(node)]),
        }
    item = _PICTURE if node.form is Form.PICTURES else pa.type_for_alias(_dtype(node))
    return pa.field(name, _in_lists(item, node), metadata=metadata)
