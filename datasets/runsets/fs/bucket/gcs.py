"""Single requests to Google Cloud Storage, through the connections and credentials of gcsfs."""

import datetime
import inspect
import os
from http import HTTPStatus
from typing import Any

import aiohttp
import fsspec

from runsets.fs.bucket import google_login
from runsets.fs.bucket.services import PART_BYTES, Object, Page, range_header, write_mode

_FIELDS = "name,size,crc32c,md5Hash,generation,updated,kmsKeyName,customerEncryption"
_NO_LOGIN = (
    "None were found on this machine: run `gcloud auth application-default login`, or set "
    "FSSPEC_GS_TOKEN=cloud to ask its metadata server."
)


class Gcs:
    """Implements `Service`."""

    def __init__(self, anonymous: bool) -> None:
        import requests
        from gcsfs import core, retry
        from google.auth.exceptions import TransportError

        options = {**fsspec.config.conf.get("gcs", {}), **fsspec.config.conf.get("gs", {})}
        if os.environ.get("STORAGE_EMULATOR_HOST", "default") not in ("", "default"):
            options.setdefault("token", "anon")
        self.advice = ""
        if anonymous:
            options["token"] = "anon"
        elif "token" not in options and not google_login.may_exist():
            options["token"] = "anon"
            self.advice = _NO_LOGIN
        options["skip_instance_cache"] = True
        self._fs = core.GCSFileSystem(**options)
        # Without gcsfs's own retries, which would multiply ours and log each failure.
        self._request_once = inspect.unwrap(core.GCSFileSystem._request)
        self._fs._request = self._request
        self.transient: tuple[type[BaseException], ...] = (
            aiohttp.ClientError,
            requests.RequestException,
            retry.ChecksumError,
            TransportError,
        )

    async def page(
        self, bucket: str, prefix: str, flat: bool, most: int, token: str | None
    ) -> Page:
        found = await self._fs._call(
            "GET",
            "b/{}/o",
            bucket,
            prefix=prefix or None,
            delimiter=None if flat else "/",
            maxResults=most,
            pageToken=token,
            fields=f"items({_FIELDS}),prefixes,nextPageToken",
            json_out=True,
        )
        objects = [self._object(item) for item in found.get("items", ())]
        return Page(objects, found.get("prefixes", []), found.get("nextPageToken"))

    async def head(self, bucket: str, key: str) -> Object:
        return self._object(await self._fs._call("GET", "b/{}/o/{}", bucket, key, json_out=True))

    async def get(
        self, bucket: str, key: str, span: tuple[int, int] | None, generation: int
    ) -> bytes:
        url = self._fs.url(f"{bucket}/{key}") + (f"&generation={generation}" if generation else "")
        _, body = await self._fs._call("GET", url, headers=range_header(span))
        return bytes(body)

    async def put(self, bucket: str, key: str, data: bytes, create: bool) -> None:
        options: dict[str, Any] = {"consistency": "md5", "mode": write_mode(create)}
        if not create:  # It may be written again, and a public object is cached for an hour.
            options["fixed_key_metadata"] = {"cache_control": "no-store"}
        # gcsfs ends a one-request upload with a bare LF, so a server may take a last CR for part
        # of that line end. One shard in 256 ends so; a resumable upload has no such framing.
        if data.endswith(b"\r"):
            options["chunksize"] = min(len(data), PART_BYTES)
        await self._fs._pipe_file(f"{bucket}/{key}", data, **options)

    async def upload(self, bucket: str, key: str, local: str, create: bool) -> None:
        with open(local, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(max(size - 1, 0))
            if size < PART_BYTES and file.read() == b"\r":
                file.seek(0)
                await self.put(bucket, key, file.read(), create)
                return
        options = {"consistency": "md5", "chunksize": PART_BYTES, "mode": write_mode(create)}
        await self._fs._put_file(local, f"{bucket}/{key}", **options)

    async def copy(self, bucket: str, key: str, from_bucket: str, from_key: str) -> None:
        await self._fs._cp_file(f"{from_bucket}/{from_key}", f"{bucket}/{key}")

    async def delete(self, bucket: str, key: str) -> None:
        await self._fs._call("DELETE", "b/{}/o/{}", bucket, key)

    async def _request(self, method: str, path: str, *words: str, **options: Any) -> Any:
        try:
            return await self._request_once(self._fs, method, path, *words, **options)
        except Exception as error:
            if "upload_id=" not in path:
                raise
            if method == "DELETE":  # Failing to cancel an upload must not hide why it failed.
                return 499, {}, None, b""
            if isinstance(error, FileNotFoundError) or getattr(error, "code", 0) == HTTPStatus.GONE:
                raise ConnectionError("the service has dropped the upload") from None
            raise

    @staticmethod
    def _object(item: dict[str, Any]) -> Object:
        generation = int(item["generation"])
        if "kmsKeyName" in item or "customerEncryption" in item:
            checksum = str(generation)  # A listing leaves out the checksums that `head` gives.
        else:  # A composite object has no MD5, and 32 bits alone could miss a change.
            checksum = item.get("md5Hash") or f"{item.get('crc32c')}:{generation}"
        modified = datetime.datetime.fromisoformat(item["updated"]).timestamp()
        return Object(item["name"], int(item["size"]), checksum, modified, generation)
