"""The quick compressor's streams hold each frame whole, whatever the frame before it was."""

import zlib

import numpy as np
import pytest

from runsets.codecs import quick_deflate


@pytest.mark.parametrize("is_smooth", [False, True])
@pytest.mark.parametrize("height", [1, 16, 50])
def test_frames_that_share_some_rows_inflate_to_themselves(is_smooth, height):
    random = np.random.default_rng(0)
    deflate = quick_deflate.for_frames(zlib.compress, is_smooth=is_smooth)
    # Equal rows tempt a compressor to refer from one band to the one above.
    frame = np.tile(random.integers(0, 256, 97, np.uint8), (height, 1))
    for changed in [0, 0, *random.integers(0, height, 20)]:
        assert zlib.decompress(deflate(frame)) == frame.tobytes()
        frame[changed] = random.integers(0, 256, 97)


def test_a_run_whose_codecs_do_not_name_it_is_compressed_as_it_was():
    with quick_deflate.as_in("imagecodecs 2026.3.6"):
        assert quick_deflate.for_frames(zlib.compress, is_smooth=True) is zlib.compress
        assert quick_deflate.libraries() == []
    with quick_deflate.as_in(", ".join(quick_deflate.libraries())):
        assert quick_deflate.for_frames(zlib.compress, is_smooth=True) is not zlib.compress
