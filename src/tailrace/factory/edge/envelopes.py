"""Putting a payload in its envelope."""

from typing import Any, Self

from msgspec import Struct

from tailrace import UsageError
from tailrace.factory.contract.envelope import SCHEMA_VERSION, is_safe_id
from tailrace.factory.contract.times import format_time
from tailrace.factory.edge.settings import Settings

Json = dict[str, Any]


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


def require_id(key: str, value: str) -> str:
    if not is_safe_id(key, value):
        raise UsageError(
            f"{value!r} cannot be a {key}.",
            fix="It becomes part of topics and file names: use letters, digits, - and _.",
        )
    return value
