"""The video module that the kinds share."""

import ctypes
import platform
import socket

import av
import numpy as np
import pytest

import video_samples as videos
from runsets import DataError, schema
from runsets.readers.video import frames, spans
from runsets.readers.video.container import VideoFile

FASTSTART = {"movflags": "faststart"}


def file_of(path, openings=None):
    def open_file():
        if openings is not None:
            openings.append(path)
        return path.open("rb")

    return VideoFile(path.name, open_file)


def read(span, **options):
    return np.stack(list(frames.field(span, **options).whole_value()))


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mp4", "libx265"),
        ("a.mp4", "libsvtav1"),
        ("a.mov", "mpeg4"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx-vp9"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mpg", "mpeg2video"),
        ("a.wmv", "wmv2"),
    ],
)
def test_a_whole_video_is_what_pyav_decodes(tmp_path, name, codec):
    path = videos.write(tmp_path / name, videos.pictures(20, 64, 64), codec=codec, fps=25)
    span = spans.whole(file_of(path))
    np.testing.assert_array_equal(read(span), videos.decoded(path))
    assert len(span) == 20
    assert frames.field(span).row_feature == schema.VideoFrame((64, 64, 3), format=None)


@pytest.mark.parametrize(
    ("stored", "given", "shape", "dtype"),
    [
        ("gray16le", "gray16le", (8, 12), "uint16"),
        ("gray", "gray", (8, 12), "uint8"),
        ("bgr0", "rgb24", (8, 12, 3), "uint8"),
        ("bgra", "rgba", (8, 12, 4), "uint8"),
    ],
)
def test_lossless_video_keeps_its_bits_and_is_not_marked(tmp_path, stored, given, shape, dtype):
    values = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (3, *shape), dtype)
    path = videos.write(tmp_path / "a.mkv", values, codec="ffv1", stored=stored, given=given)
    span = spans.whole(file_of(path))
    np.testing.assert_array_equal(read(span), values.reshape(3, 8, 12, -1), strict=True)
    assert type(frames.field(span).row_feature) is schema.Image


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_any_part_is_found_between_key_frames_and_despite_drift(tmp_path, codec):
    path = videos.write(
        tmp_path / "a.mp4", videos.pictures(40, 64, 64), codec=codec, options={"g": "12"}
    )
    expected = videos.decoded(path)
    for first in range(34):
        for drift in (-0.004, 0.004) if first else (0,):
            span = spans.evenly(file_of(path), start=first / 10 + drift, count=7, fps=10)
            np.testing.assert_array_equal(read(span), expected[first : first + 7])
            assert span.frames_after == (first < 33)


def test_clips_share_one_pass_even_if_they_overlap_by_a_frame(tmp_path):
    path = videos.write(tmp_path / "a.mp4", videos.pictures(13))
    openings = []
    field = frames.field(spans.whole(file_of(path, openings)))
    expected = videos.decoded(path)
    openings.clear()
    for start in (0, 4, 8):
        np.testing.assert_array_equal(list(field.rows(start, start + 5)), expected[start:][:5])
    assert len(openings) == 1
    np.testing.assert_array_equal(list(field.rows(2, 4)), expected[2:4])


def test_a_missing_or_misplaced_frame_is_named(tmp_path):
    path = videos.write(tmp_path / "a.mp4", videos.pictures(5), numbers=[0, 1, 2, 4, 5])
    with pytest.raises(DataError, match=r"a.mp4: found 4 frames from 0 s to 0.5 s, expected 5"):
        spans.evenly(file_of(path), start=0, count=5, fps=10)
    assert spans.whole(file_of(path)).seconds() == [0, 0.1, 0.2, 0.4, 0.5]
    path = videos.write(tmp_path / "b.mp4", videos.pictures(3), numbers=[0, 1, 8], fps=40)
    with pytest.raises(DataError, match=r"found frame 1 at 0.025 s, expected it at 0.1 s"):
        spans.evenly(file_of(path), start=0, count=3, fps=10)


@pytest.mark.parametrize(
    ("name", "muxing"), [("a.mp4", None), ("a.mp4", FASTSTART), ("a.mkv", None), ("a.avi", None)]
)
def test_a_cut_off_video_is_refused(tmp_path, name, muxing):
    path = videos.write(tmp_path / name, videos.pictures(60), muxing=muxing, options={"g": "2"})
    data = path.read_bytes()
    for share in (0.02, 0.5, 0.8):
        path.write_bytes(data[: int(len(data) * share)])
        with pytest.raises(DataError, match=f"{name}: .*cut off"):
            read(spans.whole(file_of(path)))


def test_damage_inside_a_frame_is_not_painted_over(tmp_path):
    path = videos.write(tmp_path / "a.mp4", videos.pictures(9, 96, 96), muxing=FASTSTART)
    data = bytearray(path.read_bytes())
    with av.open(str(path)) as file:
        start = file.streams.video[0].index_entries[4].pos
    data[start + 5 : start + 25] = b"\xff" * 20
    path.write_bytes(data)
    with pytest.raises(DataError, match=r"a.mp4: .*corrupt"):
        read(spans.whole(file_of(path)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull")],
)
def test_what_stands_in_for_a_video_is_named(tmp_path, content, cause):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(DataError, match=cause):
        spans.whole(file_of(tmp_path / "a.mp4"))


def test_a_playlist_opens_neither_a_file_nor_a_url(tmp_path, monkeypatch):
    videos.write(tmp_path / "other.mp4", videos.pictures(3))
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        for text in (
            "ffconcat version 1.0\nfile other.mp4\n",
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
        ):
            (tmp_path / "a.mp4").write_text(text)
            with pytest.raises(DataError, match="no video in a usual container"):
                spans.whole(file_of(tmp_path / "a.mp4"))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_tag_that_is_not_utf8_does_not_matter(tmp_path):
    path = tmp_path / "a.mp4"
    videos.write(path, videos.pictures(4))
    expected, data = videos.decoded(path), path.read_bytes()
    assert b"Lavf" in data and b"VideoHandler" in data
    path.write_bytes(data.replace(b"Lavf", b"Caf\xe9").replace(b"VideoHandler", b"Vid\xe9oHandler"))
    np.testing.assert_array_equal(read(spans.whole(file_of(path))), expected)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc can fill new memory.")
def test_a_sample_is_the_same_whatever_new_memory_holds(tmp_path):
    """Tests that write a source again expect its runs to be reused."""
    m_perturb, mallopt = -6, ctypes.CDLL(None).mallopt
    written = set()
    try:
        for filling in (1, 195, 250):
            mallopt(m_perturb, filling)
            written.add(videos.write(tmp_path / "a.mp4", videos.pictures(5, seed=2)).read_bytes())
    finally:
        mallopt(m_perturb, 0)
    assert len(written) == 1
