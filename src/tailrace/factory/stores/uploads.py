"""Presigned uploads without S3. A URL carries a signed description of the one object it is for."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Mapping
from hashlib import sha256

from msgspec import json

from tailrace import DataError
from tailrace.factory.contract.times import Clock
from tailrace.factory.stores.interfaces import Upload


class UploadRefused(DataError):
    """A server answers this with 403."""


class UploadTarget:
    def __init__(
        self, put: Callable[[Mapping[str, bytes]], None], url: str, key: bytes, clock: Clock
    ) -> None:
        self.url = url
        self._put, self._key, self._clock = put, key, clock

    def sign(self, upload: Upload) -> str:
        """Return `{url}/{ticket}`."""
        expires_ms = self._clock() + upload.expires_in_seconds * 1000
        claim = urlsafe_b64encode(json.encode((upload, expires_ms))).decode().rstrip("=")
        return f"{self.url}/{claim}.{self._signature(claim)}"

    def check(self, ticket: str) -> Upload:
        """Return what a ticket allows, so that a server knows how much body to read."""
        claim, _, signature = ticket.partition(".")
        if not (ticket.isascii() and hmac.compare_digest(signature, self._signature(claim))):
            raise UploadRefused("The URL's signature is wrong.")
        upload, expires_ms = json.decode(urlsafe_b64decode(claim + "=="), type=tuple[Upload, int])
        if self._clock() > expires_ms:
            raise UploadRefused("The URL has expired.", fix="Ask the presigner for another.")
        return upload

    def accept(self, ticket: str, content_type: str, body: bytes) -> None:
        upload = self.check(ticket)
        sent = content_type, len(body), sha256(body).hexdigest()
        if sent != (upload.content_type, upload.size_bytes, upload.sha256):
            raise UploadRefused("The type, size or SHA-256 is not what the URL was made for.")
        self._put({upload.key: body})

    def _signature(self, claim: str) -> str:
        return hmac.new(self._key, claim.encode(), sha256).hexdigest()
