"""The objects on S3. Several are read or written at once, since each takes tens of ms."""

import os
from base64 import b64encode
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice

from boto3 import Session

from tailrace import StorageError
from tailrace.factory.aws.clients import CONNECTIONS, connect, explained
from tailrace.factory.stores.interfaces import Upload, content_type

_KEYS_PER_DELETION = 1000  # The most that S3 takes.


def bucket_name() -> str:
    return os.environ.get("S3_BUCKET_NAME") or "aegis-bucket-data"


class S3Objects:
    def __init__(self, bucket: str, session: Session | None = None) -> None:
        self.bucket, self._subject = bucket, f"The bucket {bucket}"
        # By default boto3 presigns for the global host, which redirects while a bucket is new,
        # and in some regions with a signature that covers neither length nor checksum.
        is_elsewhere = "AWS_ENDPOINT_URL" in os.environ or "AWS_ENDPOINT_URL_S3" in os.environ
        style = {"addressing_style": "auto" if is_elsewhere else "virtual"}
        self.client = connect("s3", session, signature_version="s3v4", s3=style)
        self._pool = ThreadPoolExecutor(CONNECTIONS, "s3")

    def get(self, key: str) -> bytes | None:
        with explained(self._subject):
            try:
                return bytes(self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read())
            except self.client.exceptions.NoSuchKey:
                return None

    def keys(self, prefix: str) -> Iterator[str]:
        listing = self.client.get_paginator("list_objects_v2")
        with explained(self._subject):
            for page in listing.paginate(Bucket=self.bucket, Prefix=prefix):
                yield from (it["Key"] for it in page.get("Contents", ()))

    def scan(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        return self.with_bodies(self.keys(prefix))

    def with_bodies(self, keys: Iterator[str]) -> Iterator[tuple[str, bytes]]:
        while some := list(islice(keys, 4 * CONNECTIONS)):
            for key, body in zip(some, self._pool.map(self.get, some), strict=True):
                if body is not None:  # Or it was deleted after the listing.
                    yield key, body

    def put(self, objects: Mapping[str, bytes]) -> None:
        writes = [self._pool.submit(self._put, key, body) for key, body in objects.items()]
        wait(writes)  # Even after a failure: Lambda would freeze one that was still on its way.
        for write in writes:
            write.result()

    def erase(self, folder: str) -> None:
        keys = self.keys(folder)
        while some := [{"Key": key} for key in islice(keys, _KEYS_PER_DELETION)]:
            with explained(self._subject):
                answer = self.client.delete_objects(
                    Bucket=self.bucket, Delete={"Objects": some, "Quiet": True}
                )
            for error in answer.get("Errors", ()):  # The request succeeds even if a key fails.
                cause = f"{self._subject} did not delete {error['Key']}: {error['Code']}."
                raise StorageError(cause)

    def presign(self, upload: Upload) -> tuple[str, dict[str, str]]:
        checksum = b64encode(bytes.fromhex(upload.sha256)).decode()
        signed = {
            "Bucket": self.bucket,
            "Key": upload.key,
            "ContentType": upload.content_type,
            "ContentLength": upload.size_bytes,
            "ChecksumSHA256": checksum,
        }
        with explained(self._subject):
            url = self.client.generate_presigned_url(
                "put_object", signed, upload.expires_in_seconds
            )
        return url, {"Content-Type": upload.content_type, "x-amz-checksum-sha256": checksum}

    def close(self) -> None:
        self._pool.shutdown()
        self.client.close()

    def _put(self, key: str, body: bytes) -> None:
        with explained(self._subject):
            self.client.put_object(
                Bucket=self.bucket, Key=key, Body=body, ContentType=content_type(key)
            )
