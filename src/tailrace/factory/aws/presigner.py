"""The snapshot presigner's function, behind an HTTP API with payload version 2.0."""

from base64 import b64decode
from functools import cache
from typing import Any

from msgspec import json

from tailrace.factory.aws.fleet import function_settings
from tailrace.factory.aws.objects import S3Objects, bucket_name
from tailrace.factory.presigner import HEADERS, presign

_objects = cache(S3Objects)


def handler(event: dict[str, Any], context: object = None) -> dict[str, Any]:
    method = event.get("requestContext", {}).get("http", {}).get("method", "POST")
    headers, objects = event.get("headers") or {}, _objects(bucket_name())
    status, answer = presign(method, headers, _body(event), objects, function_settings())
    body = "" if answer is None else json.encode(answer).decode()
    return {"statusCode": status, "headers": HEADERS, "body": body}


def _body(event: dict[str, Any]) -> bytes:
    text: str = event.get("body") or ""
    try:
        return b64decode(text) if event.get("isBase64Encoded") else text.encode()
    except ValueError:  # It is refused as any body that is no JSON, once the token is checked.
        return b""
