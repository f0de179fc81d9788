"""MQTT with acknowledged delivery in both directions."""

from tailrace.connectors.mqtt.address import IOT_CORE_PER_SECOND, MqttAddress
from tailrace.connectors.mqtt.consumer import Consumer
from tailrace.connectors.mqtt.link import Backoff, MqttError
from tailrace.connectors.mqtt.marks import OffsetKey, Offsets
from tailrace.connectors.mqtt.owner import SessionOwner
from tailrace.connectors.mqtt.publisher import Publisher, Receipt
from tailrace.connectors.mqtt.subscriber import Subscriber
from tailrace.connectors.mqtt.trickle import Trickle
from tailrace.connectors.mqtt.wire import Message

__all__ = [
    "IOT_CORE_PER_SECOND",
    "Backoff",
    "Consumer",
    "Message",
    "MqttAddress",
    "MqttError",
    "OffsetKey",
    "Offsets",
    "Publisher",
    "Receipt",
    "SessionOwner",
    "Subscriber",
    "Trickle",
]
