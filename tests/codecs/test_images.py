"""PNGs are coded exactly, and damage is an error rather than other pixels."""

import contextlib
import io
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from kubric_samples import SMALL, same
from kubric_samples import png as png_file
from runsets.codecs import image_files, png
from runsets.codecs.image_header import ImageHeader
from runsets.errors import DataError

quick = settings(max_examples=200, deadline=None, derandomize=True, database=None)
sides = st.integers(1, 6)
pictures = arrays.arrays(
    st.sampled_from(["u1", "<u2", ">u2"]), st.tuples(sides, sides, st.integers(1, 4))
)
MASK = (SMALL / "0/segmentation_00000.png").read_bytes()


def native(array):
    return np.array(array.tolist(), array.dtype.name)


@quick
@given(pictures, st.sampled_from([np.s_[:], np.s_[::2, ::2], np.s_[..., :1], np.s_[:, ::-1]]))
def test_any_view_is_encoded_and_decoded_exactly(picture, part):
    picture = picture[part]
    data = png.encode(picture)
    same(imagecodecs.png_decode(data).reshape(picture.shape), native(picture))
    same(image_files.decode(data), native(picture))
    for encoded in (
        data,
        imagecodecs.png_encode(native(picture), filter=imagecodecs.PNG.FILTER.NONE),
    ):
        same(native(png.Png(encoded).samples()), native(picture))


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_a_palette_gives_its_indices_at_any_depth(bits):
    ids = (np.arange(35, dtype="uint8").reshape(5, 7) * 7) & (2**bits - 1)
    image, file = PIL.Image.fromarray(ids), io.BytesIO()
    image.putpalette(bytes(range(255, -1, -1)) * 3)
    image.save(file, "png", bits=bits, transparency=0)
    parsed = png.Png(file.getvalue())
    same(parsed.samples()[..., 0], ids)
    same(imagecodecs.png_decode(parsed.plain()), ids)
    assert image_files.inspect(parsed.plain()).plain


def test_an_interlaced_image_is_put_in_order():
    data = png_file((2, 2, 8, 0, 0, 0, 1), zlib.compress(bytes([0, 1, 0, 2, 0, 3, 4])))
    assert png.Png(data).samples()[..., 0].tolist() == [[1, 2], [3, 4]]
    assert imagecodecs.png_decode(png.Png(data).plain()).tolist() == [[1, 2], [3, 4]]


@quick
@given(st.integers(0, len(MASK) - 1), st.integers(1, 255), st.booleans())
def test_any_changed_byte_or_cut_is_noticed(at, change, cut):
    data = MASK[:at] if cut else MASK[:at] + bytes([MASK[at] ^ change]) + MASK[at + 1 :]
    for read in (image_files.inspect, png.Png):
        with pytest.raises(DataError):
            read(data)


@quick
@given(
    st.tuples(
        *[st.sampled_from([0, 1, 2, 3, 2**14, 2**32 - 1])] * 2,
        st.sampled_from([1, 4, 7, 8, 16]),
        st.sampled_from([0, 1, 2, 3, 4, 6]),
        *[st.sampled_from([0, 0, 0, 1])] * 3,
    ),
    st.binary(max_size=30) | st.integers(0, 60).map(lambda size: zlib.compress(bytes(size))),
)
def test_any_header_with_right_checksums_is_read_as_declared_or_refused(header, stream):
    tracemalloc.start()
    with contextlib.suppress(DataError):
        parsed = png.Png(png_file(header, stream))
        assert parsed.samples().shape[:2] == header[1::-1]
        same(image_files.decode(parsed.plain()), native(parsed.samples()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


@pytest.mark.parametrize(
    ("rows", "message"),
    [(bytes(5), "cut off"), (bytes(10**6), "corrupt"), (bytes([5, 0, 0] * 2), "row filter")],
    ids=["short", "long", "filter"],
)
def test_rows_that_do_not_match_the_header_are_refused(rows, message):
    with pytest.raises(DataError, match=message):
        png.Png(png_file((2, 2, 8, 0, 0, 0, 0), zlib.compress(rows)))


def test_a_jpeg_is_inspected_without_decoding():
    data = imagecodecs.jpeg8_encode(np.zeros((8, 16, 3), "uint8"))
    assert image_files.inspect(data) == ImageHeader("jpeg", (8, 16, 3), 8)
    with pytest.raises(DataError, match="cut off"):
        image_files.inspect(data[:-4])
