"""Where the publisher sends, and how fast: a URL, or the settings for AWS IoT Core."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from tailrace import UsageError
from tailrace.factory.edge.settings import Settings
from tailrace.mqtt import IOT_CORE_PER_SECOND, MqttAddress

_IOT_FIX = "Give --mqtt URL, or set AEGIS_IOT_ENDPOINT, _CA_FILE, _CERT_FILE and _KEY_FILE."


class Destination(Struct, frozen=True):
    address: MqttAddress  # Its topic is the prefix of every message's.
    instance_id: str
    client_id: str
    max_per_second: float  # 0 for no limit.
    timeout_seconds: float
    backoff_seconds: float
    max_backoff_seconds: float
    needs_subscriber: bool  # Whether a message that no subscriber matched is sent again.

    @classmethod
    def from_settings(cls, settings: Settings, url: str | None = None) -> Self:
        url = url or settings.text("MQTT_URL")
        address = MqttAddress.parse(url, settings.environment) if url else _iot_core(settings)
        if "+" in address.topic or "#" in address.topic:
            raise UsageError(
                f"Cannot publish under the wildcard of {address}.",
                fix="Leave the topic out, or give a prefix to use instead of aegis.",
            )
        pace = address.publish_rate if url else IOT_CORE_PER_SECOND
        instance_id = settings.instance_id("edge-iot-publisher")
        # Never 3.1.1 unasked: it acknowledges a message that it drops, whose file would be deleted.
        protocol = address.protocol or "5"
        return cls(
            replace(address, topic=address.topic.rstrip("/") or "aegis", protocol=protocol),
            instance_id,
            settings.text("IOT_CLIENT_ID", instance_id),
            settings.number("PUBLISHER_MAX_PER_SECOND", pace, least=0),
            settings.number("IOT_TIMEOUT_SECONDS", 10),
            settings.number("PUBLISHER_BACKOFF_SECONDS", 5),
            settings.number("PUBLISHER_MAX_BACKOFF_SECONDS", 60),
            # AWS IoT Core needs no exception: "no matching subscribers" is not among its answers.
            settings.flag("PUBLISHER_NEEDS_SUBSCRIBER", default=True),
        )


def _iot_core(settings: Settings) -> MqttAddress:
    protocol = settings.text("IOT_PROTOCOL", "5")
    if protocol not in ("5", "3.1.1"):
        raise UsageError(f"AEGIS_IOT_PROTOCOL is {protocol!r}.", fix="Give 5 or 3.1.1.")
    return MqttAddress(
        settings.required("IOT_ENDPOINT", _IOT_FIX),
        int(settings.number("IOT_PORT", 8883, least=1, most=65_535)),
        tls=True,
        ca_file=settings.required("IOT_CA_FILE", _IOT_FIX),
        cert_file=settings.required("IOT_CERT_FILE", _IOT_FIX),
        key_file=settings.required("IOT_KEY_FILE", _IOT_FIX),
        protocol=protocol,
    )
