"""Single requests to S3, through the connections and credentials of s3fs."""

from typing import Any

import aiohttp
import fsspec

from runsets.fs.bucket.services import PART_BYTES, Object, Page, range_header, write_mode

# S3 may answer a copy only when it is done. s3fs waits 15 seconds for any answer.
_COPY_SECONDS = 600


class S3:
    """Implements `Service`."""

    advice = ""

    def __init__(self, anonymous: bool) -> None:
        import s3fs
        from botocore import exceptions

        config = {"max_pool_connections": 64, "retries": {"total_max_attempts": 1}}
        config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options = {"skip_instance_cache": True} | ({"anon": True} if anonymous else {})
        self._fs = s3fs.S3FileSystem(config_kwargs=config, **options)
        patient = config | {"read_timeout": _COPY_SECONDS}
        self._copier = s3fs.S3FileSystem(config_kwargs=patient, **options)
        self._fs.retries = self._copier.retries = 1
        self.transient: tuple[type[BaseException], ...] = (
            aiohttp.ClientError,
            exceptions.ConnectionError,
            exceptions.HTTPClientError,
            exceptions.FlexibleChecksumError,
            *s3fs.core.S3_RETRYABLE_ERRORS,
        )

    async def page(
        self, bucket: str, prefix: str, flat: bool, most: int, token: str | None
    ) -> Page:
        options = {"Prefix": prefix, "MaxKeys": most}
        if not flat:
            options["Delimiter"] = "/"
        if token:
            options["ContinuationToken"] = token
        found = await self._call("list_objects_v2", bucket, **options)
        items = found.get("Contents", ())
        objects = [self._object(item["Key"], item["Size"], item) for item in items]
        prefixes = [item["Prefix"] for item in found.get("CommonPrefixes", ())]
        return Page(objects, prefixes, found.get("NextContinuationToken"))

    async def head(self, bucket: str, key: str) -> Object:
        found = await self._call("head_object", bucket, Key=key)
        return self._object(key, found["ContentLength"], found)

    async def get(
        self, bucket: str, key: str, span: tuple[int, int] | None, generation: int
    ) -> bytes:
        response = await self._call("get_object", bucket, Key=key, **range_header(span))
        body = response["Body"]
        try:
            return bytes(await body.read())
        finally:
            body.close()

    async def put(self, bucket: str, key: str, data: bytes, create: bool) -> None:
        await self._fs._pipe_file(f"{bucket}/{key}", data, mode=write_mode(create))

    async def upload(self, bucket: str, key: str, local: str, create: bool) -> None:
        options = {"chunksize": PART_BYTES, "max_concurrency": 4, "mode": write_mode(create)}
        await self._fs._put_file(local, f"{bucket}/{key}", **options)

    async def copy(self, bucket: str, key: str, from_bucket: str, from_key: str) -> None:
        # One request copies up to 5 GB. A shard ends with the record that takes it past 256 MiB.
        source = {"Bucket": from_bucket, "Key": from_key}
        options = {"Bucket": bucket, "Key": key, "CopySource": source, **self._fs.req_kw}
        await self._copier._call_s3("copy_object", **options)

    async def delete(self, bucket: str, key: str) -> None:
        await self._call("delete_object", bucket, Key=key)

    async def _call(self, method: str, bucket: str, **options: object) -> Any:
        return await self._fs._call_s3(method, Bucket=bucket, **self._fs.req_kw, **options)

    @staticmethod
    def _object(key: str, size: int, item: dict[str, Any]) -> Object:
        return Object(key, size, item["ETag"].strip('"'), item["LastModified"].timestamp())
