"""What the real services and filesystems do, and their emulators forgive."""

import errno
import json
import os
import re
import time
import urllib.parse
import urllib.request

import pytest

import bucket_servers
import notes
import runsets
from bucket_projects import build, short_waits, words  # noqa: F401
from projects import statuses
from runsets.fs import files
from runsets.fs.bucket import clients, gcs, google_login, requests

REAL_WAITS = requests.WAITS


@pytest.fixture
def source(servers, tmp_path):
    return bucket_servers.upload(notes.write(tmp_path / "notes", "a", "b"), servers.url("gs"))


@pytest.fixture
def new_clients(monkeypatch):
    monkeypatch.setattr(clients, "_clients", {})


@pytest.fixture
def clock(monkeypatch):
    """The seconds that requests have waited, which take no time."""
    waited = []
    monkeypatch.setattr(requests, "WAITS", REAL_WAITS)
    monkeypatch.setattr(requests, "time", type("Clock", (), {"sleep": waited.append}))
    return waited


def error(status, message):
    return status, json.dumps({"error": {"code": status, "message": message}}).encode()


def test_a_source_under_a_customer_managed_key_builds_and_its_changes_are_seen(
    servers, source, tmp_path, monkeypatch
):
    monkeypatch.setattr(servers.proxy("gs"), "encrypts", True)
    assert set(statuses(build(source, tmp_path / "data")).values()) == {"built"}
    requests.put(f"{source}/a.note", b"notes/x")
    assert statuses(build(source, tmp_path / "data")) == {"a.note": "built", "b.note": "reused"}
    assert words(tmp_path / "data") == ["b", "x"]


def test_public_objects_are_never_read_from_an_old_copy(servers, source, tmp_path, monkeypatch):
    monkeypatch.setattr(servers.proxy("gs"), "cache", {})
    data_dir = servers.url("gs")
    build(source, data_dir)
    assert files.read(f"{source}/a.note") == b"notes/a"
    (tmp_path / "new").write_text("notes/x")
    requests.upload(f"{source}/a.note", str(tmp_path / "new"))
    assert files.read(f"{source}/a.note") == b"notes/a"
    build(source, data_dir, exclude="later")
    assert words(data_dir) == ["b", "x"]
    state = json.loads(files.read(f"{data_dir}/runset/scenes/.state.json"))
    assert state["settings"]["exclude"] == ["later"]


def test_the_same_bytes_uploaded_again_are_read_and_then_not_downloaded(servers, source, tmp_path):
    path, system = f"{source}/a.note", files.system(source)
    build(source, tmp_path / "data")
    listed = system.stat(path)
    requests.put(path, b"notes/a")
    assert system.stat(path) != listed and list(system.read_listed({path: listed})) == [b"notes/a"]
    (log := servers.proxy("gs").log).clear()
    assert not build(source, tmp_path / "data").published
    assert not [entry for entry in log if "alt=media" in entry.target]
    requests.put(path, b"notes/x")
    with pytest.raises(FileNotFoundError):
        list(system.read_listed({path: listed}))


@pytest.mark.parametrize("fault", [429, "drop"])
def test_ten_minutes_of_throttling_or_silence_are_waited_out(servers, source, clock, fault, caplog):
    with servers.proxy("gs").faulty(lambda request: fault if sum(clock) < 600 else None):
        assert files.read(f"{source}/a.note") == b"notes/a"
    (told,) = caplog.messages
    assert told.startswith("Waiting for gs://bucket (")


def test_a_service_that_was_never_reached_is_given_up_within_a_minute(
    servers, source, clock, new_clients
):
    unreached = pytest.raises(runsets.StorageError, match="Check the connection")
    with servers.proxy("gs").faulty(lambda request: "drop"), unreached:
        files.read(f"{source}/a.note")
    assert sum(clock) < 60


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (error(401, "Invalid Credentials"), "login has expired"),
        (error(400, "Bucket is a requester pays bucket"), "FSSPEC_GS_REQUESTER_PAYS=PROJECT"),
    ],
)
def test_a_refusal_soon_names_its_remedy(servers, source, clock, answer, message):
    refused = pytest.raises(runsets.StorageError, match=message)
    with servers.proxy("gs").faulty(lambda request: answer), refused:
        files.read(f"{source}/a.note")
    assert sum(clock) < 60


def test_the_paying_project_is_sent(servers, source, monkeypatch, new_clients):
    import fsspec

    monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon", "requester_pays": "mine"})
    with servers.proxy("gs").faulty(lambda r: None if "userProject=mine" in r.target else 403):
        assert files.read(f"{source}/a.note") == b"notes/a"


@pytest.mark.parametrize("status", [404, 410])
def test_an_upload_that_the_service_dropped_starts_again(servers, tmp_path, status):
    url, faults = servers.url("gs"), [status]
    (tmp_path / "large").write_bytes(data := os.urandom(6 * 2**20))
    dropped = lambda r: faults.pop() if faults and "upload_id" in r.target else None  # noqa: E731
    with servers.proxy("gs").faulty(dropped):
        requests.upload(f"{url}/x", str(tmp_path / "large"))
    assert not faults and files.read(f"{url}/x") == data


@pytest.mark.parametrize("ending", [b"\r", b"\n"])
def test_an_upload_needs_no_pread(servers, tmp_path, monkeypatch, ending):
    url = servers.url("gs")
    (tmp_path / "file").write_bytes(b"shard" + ending)
    monkeypatch.delattr(os, "pread")
    requests.upload(f"{url}/x", str(tmp_path / "file"))
    assert files.read(f"{url}/x") == b"shard" + ending


def test_without_signs_of_a_login_none_is_searched_for(tmp_path, monkeypatch):
    import fsspec
    from gcsfs import core

    tokens = []

    class Unconnected(core.GCSFileSystem):
        def __init__(self, token=None, **options):
            tokens.append(token)

    monkeypatch.setattr(core, "GCSFileSystem", Unconnected)
    monkeypatch.setattr(fsspec.config, "conf", {})
    for name in ("STORAGE_EMULATOR_HOST", "CLOUDSDK_CONFIG", *google_login._VARIABLES):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(google_login, "_PRODUCT_NAME", tmp_path / "product")
    assert "gcloud auth" in gcs.Gcs(False).advice
    for sign in ("product", ".config/gcloud/application_default_credentials.json"):
        (tmp_path / sign).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / sign).write_text("Google Compute Engine")
        assert not gcs.Gcs(False).advice
        (tmp_path / sign).unlink()
    assert tokens == ["anon", None, None]


def test_a_public_bucket_is_read_unsigned_while_a_private_one_is_written(
    servers, tmp_path, monkeypatch
):
    data_dir, signed = servers.url("s3"), {}
    for path, data in [("open", None), ("open/notes/a.note", b"notes/a")]:
        url = f"{os.environ['AWS_ENDPOINT_URL']}/{path}"
        headers = {"x-amz-acl": "public-read", "Content-Type": "text/plain"}
        urllib.request.urlopen(urllib.request.Request(url, data, headers, method="PUT")).close()
    monkeypatch.setenv("RUNSETS_PUBLIC_BUCKETS", "gs://other, s3://open/")

    def note(request):
        bucket = re.split("[/?]", request.target)[1]
        signed.setdefault(bucket, set()).add("Authorization" in request.headers)

    with servers.proxy("s3").faulty(note):
        build("s3://open/notes", data_dir)
    assert signed == {"open": {False}, "bucket": {True}} and words(data_dir) == ["a"]


def test_s3_express_is_asked_only_for_whole_folders(servers, tmp_path):
    servers.proxy("s3")
    bucket = "runs--use1-az4--x-s3"
    url = f"{os.environ['AWS_ENDPOINT_URL']}/{bucket}"
    urllib.request.urlopen(urllib.request.Request(url, method="PUT")).close()
    names = [f"day{n}/{n}" for n in range(8)]

    def express(request):
        query = urllib.parse.parse_qs(request.target.partition("?")[2])
        return None if query.get("prefix", ["/"])[0].endswith("/") else 400

    with pytest.MonkeyPatch.context() as patch, servers.proxy("s3").faulty(express):
        patch.setenv("AWS_S3_DISABLE_EXPRESS_SESSION_AUTH", "true")
        patch.setattr(clients, "_clients", {})
        source = bucket_servers.upload(notes.write(tmp_path / "n", *names), f"s3://{bucket}/n")
        assert len(build(source, tmp_path / "data").runs) == 8


def test_a_copy_may_take_longer_than_other_requests(servers, monkeypatch, new_clients):
    import s3fs

    monkeypatch.setattr(s3fs.S3FileSystem, "read_timeout", 0.5)
    monkeypatch.setattr(requests, "WAITS", ())
    url = servers.url("s3")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(requests, "WAITS", (0.1,) * 20)
        requests.put(f"{url}/x", b"shard")
    with servers.proxy("s3").faulty(lambda request: time.sleep(1)):
        requests.copy(f"{url}/y", f"{url}/x")
        with pytest.raises(runsets.StorageError, match="imeout"):
            files.read(f"{url}/y")
    assert bucket_servers.contents(url) == {"x": b"shard", "y": b"shard"}


def test_an_azure_folder_goes_with_its_files(servers):
    from azure.storage.blob import BlobServiceClient

    url = servers.url("az")
    requests.put(f"{url}/1.0.0/shard", b"shard")
    text = os.environ["AZURE_STORAGE_CONNECTION_STRING"]
    with BlobServiceClient.from_connection_string(text) as service:
        folder = service.get_blob_client(*requests.split(f"{url}/1.0.0"))
        folder.upload_blob(b"", metadata={"hdi_isfolder": "true"})
    files.system(url).remove(f"{url}/1.0.0")
    assert files.system(url).names(url) == []


@pytest.mark.parametrize("code", [errno.EMFILE, errno.ENOSYS])
def test_a_mounted_bucket_is_told_to_use_its_url(tmp_path, monkeypatch, code):
    def rename(old, new):
        raise OSError(code, os.strerror(code), old)

    monkeypatch.setattr(os, "rename", rename)
    with pytest.raises(runsets.StorageError, match="give the bucket's URL as --data-dir"):
        build(notes.write(tmp_path / "notes", "a"), tmp_path / "data")


def test_a_cray_filesystem_without_locks_builds(tmp_path, monkeypatch):
    def flock(descriptor, kind):
        raise OSError(524, "Unknown error 524")

    monkeypatch.setattr("fcntl.flock", flock)
    build(notes.write(tmp_path / "notes", "a"), tmp_path / "data")
    assert words(tmp_path / "data") == ["a"]
