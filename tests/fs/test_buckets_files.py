"""The bucket filesystem, against real servers of all three services."""

import itertools
import multiprocessing
import os
import random
import subprocess
import sys

import pytest

import bucket_servers
import runsets
from runsets.fs import files
from runsets.fs.bucket import listings, reading, requests

DATA = random.Random(0).randbytes(3 * 2**20)


@pytest.fixture(params=bucket_servers.SCHEMES)
def url(request, servers, monkeypatch):
    monkeypatch.setattr(requests, "WAITS", (0.01,) * 3)
    return servers.url(request.param)


def walk(path):
    listing = files.system(path).list(path)
    found = {path: listing}
    for name in listing.folders:
        found |= walk(f"{path}/{name}")
    return found


def test_objects_read_as_files_and_prefixes_as_folders(url):
    system = files.system(url)
    odd = "a b+c%20#d[é]?.txt"
    for name in ("run/x", "run/deep/y", "run.txt", f"run/{odd}"):
        system.replace(f"{url}/{name}", name.encode())
    system.replace(f"{url}/run/empty", b"")
    listing = system.list(f"{url}/run")
    assert (list(listing.files), listing.folders) == ([odd, "empty", "x"], ["deep"])
    assert listing.files == {name: system.stat(f"{url}/run/{name}") for name in listing.files}
    assert system.read(f"{url}/run/{odd}") == f"run/{odd}".encode()
    assert system.read(f"{url}/run/empty") == b""
    assert system.read_ranges(f"{url}/run/empty", [(0, 9)]) == [b""]
    assert system.is_folder(f"{url}/run") and system.is_folder(files.parent(url))
    assert not system.is_folder(f"{url}/ru") and not system.is_folder(f"{url}/run.txt")
    assert -5 < system.age(f"{url}/run") < 60 and -5 < system.age(f"{url}/run.txt") < 60
    system.remove(f"{url}/run")
    assert system.names(url) == ["run.txt"]
    system.remove(f"{url}/run.txt")
    system.remove(f"{url}/never")
    assert not files.exists(url)


def test_a_folder_exists_but_is_no_file(url, tmp_path):
    for root in (url, str(tmp_path)):
        files.system(root).replace(f"{root}/run/x", b"x")
        paths = [f"{root}/{name}" for name in ("run", "run/x", "run/y", "run/x/below")]
        assert [files.is_file(path) for path in paths] == [False, True, False, False]
        assert [files.exists(path) for path in paths] == [True, True, False, False]


@pytest.mark.parametrize("create", [False, True])
def test_line_ends_at_an_object_s_edges_survive(url, tmp_path, create):
    for number, data in enumerate([b"\r", DATA[:999] + b"\r", b"\r\nx\r\n", b"\nx\n"]):
        (tmp_path / "local").write_bytes(data)
        requests.put(f"{url}/put{number}", data, create=create)
        requests.upload(f"{url}/sent{number}", str(tmp_path / "local"), create=create)
        for name in ("put", "sent"):
            assert files.system(url).read(f"{url}/{name}{number}") == data


def test_a_stamp_follows_the_content_and_not_the_upload(url):
    system, stamps = files.system(url), []
    for data in (b"one", b"one", b"two"):
        system.replace(f"{url}/x", data)
        stamps.append(system.list(url).files["x"])
    assert stamps[0][:3] == stamps[1][:3] != stamps[2][:3]  # Stamps leave out the generation.


def test_a_missing_key_is_file_not_found(url):
    system, path = files.system(url), f"{url}/nothing"
    calls = [system.read, system.stat, system.open, system.list, system.age]
    calls += [lambda p: system.read_ranges(p, [(0, 1)]), lambda p: list(system.read_many([p, p]))]
    calls += [lambda p: requests.copy(f"{url}/new", p)]
    for call in calls:
        with pytest.raises(FileNotFoundError) as caught:
            call(path)
        assert caught.value.filename == path
    assert system.names(path) == []


def test_a_missing_bucket_is_named(url):
    path = url.replace(bucket_servers.BUCKET, "absent")
    assert not files.exists(path)
    with pytest.raises(runsets.StorageError, match="the bucket absent does not exist"):
        files.system(path).replace(path, b"x")


def test_a_create_only_write_keeps_the_first(url):
    requests.put(f"{url}/x", b"first", create=True)
    with pytest.raises(FileExistsError):
        requests.put(f"{url}/x", b"second", create=True)
    assert files.read(f"{url}/x") == b"first"


def test_ranges_are_exact_and_near_ones_share_a_request(url, servers):
    system, log = files.system(url), servers.proxy(url).log
    system.replace(path := f"{url}/x", DATA)
    end = len(DATA)
    ranges = [(2**20, 7), (10, 100), (50, 10), (200, 5), (9, 0), (end - 3, 50), (end + 2**20, 4)]
    log.clear()
    assert system.read_ranges(path, ranges) == [DATA[a : a + n] for a, n in ranges]
    assert len(log) == 4 and sum(entry.received for entry in log) < 2000


def test_an_open_object_seeks_and_reads_like_a_file(url, servers):
    system, log = files.system(url), servers.proxy(url).log
    system.replace(path := f"{url}/x", DATA)
    with system.open(path) as file:
        log.clear()
        assert b"".join(iter(lambda: file.read(1000), b"")) == DATA
        assert len(log) == 3
    with system.open(path) as file:
        for offset, length in [(2**21, 10), (5, 2**19), (2**21 - 5, 20), (len(DATA) - 4, 99)]:
            assert file.seek(offset) == offset
            assert file.read(length) == DATA[offset : offset + length]
        assert file.seek(-(2**20), 2) == 2**21 and file.read() == DATA[2**21 :]
        assert file.seek(2**30) and file.read() == file.read(1) == b""


def test_a_file_sent_in_parts_survives_a_lost_part(url, servers, tmp_path):
    (local := tmp_path / "large").write_bytes(data := DATA * 12)
    large = itertools.count()
    lose_second = lambda r: "drop" if len(r.body) > 2**20 and next(large) == 1 else None  # noqa: E731
    with servers.proxy(url).faulty(lose_second):
        requests.upload(f"{url}/x", str(local), create=True)
    with files.system(url).open(f"{url}/x") as file:
        assert file.read() == data
    assert len(data) > 4 * reading._REQUEST_BYTES
    files.system(url).remove(url)


@pytest.mark.parametrize("fault", [503, 429, "drop", "cut"])
def test_a_passing_fault_is_retried_and_a_lasting_one_is_a_storage_error(url, servers, fault):
    files.system(url).replace(path := f"{url}/x", DATA[:5000])
    proxy, faults = servers.proxy(url), [fault] * 2
    with proxy.faulty(lambda request: faults.pop() if faults else None):
        assert files.read(path) == DATA[:5000]
    if (url[:2], fault) != ("az", "cut"):  # Azure's client waits seconds before it reports this.
        lasting = pytest.raises(runsets.StorageError, match=f"read {path} after 4 attempts")
        with proxy.faulty(lambda request: fault), lasting:
            files.read(path)


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_is_not_retried_and_never_reads_as_absence(url, servers, status, capfd):
    seen = []
    refused = pytest.raises(runsets.StorageError, match="Check the credentials")
    with servers.proxy(url).faulty(lambda request: seen.append(request) or status), refused:
        files.exists(f"{url}/x")
    assert len(seen) == 1 and capfd.readouterr().err == ""


def test_a_signature_stays_out_of_errors(servers, monkeypatch):
    url, proxy = servers.url("az"), servers.proxy("az")
    endpoint = f"BlobEndpoint=http://127.0.0.1:{proxy.server_port}/tests"
    text = f"{endpoint};SharedAccessSignature=sv=2024-11-04&sp=r&sig=hunter2"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)
    monkeypatch.setattr(requests, "WAITS", ())
    for fault in (None, "drop"):
        with proxy.faulty(lambda _, f=fault: f), pytest.raises(runsets.StorageError) as caught:
            files.read(f"{url}/x")
        assert "hunter2" not in str(caught.getrepr(style="native"))


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_and_its_parent_both_go_on_reading(url):
    files.system(url).replace(path := f"{url}/x", b"shared")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(files.read, [path]).get(60) == b"shared"
    assert files.read(path) == b"shared"


@pytest.mark.parametrize("pages", [1, 20])
def test_reading_ahead_gives_the_same_listings(servers, monkeypatch, pages):
    url = servers.url("gs")
    system = files.system(url)
    names = [f"{run}/{file}" for run in [*range(40), "1-b", "1.x"] for file in ("a", "sub/b", "z")]
    for name in [*names, "10.txt", "marked/", "7//lost"]:
        system.replace(f"{url}/{name}", b"" if name.endswith("/") else name.encode())
    expected = walk(url)
    assert expected[f"{url}/marked"][:2] == ({}, []) and len(expected) == 1 + 2 * 42 + 1
    monkeypatch.setattr(listings, "_BATCH_FOLDERS", 11)
    monkeypatch.setattr(listings, "_BATCH_PAGES", pages)
    monkeypatch.setattr(listings, "_KEPT_ENTRIES", 30)
    monkeypatch.setitem(requests.pages.__kwdefaults__, "most", 8)
    with system.walking():
        assert walk(url) == expected == walk(url)


def test_a_folder_whose_marker_comes_pages_before_its_files_is_not_empty(servers, monkeypatch):
    from azure.storage.blob import BlobClient

    url = servers.url("az")
    system = files.system(url)
    for name in ["a-1/x", "a-2/x", "a-3/x", "a-4/x", "a/x"]:
        system.replace(f"{url}/{name}", b"x")
    # As blobfuse marks a folder: with no slash, so that `a` sorts before `a-1/x` and `a/x` after.
    account = os.environ["AZURE_STORAGE_CONNECTION_STRING"]
    with BlobClient.from_connection_string(account, *requests.split(f"{url}/a")) as marker:
        marker.upload_blob(b"", metadata={"hdi_isfolder": "true"})
    expected = walk(url)
    assert list(expected[f"{url}/a"].files) == ["x"]
    monkeypatch.setattr(listings, "_BATCH_PAGES", 1)
    for most in range(1, 7):
        monkeypatch.setitem(requests.pages.__kwdefaults__, "most", most)
        with system.walking():
            assert walk(url) == expected


@pytest.mark.parametrize(
    "given",
    [
        "s3://KEY:hunter2@bucket/runs",
        "s3://KEY:hun/ter2@bucket/runs",
        "az://box/runs?sv=1&sig=hunter2",
        "https://me:hunter2@localhost/runs",
        "label=gs://me:hunter2@bucket",
    ],
)
def test_a_url_with_credentials_is_refused_and_not_repeated(given, tmp_path):
    url = given.removeprefix("label=")
    for call in (
        lambda: runsets.build(given, data_dir=tmp_path),
        lambda: runsets.build(tmp_path, data_dir=url),
        lambda: runsets.info(url),
    ):
        with pytest.raises(runsets.UsageError) as caught:
            call()
        assert "hun" not in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_urls_are_spelled_one_way():
    assert files.normalize("gcs://bucket/runs/") == "gs://bucket/runs"
    assert files.normalize("s3://bucket/run_?/*") == "s3://bucket/run_?/*"
    with pytest.raises(runsets.UsageError, match="pathlib drops"):
        files.normalize("gs:/bucket/runs")


def test_a_missing_extra_names_its_install():
    code = """
import sys, runsets
sys.modules.update(s3fs=None, adlfs=None)
for scheme in ("s3", "az"):
    try:
        runsets.ls(data_dir=f"{scheme}://bucket")
    except runsets.StorageError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.splitlines() == [
        "s3:// needs s3fs. Install it with: pip install s3fs",
        "az:// needs adlfs. Install it with: pip install adlfs",
    ]
