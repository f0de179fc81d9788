"""Messages from a Kafka topic that is keyed by factory. Processors in one group share the fleet.

A processor runs the schedules of the factories in its partitions, and of no others. The table
remembers each factory's partition, so one that has fallen silent still has an owner.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import json, structs

from tailrace.factory.live.hub import GATHER_SECONDS, Live
from tailrace.factory.live.inputs import BrokerInput
from tailrace.factory.processor.processor import Delivery
from tailrace.factory.stores.interfaces import Item
from tailrace.factory.stores.layout import FACTORY
from tailrace.kafka import KafkaAddress, Message, Subscriber

_TOPIC, _GROUP = "aegis", "tailrace-factory"
_WAIT_SECONDS = 0.2


@contextmanager
def kafka_input(live: Live, address: KafkaAddress) -> Iterator[None]:
    address = structs.replace(address, topic=address.topic or _TOPIC)
    share = Share(live, str(address.topic))
    waiting: list[Message] = []

    def take() -> float:
        if not waiting:
            waiting.extend(input_.poll(lambda subscriber: subscriber.poll(_WAIT_SECONDS)))
        share.settle()
        if waiting:
            changes = live.ingest(list(map(_delivery, waiting))).result()
            partitions = {it.payload: it.partition for it in waiting}
            share.note({it.envelope.factory_id: partitions[it.body] for it in changes.accepted})
            input_.client.acknowledge(waiting)
            waiting.clear()
        return GATHER_SECONDS

    connect = partial(Subscriber, address, _GROUP, on_assign=share.gain, on_revoke=share.lose)
    input_ = BrokerInput(str(address), connect)
    with input_.running(take, live.health):
        yield


class Share:
    """This processor's part of the fleet."""

    def __init__(self, live: Live, topic: str) -> None:
        self._live, self._pk = live, f"KAFKA#{topic}"
        self._owned: set[int] = set()
        self._partitions: dict[str, int] = {}  # By factory, of those that are scheduled here.
        self._is_settled = True

    def gain(self, partitions: list[int]) -> None:
        self._owned.update(partitions)
        self._is_settled = False

    def lose(self, partitions: list[int]) -> None:
        self._owned.difference_update(partitions)
        self._is_settled = False

    def settle(self) -> None:
        """Bring the schedule in line with the partitions. If the table fails, call it again."""
        if not self._is_settled:
            known = map(_placement, self._live.stores.table.query(self._pk, FACTORY))
            own = {name: partition for name, partition in known if partition in self._owned}
            self._live.in_turn(partial(self._reschedule, own))
            self._partitions, self._is_settled = own, True

    def note(self, partitions: dict[str, int]) -> None:
        """Remember where these factories' messages come from."""
        moved = {name: it for name, it in partitions.items() if self._partitions.get(name) != it}
        if moved:
            bodies = {name: json.encode({"partition": it}) for name, it in moved.items()}
            table = self._live.stores.table
            table.put([Item(self._pk, FACTORY + name, it, None, 1) for name, it in bodies.items()])
            self._partitions |= moved

    def _reschedule(self, own: dict[str, int]) -> None:
        self._live.pipeline.release(self._partitions.keys() - own.keys())
        self._live.pipeline.adopt(own.keys() - self._partitions.keys())


def _placement(item: Item) -> tuple[str, int]:
    return item.sk.removeprefix(FACTORY), json.decode(item.body)["partition"]


def _delivery(message: Message) -> Delivery:
    key = "no factory" if message.key is None else message.key.decode(errors="replace")
    return Delivery(message.payload, f"{message.partition}:{message.offset}", key)
