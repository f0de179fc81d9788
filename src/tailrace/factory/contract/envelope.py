"""The envelope, and what makes a message invalid."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from tailrace.factory.contract.payloads import FactoryPayload, ImagePayload, InfraPayload
from tailrace.factory.contract.times import parse_time

SCHEMA_VERSION = "0.1.0"
SOURCE_TYPES = ("factory_state", "infra_state", "image_snapshot")
MAX_MESSAGE_BYTES = 128 * 1024
MAX_ID_BYTES = 250  # With ".json", the longest name that file systems take.

_SEGMENT = r"^(?!\.)(?!.*\.\.)[^/\\\x00-\x1f\x7f-\x9f%s]+$"
_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_YEAR_9999_MS = 253_370_764_800_000

Id = Annotated[str, Meta(extra_json_schema={"pattern": _SEGMENT % "", "maxLength": MAX_ID_BYTES})]
FactoryId = Annotated[
    str, Meta(extra_json_schema={"pattern": _SEGMENT % "#+", "maxLength": MAX_ID_BYTES})
]
Time = Annotated[str, Meta(description="ISO 8601, from 1970 on. With no offset it is UTC.")]


class InvalidMessage(ValueError):
    """Its text is the reason."""


class Envelope(Struct, tag_field="source_type", kw_only=True, gc=False):
    schema_version: str
    message_id: Id
    factory_id: FactoryId
    node_id: Id
    source_timestamp: Time
    published_at: Time | None
    environment_type: str | None = None
    input_module_type: str | None = None
    data_plane_instance_id: str | None = None


class FactoryMessage(Envelope, tag="factory_state"):
    payload: FactoryPayload


class InfraMessage(Envelope, tag="infra_state"):
    payload: InfraPayload


class ImageMessage(Envelope, tag="image_snapshot"):
    payload: ImagePayload


AnyMessage = FactoryMessage | InfraMessage | ImageMessage

ALL_KEYS = ("source_type", *FactoryMessage.__struct_fields__)
REQUIRED_KEYS = ("source_type", *(it.name for it in structs.fields(FactoryMessage) if it.required))


def read_envelope(body: bytes, required: Iterable[str] = REQUIRED_KEYS) -> dict[str, Any]:
    """Return a valid message with its payload as it is, or raise InvalidMessage."""
    check_size(body)
    try:  # Unlike msgspec, this reads the NaN that Python producers write.
        message = json.loads(body.decode(), parse_int=_integer)
    except (ValueError, RecursionError) as error:
        raise InvalidMessage(f"it is not JSON ({error})") from None
    if not isinstance(message, dict):
        raise InvalidMessage("it is not a JSON object")
    if missing := [key for key in required if key not in message]:
        raise InvalidMessage(f"it has no {', '.join(missing)}")
    if message["source_type"] not in SOURCE_TYPES:
        raise InvalidMessage(f"its source_type is not one of {', '.join(SOURCE_TYPES)}")
    if not isinstance(message["payload"], dict):
        raise InvalidMessage("its payload is not an object")
    for key in "factory_id", "node_id", "message_id":
        check_id(key, message[key])
    read_time("source_timestamp", message["source_timestamp"])
    return message


def check_size(body: bytes) -> None:
    if len(body) > MAX_MESSAGE_BYTES:
        raise InvalidMessage(f"it is larger than {MAX_MESSAGE_BYTES // 1024} KB")


def check_id(key: str, value: object) -> None:
    if not is_safe_id(key, value):
        wanted = f"one segment of a path, of up to {MAX_ID_BYTES} bytes"
        raise InvalidMessage(f"its {key} is not safe as {wanted}")


def is_safe_id(key: str, value: object) -> bool:
    if not isinstance(value, str) or not value or value[0] == "." or ".." in value:
        return False
    if _UNSAFE.search(value) or len(value.encode()) > MAX_ID_BYTES:
        return False
    return key != "factory_id" or not ("#" in value or "+" in value)


def read_time(key: str, value: Any) -> int:
    try:
        time_ms = parse_time(value)
    except (ValueError, TypeError):
        raise InvalidMessage(f"its {key} is not an ISO 8601 time") from None
    if not 0 <= time_ms < _YEAR_9999_MS:
        raise InvalidMessage(f"its {key} is not in the years 1970 to 9998")
    return time_ms


def _integer(digits: str) -> int | float:
    """Python refuses to read thousands of digits, which would cost the whole message."""
    return int(digits) if len(digits) < 100 else float(digits)
