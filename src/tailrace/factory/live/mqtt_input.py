"""Messages from an MQTT broker, which keeps each until the pipeline has committed it."""

from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex

from msgspec import json, structs

from tailrace.factory.live.hub import GATHER_SECONDS, Live
from tailrace.factory.live.workers import Worker
from tailrace.factory.processor.processor import Delivery
from tailrace.factory.stores.interfaces import Item, Table
from tailrace.mqtt import Message, MqttAddress, Subscriber

_TOPICS = "aegis/+/+"
_WAIT_SECONDS = 0.2
_MOST_PER_COMMIT = 500


@contextmanager
def mqtt_input(live: Live, address: MqttAddress, local: Table) -> Iterator[None]:
    """`local` is the data folder's table, which names the session that the broker keeps for it."""
    address = structs.replace(address, topic=address.topic or _TOPICS)
    waiting: list[Message] = []

    def take() -> float:
        if not waiting:
            waiting.extend(subscriber.poll(_WAIT_SECONDS))
        if batch := waiting[:_MOST_PER_COMMIT]:
            live.ingest(list(map(_delivery, batch))).result()
            subscriber.acknowledge(batch)
            del waiting[: len(batch)]
        return GATHER_SECONDS if len(batch) < _MOST_PER_COMMIT else 0

    with Subscriber(address, _client_id(local)) as subscriber, Worker(f"Reading {address}", take):
        yield


def _delivery(message: Message) -> Delivery:
    return Delivery.on_topic(message.topic, message.payload)


def _client_id(local: Table) -> str:
    new = Item("INPUTS", "MQTT", json.encode({"client_id": f"tailrace-{token_hex(7)}"}))
    local.swap(new)  # Only the first start wins.
    return str(json.decode((local.get(new.pk, new.sk) or new).body)["client_id"])
