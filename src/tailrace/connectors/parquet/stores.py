"""Where Parquet files go. A reader sees each file whole or not at all."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from tailrace.model.errors import DataError, UsageError
from tailrace.state.disk import sync_folder

_TIMEOUT_SECONDS = 30


class Store(Protocol):
    name: str

    def check(self) -> None:
        """Raise if no file could be written."""

    def put(self, folder: str, name: str, data: bytes) -> None:
        """Write a file durably. Writing it again replaces it."""


class Folder(Store):
    def __init__(self, path: str) -> None:
        self.name = os.path.join(os.path.realpath(os.path.expanduser(path)), "")

    def check(self) -> None:
        with self._explained():
            os.makedirs(self.name, exist_ok=True)
            sync_folder(os.path.join(self.name, os.pardir))

    def put(self, folder: str, name: str, data: bytes) -> None:
        """Readers pass over a name that starts with a dot, and a second try takes it over."""
        folder = os.path.join(self.name, folder)
        unfinished = os.path.join(folder, f".{name.removesuffix('.parquet')}.unfinished")
        with self._explained():
            os.makedirs(folder, exist_ok=True)
            with open(unfinished, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(unfinished, os.path.join(folder, name))
            sync_folder(folder)
            sync_folder(self.name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            cause = f"Cannot write {self.name}: {error.strerror or error}."
            raise DataError(cause, may_pass=is_full) from None


class Bucket(Store):
    """The login, the region and the endpoint are found as by any AWS client."""

    def __init__(self, address: str) -> None:
        if not (parts := re.fullmatch(r"(?i:s3)://([\w.-]+)(?:/([^?@]*))?", address)):
            raise UsageError(
                "The S3 address is not of the form s3://BUCKET/PREFIX/[?every=TIME].",
                fix="Give the login in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
            )
        prefix = (parts[2] or "").strip("/")
        self._bucket, self._prefix = parts[1], f"{prefix}/" if prefix else ""
        self.name = f"s3://{self._bucket}/{self._prefix}"
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            fix = "Run: pip install 'boto3>=1.36' 'pyarrow>=17'"
            raise UsageError("S3 needs boto3, which is not installed.", fix=fix) from None
        self._session = boto3.Session
        self._config = Config(
            connect_timeout=_TIMEOUT_SECONDS,
            read_timeout=_TIMEOUT_SECONDS,
            retries={"total_max_attempts": 1},  # The driver tries again, and says so.
        )
        self._client: Any = None

    def check(self) -> None:
        """A login that may only put objects is refused this question, which is no fault."""
        with self._explained(harmless=403):
            self._connected().head_bucket(Bucket=self._bucket)

    def put(self, folder: str, name: str, data: bytes) -> None:
        with self._explained():
            key = f"{self._prefix}{folder}/{name}"
            self._connected().put_object(Bucket=self._bucket, Key=key, Body=data)

    def _connected(self) -> Any:
        self._client = self._client or self._session().client("s3", config=self._config)
        return self._client

    @contextmanager
    def _explained(self, harmless: int | None = None) -> Iterator[None]:
        from botocore import exceptions

        try:
            yield
        except exceptions.ClientError as error:
            if (status := error.response["ResponseMetadata"]["HTTPStatusCode"]) != harmless:
                said = error.response["Error"].get("Message") or status
                cause = "there is no such bucket" if status == 404 else str(said).rstrip(".")
                may_pass = status >= 500 or status in (408, 429)
                raise DataError(f"Cannot write {self.name}: {cause}.", may_pass=may_pass) from None
        except (exceptions.BotoCoreError, ValueError) as error:
            self._client = None  # The next one looks for the login again.
            is_outage = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
            cause = "it does not answer" if is_outage else str(error).rstrip(".")
            raise DataError(f"Cannot write {self.name}: {cause}.", may_pass=is_outage) from None
