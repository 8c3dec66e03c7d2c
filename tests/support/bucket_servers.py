"""Real bucket servers on loopback: gcp-storage-emulator, moto's server and Azurite."""

import base64
import contextlib
import itertools
import os
import pathlib
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import pytest

from bucket_proxy import GcsProxy, Proxy

SCHEMES = ("gs", "s3", "az")
BUCKET = "bucket"

_AZURE_ACCOUNT = "tests"
_AZURE_KEY = base64.b64encode(b"not a secret").decode()
# The emulator dumps all its metadata after each write, which takes minutes for 1,000 objects.
_GCS = """
import sys
from gcp_storage_emulator import __main__, storage
storage.Storage._write_config_to_file = lambda self: None
__main__.main(sys.argv[1:])
"""


def environment(gs, s3, az):
    """Returns the variables that send each client to a local port, with made-up credentials."""
    return {
        "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{gs}",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3}",
        "AWS_ACCESS_KEY_ID": "tests",
        "AWS_SECRET_ACCESS_KEY": "not-a-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AZURE_STORAGE_CONNECTION_STRING": (
            f"DefaultEndpointsProtocol=http;AccountName={_AZURE_ACCOUNT};AccountKey={_AZURE_KEY};"
            f"BlobEndpoint=http://127.0.0.1:{az}/{_AZURE_ACCOUNT};"
        ),
    }


class Servers(contextlib.ExitStack):
    """Starts each server behind a proxy, and points this process and its children at that."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._proxies = {}
        self._numbers = itertools.count()
        self._patch = self.enter_context(pytest.MonkeyPatch.context())

    def url(self, scheme):
        """Returns an unused folder in the server's bucket."""
        self.proxy(scheme)
        return f"{scheme}://{BUCKET}/t{next(self._numbers)}"

    def proxy(self, scheme):
        scheme = scheme.partition(":")[0]
        if scheme not in self._proxies:
            proxy = (GcsProxy if scheme == "gs" else Proxy)(self._start(scheme))
            self.callback(proxy.server_close)
            self.callback(proxy.shutdown)
            start = {"gs": "STORAGE", "s3": "AWS", "az": "AZURE"}[scheme]
            for name, value in environment(*[proxy.server_port] * 3).items():
                if name.startswith(start):
                    self._patch.setenv(name, value)
            _make_bucket(scheme)
            self._proxies[scheme] = proxy
        return self._proxies[scheme]

    def _start(self, scheme):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        log = self._folder / f"{scheme}.log"
        variables = os.environ | {"AZURITE_ACCOUNTS": f"{_AZURE_ACCOUNT}:{_AZURE_KEY}"}
        with log.open("wb") as out:
            process = subprocess.Popen(
                _command(scheme, port), cwd=self._folder, env=variables, stdout=out, stderr=out
            )
        self.callback(process.wait)
        self.callback(process.kill)
        while process.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return port
            time.sleep(0.05)
        raise RuntimeError(f"The {scheme} server did not start:\n{log.read_text()}")


def upload(folder, url):
    """Puts the files below a local folder into a bucket, and returns the URL."""
    from runsets.fs import files

    paths = [path for path in pathlib.Path(folder).rglob("*") if path.is_file()]

    def put(path):
        files.system(url).replace(f"{url}/{path.relative_to(folder)}", path.read_bytes())

    list(files.each(url, put, paths))
    return url


def contents(url):
    """Returns the bytes of every file below a URL or a path, as plain fsspec reads them."""
    import fsspec

    system, root = fsspec.url_to_fs(str(url), skip_instance_cache=True)
    paths = system.find(f"{root}/")
    return {path[len(root) + 1 :]: system.cat_file(path) for path in sorted(paths)}


def _command(scheme, port):
    if scheme == "gs":
        options = f"start -H 127.0.0.1 --port {port} -q -M --default-bucket {BUCKET}"
        return [sys.executable, "-c", _GCS, *options.split()]
    if scheme == "s3":
        return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    local = pathlib.Path(__file__).resolve().parents[2] / "node_modules" / ".bin"
    azurite = shutil.which("azurite-blob") or shutil.which("azurite-blob", path=local)
    if not azurite or not shutil.which("node"):
        pytest.skip("Azurite needs Node.js and `npm install --no-save --no-package-lock azurite@3`")
    options = "--disableTelemetry --inMemoryPersistence --skipApiVersionCheck --silent"
    return [azurite, "--blobHost", "127.0.0.1", "--blobPort", str(port), *options.split()]


def _make_bucket(scheme):
    if scheme == "s3":
        url = f"{os.environ['AWS_ENDPOINT_URL']}/{BUCKET}"
        urllib.request.urlopen(urllib.request.Request(url, method="PUT")).close()
    elif scheme == "az":
        from azure.storage.blob import BlobServiceClient

        text = os.environ["AZURE_STORAGE_CONNECTION_STRING"]
        with BlobServiceClient.from_connection_string(text) as service:
            service.create_container(BUCKET)
