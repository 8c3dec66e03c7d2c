"""What fuzz.py runs: for each parser, sound samples and what counts as a right answer."""

import collections
import dataclasses
import functools
import io
import json
import pathlib
import pickle
import random
import shutil
from collections.abc import Callable, Sequence

import fuzz_files
import fuzz_lerobot
import fuzz_mutations as mutations
import imagecodecs
import numpy as np
from PIL import Image

import runsets
from runsets import json_text, schema
from runsets.codecs import decoding, encoding, example_parsing, example_writing, png
from runsets.fs import documents
from runsets.readers import unpickling
from runsets.readers.l5kit import arrays, metadata
from runsets.shards import tfrecord
from runsets.shards.shard import ShardPaths
from runsets.shards.shard_reader import ShardReader
from runsets.shards.shard_writer import ShardWriter
from runsets.store.dataset import State
from runsets.store.manifest import Manifest
from runsets.store.receipts import Receipt

FIXTURE = pathlib.Path(__file__).resolve().parents[2] / "tests/data/format_1"

_PIXELS = np.random.default_rng(0).integers(0, 4, (5, 7, 3), np.uint8)
_FEATURES = {
    "image": schema.Image((5, 7, 3), "uint8"),
    "ints": schema.Tensor((None,), "int64"),
    "floats": schema.Tensor((2,), "float32"),
    "packed": schema.Tensor((None, None), "uint16", "zlib"),
    "ragged": schema.Sequence(schema.Sequence(schema.Text())),
}
_EXAMPLE = {
    "image": _PIXELS,
    "ints": [0, -1, 300, 2**62],
    "floats": [0.5, -2.0],
    "packed": _PIXELS[0].astype(np.uint16),
    "ragged": [["a", "bc"], [], ["d"]],
}


@dataclasses.dataclass(frozen=True)
class Target:
    """`check` takes an input and the sample that it was made from, and asserts the right value."""

    samples: Sequence[bytes]
    check: Callable[[bytes, bytes], object]
    mutate: Callable[[bytes, random.Random], bytes] = mutations.raw


def all_targets(folder: pathlib.Path) -> dict[str, Target]:
    """Returns the targets by name. Those that read files keep them in `folder`."""
    record = encoding.Encoder(_FEATURES)(_EXAMPLE)
    decode = decoding.Decoder(_FEATURES)
    framed = _framed(record) + _framed(b"") + _framed(b"x")
    return {
        "png": Target(_pngs(), _same_png),
        "png-chunks": Target(_pngs(), _consistent_png, mutations.png_chunks),
        "tfrecord": Target([framed], _known_records, mutations.record_header),
        "protobuf": Target(
            [record, record + example_writing.serialize({"x": [b"y"]})], _as_protobuf()
        ),
        "example": Target([record], lambda data, _: decode(data)),
        "json": Target([b'{"a": [1, 2.5e3, NaN, "\\"]", {"b": 12345678901234567890}]}'], _as_json),
        "pickle": Target(_pickles(), lambda data, _: unpickling.load(data, "fuzz")),
        **_zarr_targets(),
        **_files_targets(folder),
        **_shard_targets(folder, record),
        **_lerobot_targets(folder),
        **_document_targets(folder),
    }


def _framed(record: bytes) -> bytes:
    header, footer = tfrecord.frame(len(record), tfrecord.crc32c(record))
    return header + record + footer


def _pngs() -> list[bytes]:
    palette = io.BytesIO()
    Image.fromarray(_PIXELS).quantize(4).save(palette, "png", bits=2)
    plain = (_PIXELS, _PIXELS[..., :1].astype(np.uint16) * 999)
    return [
        *map(png.encode, plain),
        bytes(imagecodecs.png_encode(_PIXELS)),
        palette.getvalue(),
    ]


def _same_png(data: bytes, sample: bytes) -> None:
    assert np.array_equal(png.Png(data).samples(), png.Png(sample).samples())


def _consistent_png(data: bytes, _: bytes) -> None:
    """What would be stored must give libpng the samples that the parser reports."""
    parsed = png.Png(data)
    stored, samples = parsed.plain(), parsed.samples()
    assert np.array_equal(imagecodecs.png_decode(stored).reshape(parsed.header.shape), samples)


def _known_records(data: bytes, sample: bytes) -> None:
    assert _records_in(data) <= _records_in(sample)


def _records_in(file: bytes) -> set[bytes]:
    return set(tfrecord.read_records(io.BufferedReader(io.BytesIO(file)), "fuzz"))


def _as_protobuf() -> Callable[[bytes, bytes], None]:
    from google.protobuf.message import DecodeError
    from tensorflow_datasets.proto import tf_example_pb2

    def check(data: bytes, _: bytes) -> None:
        spans = example_parsing.scan(data)
        for span in spans.values():
            example_parsing.undecoded(data, span)
        ours = {key: example_parsing.values(data, span) for key, span in spans.items()}
        try:
            theirs = tf_example_pb2.Example.FromString(data).features.feature
        except DecodeError:
            return  # Parts that no field's value depends on are skipped unread.
        for key, feature in theirs.items():
            kind = feature.WhichOneof("kind")
            expected = list(getattr(feature, kind).value) if kind else []
            assert np.array_equal(ours[key], expected, equal_nan=kind == "float_list")

    return check


def _as_json(data: bytes, _: bytes) -> None:
    assert repr(json_text.parse_large(data, "fuzz")) == repr(json.loads(data))


def _pickles() -> list[bytes]:
    shared = [1, 2.5, "text", b"bytes", None, (True,), np.float32(2)]
    value = {"a": np.asfortranarray(_PIXELS[0]), "b": collections.OrderedDict(c=[shared, shared])}
    return [pickle.dumps(value, protocol) for protocol in (2, 4, 5)]


def _files_targets(folder: pathlib.Path) -> dict[str, Target]:
    def check(ending: str, data: bytes, sample: bytes) -> None:
        records = fuzz_files.converted(folder, ending, data)
        if ending == "npz":  # The one format here that has checksums.
            assert records == fuzz_files.converted(folder, ending, sample)

    targets = {
        f"files-{ending}": Target(samples, functools.partial(check, ending))
        for ending, samples in fuzz_files.samples().items()
    }
    values = dataclasses.replace(targets["files-json"], mutate=mutations.json_values)
    return targets | {"files-json-values": values}


def _zarr_targets() -> dict[str, Target]:
    fields = [["time", "<i8"], ["pose", "<f8", [3, 3]], ["host", "<U16"]]
    rows = bytes(range(144)) * 4
    codecs = {
        "blosc": bytes(imagecodecs.blosc_encode(rows, numthreads=1)),
        "zstd": bytes(imagecodecs.zstd_encode(rows)),
        "zlib": bytes(imagecodecs.zlib_encode(rows)),
    }
    common = {"zarr_format": 2, "shape": [9], "chunks": [4], "dtype": fields, "filters": None}
    files = {c: json.dumps(common | {"compressor": {"id": c}}).encode() for c in codecs}
    layouts = {chunk: metadata.parse(files[codec], "fuzz") for codec, chunk in codecs.items()}

    def layout(data: bytes, _: bytes) -> None:
        found, stated = metadata.parse(data, "fuzz"), json.loads(data)
        assert ([found.rows], [found.chunk_rows]) == (stated["shape"], stated["chunks"])
        assert list(found.dtype.names) == [field[0] for field in stated["dtype"]]

    def chunk(data: bytes, sample: bytes) -> None:
        assert len(arrays.decode(data, layouts[sample], "fuzz")) == 4

    return {
        "zarr": Target(list(files.values()), layout),
        "zarr-values": Target(list(files.values()), layout, mutations.json_values),
        "zarr-chunk": Target(list(layouts), chunk),
    }


def _shard_targets(folder: pathlib.Path, small: bytes) -> dict[str, Target]:
    large = example_writing.serialize(
        {"frames": [bytes([i]) * 20_000 for i in range(4)], "n": np.arange(3)}
    )
    records = [small, large, small]
    targets = {}

    def check(paths: ShardPaths, path: pathlib.Path, data: bytes, sample: bytes) -> None:
        path.write_bytes(data)
        try:
            reader = ShardReader(paths)
            (record,) = reader.lazy_records([1])
            assert record.read({"frames": [3]}) == {"frames": [b"\3" * 20_000]}
            assert list(reader.records(range(3))) == records
        finally:
            path.write_bytes(sample)

    for name in ("tfrecord", "array_record"):
        paths = ShardPaths(f"{folder}/{name}", f"{folder}/{name}.index", name)
        with ShardWriter(paths.data, paths.index, file_format=name) as writer:
            for record in records:
                writer.write(record)
            writer.finish()
        for part, path in (
            ("shard", pathlib.Path(paths.data)),
            ("index", pathlib.Path(paths.index)),
        ):
            target = Target([path.read_bytes()], functools.partial(check, paths, path))
            targets[f"{name}-{part}"] = target
    return targets


def _lerobot_targets(folder: pathlib.Path) -> dict[str, Target]:
    datasets = fuzz_lerobot.Datasets(folder)
    targets = {
        f"lerobot-{name}": Target(datasets.samples(name), datasets.check)
        for name in fuzz_lerobot.FILES
    }
    values = dataclasses.replace(targets["lerobot-info"], mutate=mutations.json_values)
    return targets | {"lerobot-values": values}


def _document_targets(folder: pathlib.Path) -> dict[str, Target]:
    def read(cls: type, data: bytes) -> object:
        path = folder / "document"
        path.write_bytes(data)
        return documents.read(cls, str(path), version=1)

    def same(cls: type, data: bytes, sample: bytes) -> None:
        assert read(cls, data) == read(cls, sample)

    patterns = {Manifest: "manifest.json", Receipt: "run.json", State: ".state.json"}
    samples, targets = {}, {}
    for cls, pattern in patterns.items():
        samples[cls] = [path.read_bytes() for path in sorted(FIXTURE.rglob(pattern))]
        targets[cls.__name__.lower()] = Target(samples[cls], functools.partial(same, cls))
    shutil.copytree(FIXTURE / "runset", folder / "runset")

    def used(data: bytes, sample: bytes) -> None:
        path = folder / "runset" / json.loads(sample)["name"] / "1.0.0"
        (path / "manifest.json").write_bytes(data)
        runsets.info(path)
        runsets.diff(path, FIXTURE / path.relative_to(folder))
        runsets.verify(path, data_dir=folder, deep=True, workers=0, progress=False)
        for run in runsets.info(path).runs:
            list(runsets.open(path, run=run["name"]))

    return targets | {
        "manifest-values": Target(samples[Manifest], used, mutations.json_values),
        "receipt-values": Target(
            samples[Receipt], lambda d, _: read(Receipt, d), mutations.json_values
        ),
        "state-values": Target(samples[State], lambda d, _: read(State, d), mutations.json_values),
    }
