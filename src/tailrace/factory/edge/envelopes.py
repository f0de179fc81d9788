"""Putting a payload in its envelope, and checking an envelope before it is published."""

import json
import re
from typing import Any, Self

from msgspec import Struct

from tailrace import UsageError
from tailrace.factory.contract.times import format_time, parse_time
from tailrace.factory.edge.settings import Settings

SCHEMA_VERSION = "0.1.0"
SOURCE_TYPES = ("factory_state", "infra_state", "image_snapshot")
MAX_MESSAGE_BYTES = 128 * 1024

Json = dict[str, Any]

_KEYS = (
    *("schema_version", "message_id", "factory_id", "node_id", "environment_type"),
    *("input_module_type", "source_type", "source_timestamp", "published_at"),
    *("data_plane_instance_id", "payload"),
)
_UNSAFE_IN_PATH = re.compile(r"^\.|\.\.|[/\\\x00-\x1f\x7f-\x9f]")


class Origin(Struct, frozen=True):
    """Who a producer's messages are from."""

    factory_id: str
    environment_type: str
    input_module_type: str
    instance_id: str

    def __post_init__(self) -> None:
        require_id("factory_id", self.factory_id)

    @classmethod
    def from_settings(cls, settings: Settings, program: str, input_module_type: str) -> Self:
        return cls(
            settings.text("FACTORY_ID", "factory-a"),
            settings.text("ENVIRONMENT_TYPE", "physical-rpi"),
            settings.text("INPUT_MODULE_TYPE", input_module_type),
            settings.instance_id(program),
        )

    def message_id(self, source_type: str, node_id: str, timestamp: str) -> str:
        return f"{self.factory_id}:{source_type}:{node_id}:{timestamp}"

    def envelope(self, source_type: str, node_id: str, time_ms: int, payload: Json) -> Json:
        timestamp = format_time(time_ms)
        return {
            "schema_version": SCHEMA_VERSION,
            "message_id": self.message_id(source_type, node_id, timestamp),
            "factory_id": self.factory_id,
            "node_id": node_id,
            "environment_type": self.environment_type,
            "input_module_type": self.input_module_type,
            "source_type": source_type,
            "source_timestamp": timestamp,
            "published_at": timestamp,
            "data_plane_instance_id": self.instance_id,
            "payload": payload,
        }


def read_envelope(body: bytes) -> Json:
    """Return a valid message, or raise ValueError with the reason."""
    check_size(body)
    try:
        message = json.loads(body)  # Unlike msgspec, it reads the NaN that Python producers write.
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from error
    if not isinstance(message, dict):
        raise ValueError("it is not a JSON object")
    if missing := [key for key in _KEYS if key not in message]:
        raise ValueError(f"it has no {', '.join(missing)}")
    if message["source_type"] not in SOURCE_TYPES:
        raise ValueError(f"its source_type is not one of {', '.join(SOURCE_TYPES)}")
    if not isinstance(message["payload"], dict):
        raise ValueError("its payload is not an object")
    for key in ("factory_id", "node_id", "message_id"):
        if not is_safe_id(key, message[key]):
            raise ValueError(f"its {key} is not safe as one segment of a path")
    try:
        parse_time(message["source_timestamp"])
    except (ValueError, TypeError) as error:
        raise ValueError("its source_timestamp is not an ISO 8601 time") from error
    return message


def check_size(body: bytes) -> None:
    if len(body) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is larger than {MAX_MESSAGE_BYTES // 1024} KB")


def is_safe_id(key: str, value: object) -> bool:
    if not isinstance(value, str) or not value or _UNSAFE_IN_PATH.search(value):
        return False
    return key != "factory_id" or not ("#" in value or "+" in value)


def require_id(key: str, value: str) -> str:
    if not is_safe_id(key, value):
        raise UsageError(
            f"{value!r} cannot be a {key}.",
            fix="It becomes part of topics and file names: use letters, digits, - and _.",
        )
    return value
