"""`POST /image-snapshot/presign`: who may upload which image, and under which key."""

import hmac
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, MsgspecError, Struct, json

from tailrace.factory.contract.envelope import is_safe_id, read_time
from tailrace.factory.settings import Settings
from tailrace.factory.stores.interfaces import Objects, Upload
from tailrace.factory.stores.layout import image_key

HEADERS = {
    "Content-Type": "application/json",
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "authorization,content-type",
    "Access-Control-Allow-Methods": "OPTIONS,POST",
}

Word = Annotated[str, Meta(min_length=1)]


class _Request(Struct):
    factory_id: str
    node_id: Word
    filename: str
    content_type: Literal["image/jpeg", "image/png"]
    size_bytes: int
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}\Z")]
    source_timestamp: str
    event_type: Word


def presign(
    method: str, headers: Mapping[str, str], body: bytes, objects: Objects, settings: Settings
) -> tuple[int, dict[str, Any] | None]:
    """Return the status and the JSON body of the answer, which goes with `HEADERS`."""
    if method.upper() == "OPTIONS":
        return 204, None
    if not _is_authorised(headers, settings.presign_shared_token):
        return 401, {"error": "unauthorized"}
    try:
        upload = _upload(json.decode(body, type=_Request), settings)
    except (MsgspecError, ValueError, RecursionError) as error:
        return 400, {"error": str(error)}
    url, required_headers = objects.presign(upload)
    return 200, {
        "method": "PUT",
        "upload_url": url,
        "expires_in": upload.expires_in_seconds,
        "s3_bucket": objects.bucket,
        "s3_key": upload.key,
        "required_headers": required_headers,
    }


def _is_authorised(headers: Mapping[str, str], token: str | None) -> bool:
    sent = next((it for name, it in headers.items() if name.lower() == "authorization"), "")
    return not token or hmac.compare_digest(
        sent.encode(errors="replace"), f"Bearer {token}".encode()
    )


def _upload(request: _Request, settings: Settings) -> Upload:
    is_listed = {request.factory_id, "*"} & set(settings.allowed_factory_ids)
    if not (is_listed and is_safe_id("factory_id", request.factory_id)):
        raise ValueError("factory_id is not allowed")
    if not is_safe_id("filename", request.filename):
        raise ValueError("filename must be a bare name")
    if not 1 <= request.size_bytes <= settings.max_file_bytes:
        raise ValueError(f"size_bytes must be from 1 to {settings.max_file_bytes}")
    source_ms = read_time("source_timestamp", request.source_timestamp)
    if datetime.fromisoformat(request.source_timestamp).tzinfo is None:
        raise ValueError("source_timestamp must have a zone")
    return Upload(
        image_key(request.factory_id, source_ms, request.filename),
        request.content_type,
        request.size_bytes,
        request.sha256.lower(),
        settings.presign_expires_in_seconds,
    )
