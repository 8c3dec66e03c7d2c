"""Single requests to GCS, S3 and Azure. fsspec's clients hold the connections and credentials.

Their own listings and reads are bypassed: those cache, hold a whole listing in memory, or ask
for an object's size first. All their private names that runsets uses are in this module.
"""

import asyncio
import datetime
import inspect
import os
from typing import Any, NamedTuple, Protocol

import aiohttp
import fsspec

from runsets.errors import StorageError

PAGE = 1000

_PART_BYTES = 2**24


class Object(NamedTuple):
    """A stored object. `modified` is in seconds since 1970, by the service's clock."""

    key: str
    size: int
    checksum: str
    modified: float


class Page(NamedTuple):
    """Part of a listing. `token` asks for the next part, and is None after the last."""

    objects: list[Object]
    prefixes: list[str]
    token: str | None


class Service(Protocol):
    """One attempt at each request. With `create`, a write fails if the object exists.

    Attributes:
      transient: The errors without an HTTP status that another attempt may not meet.
    """

    transient: tuple[type[BaseException], ...]

    async def page(self, bucket: str, prefix: str, flat: bool, most: int, token: Any) -> Page: ...

    async def head(self, bucket: str, key: str) -> Object: ...

    async def get(self, bucket: str, key: str, span: tuple[int, int] | None) -> bytes: ...

    async def put(self, bucket: str, key: str, data: bytes, create: bool) -> None: ...

    async def upload(self, bucket: str, key: str, local: str, create: bool) -> None: ...

    async def copy(self, bucket: str, key: str, from_bucket: str, from_key: str) -> None: ...

    async def delete(self, bucket: str, key: str) -> None: ...


class Gcs:
    def __init__(self) -> None:
        import requests
        from gcsfs import core, retry
        from google.auth.exceptions import TransportError

        options = {**fsspec.config.conf.get("gcs", {}), **fsspec.config.conf.get("gs", {})}
        if os.environ.get("STORAGE_EMULATOR_HOST", "default") not in ("", "default"):
            options.setdefault("token", "anon")
        self._fs = core.GCSFileSystem(**options | {"skip_instance_cache": True})
        # Without gcsfs's own retries, which would multiply ours and log each failure.
        self._once = inspect.unwrap(core.GCSFileSystem._request)
        self._fs._request = self._request
        self.transient: tuple[type[BaseException], ...] = (
            *(aiohttp.ClientError, requests.RequestException),
            *(retry.ChecksumError, TransportError),
        )

    async def page(self, bucket: str, prefix: str, flat: bool, most: int, token: Any) -> Page:
        found = await self._fs._call(
            *("GET", "b/{}/o", bucket),
            prefix=prefix or None,
            delimiter=None if flat else "/",
            maxResults=most,
            pageToken=token,
            fields="items(name,size,crc32c,md5Hash,generation,updated),prefixes,nextPageToken",
            json_out=True,
        )
        objects = [self._object(item) for item in found.get("items", ())]
        return Page(objects, found.get("prefixes", []), found.get("nextPageToken"))

    async def head(self, bucket: str, key: str) -> Object:
        return self._object(await self._fs._call("GET", "b/{}/o/{}", bucket, key, json_out=True))

    async def get(self, bucket: str, key: str, span: tuple[int, int] | None) -> bytes:
        url = self._fs.url(f"{bucket}/{key}")
        return bytes((await self._fs._call("GET", url, headers=_range(span)))[1])

    async def put(self, bucket: str, key: str, data: bytes, create: bool) -> None:
        options: dict[str, Any] = {"consistency": "md5", "mode": _mode(create)}
        # gcsfs ends a one-request upload with a bare LF, so a server may take a last CR for part
        # of that line end. One shard in 256 ends so; a resumable upload has no such framing.
        if data[-1:] == b"\r":
            options["chunksize"] = min(len(data), _PART_BYTES)
        await self._fs._pipe_file(f"{bucket}/{key}", data, **options)

    async def upload(self, bucket: str, key: str, local: str, create: bool) -> None:
        with open(local, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if 0 < size < _PART_BYTES and os.pread(file.fileno(), 1, size - 1) == b"\r":
                await self.put(bucket, key, file.read(), create)
                return
        options = {"consistency": "md5", "chunksize": _PART_BYTES, "mode": _mode(create)}
        await self._fs._put_file(local, f"{bucket}/{key}", **options)

    async def copy(self, bucket: str, key: str, from_bucket: str, from_key: str) -> None:
        await self._fs._cp_file(f"{from_bucket}/{from_key}", f"{bucket}/{key}")

    async def delete(self, bucket: str, key: str) -> None:
        await self._fs._call("DELETE", "b/{}/o/{}", bucket, key)

    async def _request(self, method: str, path: str, *words: str, **options: Any) -> Any:
        try:
            return await self._once(self._fs, method, path, *words, **options)
        except Exception:
            if method != "DELETE" or "upload_id=" not in path:
                raise
            return 499, {}, None, b""  # Failing to cancel an upload must not hide why it failed.

    @staticmethod
    def _object(item: dict[str, Any]) -> Object:
        # A composite object has no MD5, and 32 bits alone could miss a change.
        checksum = item.get("md5Hash") or f"{item.get('crc32c')}:{item['generation']}"
        modified = datetime.datetime.fromisoformat(item["updated"]).timestamp()
        return Object(item["name"], int(item["size"]), checksum, modified)


class S3:
    def __init__(self) -> None:
        import s3fs
        from botocore import exceptions

        config = {"max_pool_connections": 64, "retries": {"total_max_attempts": 1}}
        config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        self._fs = s3fs.S3FileSystem(config_kwargs=config, skip_instance_cache=True)
        self._fs.retries = 1
        self.transient: tuple[type[BaseException], ...] = (
            *(aiohttp.ClientError, exceptions.ConnectionError, exceptions.HTTPClientError),
            *(exceptions.FlexibleChecksumError, *s3fs.core.S3_RETRYABLE_ERRORS),
        )

    async def page(self, bucket: str, prefix: str, flat: bool, most: int, token: Any) -> Page:
        options = {"Delimiter": None if flat else "/", "ContinuationToken": token}
        given = {name: value for name, value in options.items() if value}
        found = await self._call("list_objects_v2", bucket, Prefix=prefix, MaxKeys=most, **given)
        objects = [self._object(o["Key"], o["Size"], o) for o in found.get("Contents", ())]
        prefixes = [item["Prefix"] for item in found.get("CommonPrefixes", ())]
        return Page(objects, prefixes, found.get("NextContinuationToken"))

    async def head(self, bucket: str, key: str) -> Object:
        found = await self._call("head_object", bucket, Key=key)
        return self._object(key, found["ContentLength"], found)

    async def get(self, bucket: str, key: str, span: tuple[int, int] | None) -> bytes:
        body = (await self._call("get_object", bucket, Key=key, **_range(span)))["Body"]
        try:
            return bytes(await body.read())
        finally:
            body.close()

    async def put(self, bucket: str, key: str, data: bytes, create: bool) -> None:
        await self._fs._pipe_file(f"{bucket}/{key}", data, mode=_mode(create))

    async def upload(self, bucket: str, key: str, local: str, create: bool) -> None:
        options = {"chunksize": _PART_BYTES, "max_concurrency": 4, "mode": _mode(create)}
        await self._fs._put_file(local, f"{bucket}/{key}", **options)

    async def copy(self, bucket: str, key: str, from_bucket: str, from_key: str) -> None:
        # One request copies up to 5 GB. A shard ends with the record that takes it past 256 MiB.
        source = {"Bucket": from_bucket, "Key": from_key}
        await self._call("copy_object", bucket, Key=key, CopySource=source)

    async def delete(self, bucket: str, key: str) -> None:
        await self._call("delete_object", bucket, Key=key)

    async def _call(self, method: str, bucket: str, **options: Any) -> Any:
        return await self._fs._call_s3(method, Bucket=bucket, **self._fs.req_kw, **options)

    @staticmethod
    def _object(key: str, size: int, item: dict[str, Any]) -> Object:
        return Object(key, size, item["ETag"].strip('"'), item["LastModified"].timestamp())


class Azure:
    def __init__(self) -> None:
        import adlfs
        from azure.core import exceptions

        options = {**fsspec.config.conf.get("az", {}), "skip_instance_cache": True}
        self._fs = adlfs.AzureBlobFileSystem(**options)
        self.transient: tuple[type[BaseException], ...] = (
            *(aiohttp.ClientError, exceptions.IncompleteReadError),
            *(exceptions.ServiceRequestError, exceptions.ServiceResponseError),
        )

    async def page(self, bucket: str, prefix: str, flat: bool, most: int, token: Any) -> Page:
        container = self._fs.service_client.get_container_client(bucket)
        listing = container.list_blobs if flat else container.walk_blobs
        options = {"include": ["metadata"], "results_per_page": most, "retry_total": 0}
        pages = listing(name_starts_with=prefix or None, **options).by_page(token)
        items = [item async for item in await anext(pages)]
        objects = [self._object(item) for item in items if hasattr(item, "etag")]
        prefixes = [item.name for item in items if not hasattr(item, "etag")]
        return Page(objects, prefixes, pages.continuation_token or None)

    async def head(self, bucket: str, key: str) -> Object:
        return self._object(await self._blob(bucket, key).get_blob_properties(retry_total=0))

    async def get(self, bucket: str, key: str, span: tuple[int, int] | None) -> bytes:
        stream = await self._blob(bucket, key).download_blob(*span or (), retry_total=0)
        return bytes(await stream.readall())

    async def put(self, bucket: str, key: str, data: Any, create: bool) -> None:
        options = {"overwrite": not create, "validate_content": True, "max_concurrency": 4}
        await self._blob(bucket, key).upload_blob(data, retry_total=0, **options)

    async def upload(self, bucket: str, key: str, local: str, create: bool) -> None:
        with open(local, "rb") as file:
            await self.put(bucket, key, file, create)

    async def copy(self, bucket: str, key: str, from_bucket: str, from_key: str) -> None:
        blob, source = self._blob(bucket, key), self._blob(from_bucket, from_key).url
        status = (await blob.start_copy_from_url(source, retry_total=0))["copy_status"]
        while status == "pending":  # Azure answers before a large copy is done.
            await asyncio.sleep(0.25)
            status = (await blob.get_blob_properties()).copy.status
        if status != "success":
            raise StorageError(f"the copy ended with the status {status}")

    async def delete(self, bucket: str, key: str) -> None:
        await self._blob(bucket, key.rstrip("/")).delete_blob(retry_total=0)

    def _blob(self, bucket: str, key: str) -> Any:
        return self._fs.service_client.get_blob_client(bucket, key)

    @staticmethod
    def _object(item: Any) -> Object:
        # A blob that was uploaded in blocks has no MD5, and one that is appended to keeps its old.
        md5 = item.blob_type == "BlockBlob" and item.content_settings.content_md5
        checksum = md5.hex() if md5 else item.etag.strip('"')
        folder = (item.metadata or {}).get("hdi_isfolder") == "true"
        return Object(item.name + "/" * folder, item.size, checksum, item.last_modified.timestamp())


def _range(span: tuple[int, int] | None) -> dict[str, str]:
    return {"Range": f"bytes={span[0]}-{sum(span) - 1}"} if span else {}


def _mode(create: bool) -> str:
    return "create" if create else "overwrite"
