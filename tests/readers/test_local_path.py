"""Any reader can ask for a run as a path on the disk."""

import pathlib

import pytest

import bucket_servers
import runsets
from projects import tree


def run_in(path):
    folder = runsets.Folder(path)
    return folder.run(files=[*folder.files, *folder.claim("frames")])


@pytest.fixture
def dive(tmp_path):
    (tmp_path / "dive/frames").mkdir(parents=True)
    (tmp_path / "dive/depth.txt").write_text("12")
    (tmp_path / "dive/frames/0.txt").write_text("fish")
    return tmp_path / "dive"


def test_a_run_on_a_disk_is_not_copied(dive):
    run = run_in(str(dive))
    with run.local_path() as whole, run.local_path("frames/0.txt") as one:
        assert (whole, one) == (str(dive), str(dive / "frames/0.txt"))
    with pytest.raises(runsets.DataError, match="no such file"), run.local_path("other.txt"):
        pass


def test_a_run_in_a_bucket_is_copied_under_its_names_until_exit(servers, dive):
    url = f"{servers.url('gs')}/monday/dive"
    bucket_servers.upload(dive, url)
    with run_in(url).local_path() as whole:
        assert whole.endswith("/monday/dive")
        assert tree(pathlib.Path(whole)) == tree(dive)
    assert not pathlib.Path(whole).exists()
    with runsets.Folder(url).run("depth.txt").local_path() as file:
        assert pathlib.Path(file).read_text() == "12"
    with run_in(url).local_path("frames/0.txt") as one:
        assert [each.name for each in pathlib.Path(one).parents[1].iterdir()] == ["frames"]
