"""Uploading images. The order is: the bytes, then the message about them, then the record of both.

So a message never points at nothing, and a crash at worst repeats a step.
"""

import logging
import socket
from hashlib import sha256
from pathlib import Path
from threading import Event

import msgspec
from msgspec import Struct

from tailrace import DataError
from tailrace.factory.contract.times import format_time, system_clock
from tailrace.factory.edge.envelopes import Json, Origin, require_id
from tailrace.factory.edge.images import Image, Upload, UploadState, find_images
from tailrace.factory.edge.outbox import Outbox, OutboxFullError
from tailrace.factory.edge.settings import Settings
from tailrace.factory.web import HttpError, decode, request
from tailrace.http_client import is_web_url

log = logging.getLogger(__name__)

_FAILS_FOR_EVERY_FILE = (None, 401, 429)  # The presigner is away, or will not serve us now.


class _PresignerAwayError(DataError):
    pass


class _Grant(Struct):
    upload_url: str
    s3_bucket: str
    s3_key: str
    required_headers: dict[str, str] = {}


class Uploader:
    def __init__(
        self, outbox: Outbox, settings: Settings, stop: Event, folder: str | None = None
    ) -> None:
        self.uploaded = self.failed = 0
        self._outbox, self._stop = outbox, stop
        folder = folder or settings.text("SNAPSHOT_DIR", "/var/lib/safe-edge/snapshots")
        self._folder = Path(folder).absolute()
        settings.required("PRESIGN_ENDPOINT", "Give the URL of the presigner.")
        self._endpoint = settings.url("PRESIGN_ENDPOINT")
        self._token = settings.text("PRESIGN_TOKEN")
        self._origin = Origin.from_settings(settings, "snapshot-uploader", "camera")
        self._node_id = require_id("node_id", settings.text("NODE_ID", socket.gethostname()))
        self._interval_seconds = settings.number("SCAN_INTERVAL_SECONDS", 10)
        self._max_bytes = int(settings.number("MAX_FILE_BYTES", 5_242_880, least=1))
        self._presign_seconds = settings.number("HTTP_TIMEOUT_SECONDS", 10)
        self._put_seconds = settings.number("PUT_TIMEOUT_SECONDS", 30)
        beside_messages = str(outbox.root / ".snapshot-uploader-state.json")
        self._state = UploadState(Path(settings.text("UPLOAD_STATE_PATH", beside_messages)))
        self._skipped: set[Image] = set()

    def run(self) -> None:
        """Scan until stopped."""
        while not self._stop.is_set():
            self.scan()
            self._stop.wait(self._interval_seconds)

    def scan(self) -> None:
        """Try each new or changed image once."""
        try:
            images = find_images(self._folder)
            self._state.forget_deleted(images, system_clock())
            self._skipped.intersection_update(images)
            try:
                for image in images:
                    if not self._stop.is_set() and self._is_due(image):
                        self._try(image)
            finally:
                self._state.save()
        except (OSError, OutboxFullError, _PresignerAwayError) as error:
            self.failed += 1
            log.error("The scan of %s ended early: %s", self._folder, error)

    def _is_due(self, image: Image) -> bool:
        if self._state.has(image) or image in self._skipped:
            return False
        if not 0 < image.size_bytes <= self._max_bytes:
            self._skipped.add(image)
            sizes = f"{image.size_bytes:,} bytes, not 1 to {self._max_bytes:,}"
            log.warning("Skipped %s: it has %s (AEGIS_MAX_FILE_BYTES).", image.path, sizes)
        return image not in self._skipped

    def _try(self, image: Image) -> None:
        try:
            self._upload(image)
        except (OutboxFullError, _PresignerAwayError):
            raise
        except (DataError, OSError, UnicodeError) as error:
            self.failed += 1
            log.error("%s waits for the next scan: %s", image.path, error)

    def _upload(self, image: Image) -> None:
        with image.path.open("rb") as file:
            data = file.read(image.size_bytes + 1)
        if len(data) != image.size_bytes:
            raise DataError("it is still being written.")
        facts: Json = {
            "event_type": image.event_type,
            "content_type": image.content_type,
            "size_bytes": len(data),
            "sha256": sha256(data).hexdigest(),
        }
        time_ms, payload = self._claim_time(image, facts)
        if payload is None:
            payload = facts | self._send(image, data, time_ms, facts)
            message = self._origin.envelope("image_snapshot", self._node_id, time_ms, payload)
            if not self._outbox.write(message):
                raise DataError(f"another file in the outbox has the id {message['message_id']}.")
            self.uploaded += 1
        digest, key, at = payload["sha256"], str(payload.get("s3_key")), format_time(system_clock())
        self._state.record(image, Upload(len(data), image.mtime_ns, digest, key, at, time_ms))

    def _claim_time(self, image: Image, facts: Json) -> tuple[int, Json | None]:
        """Return a time whose id is this image's, and its payload if that is in the outbox."""
        time_ms = self._state.free_time_ms(image)
        while waiting := self._outbox.get(
            self._origin.message_id("image_snapshot", self._node_id, format_time(time_ms))
        ):
            if all(waiting["payload"].get(key) == facts[key] for key in ("sha256", "size_bytes")):
                return time_ms, waiting["payload"]
            time_ms += 1
        return time_ms, None

    def _send(self, image: Image, data: bytes, time_ms: int, facts: Json) -> Json:
        grant = self._presign(
            facts
            | {
                "factory_id": self._origin.factory_id,
                "node_id": self._node_id,
                "filename": image.path.name,
                "source_timestamp": format_time(time_ms),
            }
        )
        headers = {"Content-Type": image.content_type} | grant.required_headers
        request("PUT", grant.upload_url, self._put_seconds, data, headers)
        return {
            "s3_bucket": grant.s3_bucket,
            "s3_key": grant.s3_key,
            "local_path": str(image.path),
            "upload_status": "uploaded",
        }

    def _presign(self, wish: Json) -> _Grant:
        headers = {"Content-Type": "application/json"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        body = msgspec.json.encode(wish)
        try:
            answer = request("POST", self._endpoint, self._presign_seconds, body, headers)
        except HttpError as error:
            if error.status in _FAILS_FOR_EVERY_FILE:
                raise _PresignerAwayError(error.cause) from error
            raise
        grant = decode(answer, _Grant, "the presigner")
        if not is_web_url(grant.upload_url):
            raise DataError("the presigner's upload_url is not an HTTP URL.")
        return grant
