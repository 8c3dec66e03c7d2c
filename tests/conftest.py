import os
import pathlib
import socket

import pytest

import bucket_servers

# Set before any library is imported, and inherited by subprocesses: without these, TFDS and
# the GCS clients look for credentials and buckets on the network.
os.environ.update(
    EPATH_USE_TF="0",
    FSSPEC_GCS_TOKEN="anon",
    FSSPEC_GS_TOKEN="anon",
    NO_GCE_CHECK="true",
    GCSFS_NO_TELEMETRY="1",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    AWS_EC2_METADATA_DISABLED="true",
    CUDA_VISIBLE_DEVICES="-1",
    HF_HUB_OFFLINE="1",
    HF_DATASETS_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)

# Until a test starts a bucket server, every client is sent to a port of ours that refuses it.
_CLOSED = socket.socket()
_CLOSED.bind(("127.0.0.1", 0))
os.environ.update(bucket_servers.environment(*[_CLOSED.getsockname()[1]] * 3))


@pytest.fixture(scope="session", autouse=True)
def user_cache(tmp_path_factory):
    """Keeps what belongs in the user's own cache out of the real one."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("user_cache"))
    os.environ["HF_HOME"] = str(tmp_path_factory.mktemp("huggingface"))


@pytest.fixture(scope="session")
def samples():
    """The folder of real samples that may not be committed. Tests that need it skip without."""
    folder = os.environ.get("RUNSETS_SAMPLES")
    if not folder:
        pytest.skip("RUNSETS_SAMPLES is not set")
    return pathlib.Path(folder).resolve()


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """Bucket servers on loopback, each started when it is first asked for."""
    with bucket_servers.Servers(tmp_path_factory.mktemp("servers")) as running:
        yield running


@pytest.fixture
def project(tmp_path):
    from projects import Project

    return Project(tmp_path)
