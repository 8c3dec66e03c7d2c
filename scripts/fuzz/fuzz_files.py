"""Sound files for each format of the kind `files`, and reading one as a build would."""

import io
import json
import pathlib
import pickle
import zipfile

import numpy as np
import OpenEXR
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from runsets.codecs import encoding
from runsets.readers.files.reader import FilesReader
from runsets.readers.runs import Folder

_PIXELS = np.random.default_rng(0).integers(0, 4, (5, 7, 3), np.uint8)
_STEPS = [{"image": _PIXELS, "reward": n / 2, "text": "go", "tool": {"id": n}} for n in range(2)]
_ROWS = [{"t": n / 2, "q": [n, 2], "seen": [{"name": "é"}], "on": True} for n in range(3)]


def samples() -> dict[str, list[bytes]]:
    """Returns sound files by their ending."""
    records = np.zeros(2, [("id", ">i2"), ("name", "U2"), ("at", "M8[s]")])
    return {
        "npy": [_npy(value) for value in (_PIXELS, records, _STEPS, {"a": np.float32(1)})],
        "npz": [_npz(zipfile.ZIP_STORED), _npz(zipfile.ZIP_DEFLATED)],
        "pkl": [pickle.dumps(_STEPS, 2), b"".join(map(pickle.dumps, _STEPS))],
        "csv": [
            b'Log\n\nt,x,note\n0.5,1,"a,b"\n1.5,,c\n',
            b"\xef\xbb\xbft;on\r\n0,5;TRUE\r\n1,5;FALSE\r\n",
            b"# t x\n1e-3 2\n3 4\n",
        ],
        "json": [
            json.dumps({"rows": _ROWS, "by_frame": {"0": [1], "1": [2]}, "no": None}).encode()
        ],
        "jsonl": ["\n".join(map(json.dumps, _ROWS)).encode()],
        "yaml": [b"a: &a {k: [1, 2.5e3], s: 'x'}\nb:\n  <<: *a\n  t: !!python/tuple [!!int 1]\n"],
        "parquet": [_parquet("none"), _parquet("snappy")],
        "exr": [_exr(OpenEXR.NO_COMPRESSION), _exr(OpenEXR.ZIP_COMPRESSION)],
        "tiff": [_picture("tiff"), _picture("tiff", compression="tiff_lzw")],
        "bmp": [_picture("bmp")],
        "webp": [_picture("webp", lossless=True)],
    }


def converted(folder: pathlib.Path, ending: str, data: bytes) -> list[bytes]:
    """Returns the records of a run that is this one file."""
    path = folder / ending / f"episode_0.{ending}"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    reader = FilesReader()
    (run,) = reader.find(Folder(str(path.parent)))
    contents = reader.read(run)
    encode = encoding.Encoder(contents.features)
    return [encode(example) for _, example in contents.examples]


def _npy(value: object) -> bytes:
    file = io.BytesIO()
    np.save(file, value)
    return file.getvalue()


def _npz(compression: int) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("pixels.npy"), _npy(_PIXELS), compression)
        archive.writestr(zipfile.ZipInfo("steps.npy"), _npy(_STEPS), compression)
    return file.getvalue()


def _parquet(compression: str) -> bytes:
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(_ROWS), file, compression=compression)
    return file.getvalue()


def _exr(compression: object) -> bytes:
    file = io.BytesIO()
    layers = {"RGB": _PIXELS.astype(np.float16), "Z": _PIXELS[..., 0].astype(np.float32)}
    OpenEXR.File({"compression": compression}, layers).write(file)
    return file.getvalue()


def _picture(image_format: str, **options: object) -> bytes:
    file = io.BytesIO()
    Image.fromarray(_PIXELS).save(file, image_format, **options)
    return file.getvalue()
