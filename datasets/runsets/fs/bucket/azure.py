"""Single requests to Azure Blob Storage, through the connections and credentials of adlfs."""

import asyncio
from typing import IO, Any

import aiohttp
import fsspec

from runsets.errors import StorageError
from runsets.fs.bucket.services import Object, Page


class Azure:
    """Implements `Service`."""

    advice = ""

    def __init__(self, anonymous: bool) -> None:
        import adlfs
        from azure.core import exceptions

        options = {**fsspec.config.conf.get("az", {}), "skip_instance_cache": True}
        if anonymous:
            options["anon"] = True
        self._fs = adlfs.AzureBlobFileSystem(**options)
        self.transient: tuple[type[BaseException], ...] = (
            aiohttp.ClientError,
            exceptions.IncompleteReadError,
            exceptions.ServiceRequestError,
            exceptions.ServiceResponseError,
        )

    async def page(
        self, bucket: str, prefix: str, flat: bool, most: int, token: str | None
    ) -> Page:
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

    async def get(
        self, bucket: str, key: str, span: tuple[int, int] | None, generation: int
    ) -> bytes:
        offset, length = span or (None, None)
        stream = await self._blob(bucket, key).download_blob(offset, length, retry_total=0)
        return bytes(await stream.readall())

    async def put(self, bucket: str, key: str, data: bytes | IO[bytes], create: bool) -> None:
        options = {"overwrite": not create, "validate_content": True, "max_concurrency": 4}
        await self._blob(bucket, key).upload_blob(data, retry_total=0, **options)

    async def upload(self, bucket: str, key: str, local: str, create: bool) -> None:
        with open(local, "rb") as file:
            await self.put(bucket, key, file, create)

    async def copy(self, bucket: str, key: str, from_bucket: str, from_key: str) -> None:
        blob = self._blob(bucket, key)
        source = self._blob(from_bucket, from_key)
        started = await blob.start_copy_from_url(source.url, retry_total=0)
        status = started["copy_status"]
        while status == "pending":  # Azure answers before a large copy is done.
            await asyncio.sleep(0.25)
            properties = await blob.get_blob_properties()
            status = properties.copy.status
        if status != "success":
            raise StorageError(f"the copy ended with the status {status}")

    async def delete(self, bucket: str, key: str) -> None:
        await self._blob(bucket, key.rstrip("/")).delete_blob(retry_total=0)

    def _blob(self, bucket: str, key: str) -> Any:
        return self._fs.service_client.get_blob_client(bucket, key)

    @staticmethod
    def _object(item: Any) -> Object:
        # A blob that was uploaded in blocks has no MD5, and one that is appended to keeps its old.
        if item.blob_type == "BlockBlob" and item.content_settings.content_md5:
            checksum = item.content_settings.content_md5.hex()
        else:
            checksum = item.etag.strip('"')
        is_folder = (item.metadata or {}).get("hdi_isfolder") == "true"
        key = f"{item.name}/" if is_folder else item.name
        return Object(key, item.size, checksum, item.last_modified.timestamp())
