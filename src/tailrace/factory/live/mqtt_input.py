"""Messages from an MQTT broker, which keeps each until the pipeline has committed it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from logging import getLogger
from secrets import token_hex
from time import monotonic
from typing import Any

from msgspec import Struct, json, msgpack, structs

from tailrace import StorageError
from tailrace.factory.live.hub import GATHER_SECONDS, Live
from tailrace.factory.live.inputs import BrokerInput
from tailrace.factory.processor.processor import Delivery
from tailrace.factory.stores.interfaces import Item, Stores, Table
from tailrace.mqtt import Consumer, MqttAddress, OffsetKey, Offsets, SessionOwner, Trickle

_TOPICS = "aegis/+/+"
_INPUTS = "INPUTS"
_WAIT_SECONDS = 0.2
_MOST_PER_COMMIT = 500


@contextmanager
def mqtt_input(live: Live, address: MqttAddress, local: Stores, folder: str) -> Iterator[None]:
    """`local` is the data folder's stores, which name the session that the broker keeps for it."""
    address = structs.replace(address, topic=address.topic or _TOPICS)
    client_id = address.client_id or _client_id(local.table)
    offsets = StoredOffsets(local, f"MQTT#{address.broker}#{client_id}")
    owner = SessionOwner(folder)
    input_ = BrokerInput(str(address), lambda: Consumer(address, client_id, offsets.read, owner))

    intake = _Intake(live, input_, offsets, str(address))
    with input_.running(intake.take, live.health, intake.close):
        yield


class _Intake:
    """Processes messages as they come. A slow trickle that nobody waits for shares a commit."""

    def __init__(
        self, live: Live, input_: BrokerInput[Consumer], offsets: "StoredOffsets", name: str
    ) -> None:
        self._live, self._input, self._offsets, self._name = live, input_, offsets, name
        self._trickle, self._deferral = Trickle(), live.stores.deferral
        # All that has not been acknowledged.
        self._deliveries: list[Delivery] = []
        self._unstored: Offsets = {}
        self._has_failed = False

    def take(self) -> float:
        has_failed, self._has_failed, count = self._has_failed, True, 0
        if has_failed and (self._deliveries or self._unstored):  # The pipeline knows any repeats.
            self._ingest(self._deliveries, self._unstored, defers=False)
            self._acknowledge()
        else:
            count = self._poll()
        self._has_failed = False
        return GATHER_SECONDS if count < _MOST_PER_COMMIT else 0

    def _poll(self) -> int:
        self._input.client.hold()
        batch = self._input.poll(lambda consumer: consumer.poll(_WAIT_SECONDS, _MOST_PER_COMMIT))
        if batch.repeats:
            getLogger(__name__).info("%s sent %d messages again.", self._name, len(batch.repeats))
        self._trickle.note(monotonic(), count := len(batch.messages) + len(batch.repeats))
        defers = self._trickle.may_wait(monotonic()) and not self._live.is_watched()
        if batch.messages or batch.offsets:
            deliveries = [Delivery.on_topic(it.topic, it.payload) for it in batch.messages]
            self._deliveries += deliveries
            self._unstored |= batch.offsets
            self._ingest(deliveries, batch.offsets, defers=defers)
        if not (defers and self._deferral and self._deferral.is_waiting):
            self._acknowledge()
        return count

    def _ingest(self, deliveries: list[Delivery], offsets: Offsets, *, defers: bool) -> None:
        self._live.ingest(deliveries, partial(self._offsets.write, offsets), defers=defers).result()

    def _acknowledge(self) -> None:
        if self._deferral:
            self._deferral.commit()
        self._input.client.acknowledge()
        self._deliveries, self._unstored = [], {}
        self._trickle.committed(monotonic())

    def close(self) -> None:
        """What cannot be committed now is not acknowledged, and so comes again."""
        if not self._has_failed:
            with suppress(StorageError):
                self._acknowledge()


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
