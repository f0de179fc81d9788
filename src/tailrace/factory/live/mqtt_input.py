"""Messages from an MQTT broker, which keeps each until the pipeline has committed it."""

from collections.abc import Iterator
from contextlib import contextmanager
from logging import getLogger
from secrets import token_hex
from typing import Any

from msgspec import Struct, json, msgpack, structs

from tailrace.factory.live.hub import GATHER_SECONDS, Live
from tailrace.factory.live.inputs import BrokerInput
from tailrace.factory.processor.processor import Delivery
from tailrace.factory.stores.interfaces import Item, Stores, Table
from tailrace.mqtt import Consumer, MqttAddress, OffsetKey, Offsets

_TOPICS = "aegis/+/+"
_INPUTS = "INPUTS"
_WAIT_SECONDS = 0.2
_MOST_PER_COMMIT = 500


@contextmanager
def mqtt_input(live: Live, address: MqttAddress, local: Stores) -> Iterator[None]:
    """`local` is the data folder's stores, which name the session that the broker keeps for it."""
    address = structs.replace(address, topic=address.topic or _TOPICS)
    client_id = address.client_id or _client_id(local.table)
    offsets = StoredOffsets(local, f"MQTT#{address.broker}#{client_id}")
    input_ = BrokerInput(str(address), lambda: Consumer(address, client_id, offsets.read))

    def take() -> float:
        batch = input_.poll(lambda consumer: consumer.poll(_WAIT_SECONDS, _MOST_PER_COMMIT))
        if batch.messages or batch.offsets:
            deliveries = [Delivery.on_topic(it.topic, it.payload) for it in batch.messages]
            live.ingest(deliveries, lambda: offsets.write(batch.offsets)).result()
        if batch.repeats:
            getLogger(__name__).info("%s sent %d messages again.", address, len(batch.repeats))
        input_.client.acknowledge()
        return GATHER_SECONDS if len(batch.messages) + len(batch.repeats) < _MOST_PER_COMMIT else 0

    with input_.running(take, live.health):
        yield


class _StoredOffset(Struct):
    packed: bytes


class StoredOffsets:
    """A consumer's offsets, as an item each."""

    def __init__(self, local: Stores, prefix: str) -> None:
        self._local, self._prefix = local, prefix

    def read(self, key: OffsetKey) -> Any:
        item = self._local.table.get(_INPUTS, self._sk(key))
        return item and msgpack.decode(json.decode(item.body, type=_StoredOffset).packed)

    def write(self, offsets: Offsets) -> None:
        table = self._local.table
        with self._local.batch():
            table.put(
                [self._item(key, offset) for key, offset in offsets.items() if offset is not None]
            )
            for key in (key for key, offset in offsets.items() if offset is None):
                table.remove(self._item(key, None))

    def _item(self, key: OffsetKey, offset: Any) -> Item:
        return Item(
            _INPUTS, self._sk(key), json.encode(_StoredOffset(msgpack.encode(offset))), revision=1
        )

    def _sk(self, key: OffsetKey) -> str:
        return "#".join([self._prefix, *map(str, key)])


def _client_id(local: Table) -> str:
    new = Item(_INPUTS, "MQTT", json.encode({"client_id": f"tailrace-{token_hex(7)}"}))
    local.swap(new)  # Only the first start wins.
    return str(json.decode((local.get(new.pk, new.sk) or new).body)["client_id"])
