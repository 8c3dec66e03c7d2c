"""The hdf5 and tfds kinds read from a bucket what they read from a disk."""

import pytest

import bucket_servers
from hdf5_builds import build
from hdf5_samples import write_aloha, write_robomimic, write_vcr
from tfds_samples import pets, write_dataset


def robots(folder):
    write_robomimic(folder / "demo.hdf5")


def aloha(folder):
    write_aloha(folder / "episode_0.hdf5", jpeg=True)


def vcr(folder):
    write_vcr(folder, {"train": 4})


def built(folder):
    for file_format in ("tfrecord", "array_record"):
        write_dataset(folder / file_format, {"train": pets(range(3))}, file_format=file_format)


@pytest.mark.parametrize("write", [robots, aloha, vcr, built])
def test_a_source_on_a_bucket_gives_the_same_shards(servers, tmp_path, write):
    write(tmp_path / "source")
    url = f"{servers.url('gs')}/source"
    bucket_servers.upload(tmp_path / "source", url)
    shards = []
    for name, source in (("disk", tmp_path / "source"), ("bucket", url)):
        build(source, tmp_path / name)
        paths = sorted((tmp_path / name).glob("runset/*/*/*.tfrecord-*-of-?????"))
        shards.append([path.read_bytes() for path in paths])
    assert shards[0]
    assert shards[0] == shards[1]
