"""All of a run's Kafka topics as one source. It reads every partition, and merges them by time."""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.records import put_records
from tailrace.connectors.kafka.settings import KafkaAddress
from tailrace.connectors.kafka.tails import Part, Run, Tail
from tailrace.connectors.kafka.topics import places_of
from tailrace.connectors.protocols import Input, Offsets
from tailrace.dataflow.cursors import RecordCursor
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import SideLog
from tailrace.model.errors import UsageError
from tailrace.model.records import Record
from tailrace.model.sources import Source

# "kafka", the name of a stream or table, its topic in Kafka, and a partition.
_Key = tuple[str, str, str, int]


class KafkaSource:
    def __init__(self, inputs: Sequence[Input], dataflow: Dataflow, *, is_durable: bool) -> None:
        self._inputs = [(each.topic, _address_of(each)) for each in inputs]
        self._addresses = {str(address): address for _, address in self._inputs}
        self.names: Sequence[str] = list(self._addresses)
        self.is_loading = self.is_lookup = False
        self.is_live = any(address.until != "end" for _, address in self._inputs)
        self.has_ended = False
        self._dataflow, self._is_durable = dataflow, is_durable
        self._side_log = SideLog(dataflow.log)  # Messages are decoded without the engine's lock.
        self._brokers: dict[str, Broker] = {}
        self._ends: dict[str, dict[Place, int]] = {}  # As they were at the first connection.
        self._tail = Tail([])
        self._runs: list[Run] = []
        self._offsets: dict[_Key, int] = {}  # Those that go with the runs.
        # What unpackers remember. Their changes collect in the first map until they are committed.
        self._memory: ChainMap[Any, Any] = ChainMap({}, {})

    def open(self, offsets: Offsets) -> None:
        self._stored = {key: offset for key, offset in offsets.items() if key[0] == "kafka"}
        remembered = {key: each for key, each in offsets.items() if key[0] == "unpacked"}
        self._memory = ChainMap({}, remembered)
        self._sources: list[tuple[KafkaAddress, Source]] = []
        for topic, address in self._inputs:
            for node in self._dataflow.graph.on_topic(topic):
                node.counts_offsets = True
                self._sources.append((address, replace(node.source, topic=address.topic or topic)))

    def connect(self) -> None:
        decoding = Dataflow(self._dataflow.clock, log=self._side_log.log)
        decoding.properties.update(self._dataflow.properties)
        self._tail = Tail([self._part(*each, decoding) for each in self._sources])
        for unpacker in filter(None, (part.decoder.unpacker for part in self._tail.parts)):
            unpacker.memory = self._memory

    def poll(self) -> bool:
        self._runs = self._tail.take()
        for source, records in self._runs:
            last = {record.partition: record.offset for record in records}
            self._offsets |= {_key(source, partition): at + 1 for partition, at in last.items()}
        self.has_ended = not self.is_live and self._tail.is_current
        if not self._runs:
            self._tail.rest()
        return bool(self._offsets or self._side_log.log.tally)

    def put(self, offsets: Offsets) -> None:
        self._side_log.hand_over()
        for source, records in self._runs:
            (_append if self._is_durable else put_records)(self._dataflow, source, records)
        offsets.update(self._offsets)
        offsets.update(self._memory.maps[0])

    def acknowledge(self) -> None:
        self._runs, self._offsets = [], {}
        self._side_log.clear()
        self._memory.maps[1].update(self._memory.maps[0])
        self._memory.maps[0].clear()

    def wait_seconds(self) -> float:
        return 0

    def is_behind(self) -> bool:
        return not self._tail.is_current

    def fault(self, name: str) -> str | None:
        broker, topic = self._brokers.get(name), self._addresses[name].topic
        return broker.fault(topic) if broker and topic else None

    def close(self) -> None:
        tail, self._tail = self._tail, Tail([])
        tail.close()
        self.acknowledge()  # What was not committed is read again.

    def _part(self, address: KafkaAddress, source: Source, decoding: Dataflow) -> Part:
        if (name := str(address)) not in self._brokers:
            self._brokers[name] = Broker(address.settings)
        broker = self._brokers[name]
        source = replace(source, partitions=broker.partitions(source.topic))
        places = places_of(source)
        is_whole = address.start == "earliest" or source.is_table
        starts = broker.starts(places, 0 if is_whole else None)
        for place in places:
            key = _key(source, place[1])
            starts[place] = self._offsets[key] = self._stored.get(key, starts[place])
        if address.until != "end":
            return Part(broker, decoding, source, starts)
        self._ends[name] = broker.ends(places, stable=True) | self._ends.get(name, {})
        return Part(broker, decoding, source, starts, ends=self._ends[name])


def _address_of(input_: Input) -> KafkaAddress:
    address = KafkaAddress.parse(input_.location)
    if address.group:
        fix = "Leave it out. With --data, a run goes on from where the last one stopped."
        raise UsageError("A run reads every partition, so it joins no group.", fix=fix)
    return replace(address, topic=address.topic or input_.topic)


def _key(source: Source, partition: int) -> _Key:
    return "kafka", source.name, source.topic, partition


def _append(dataflow: Dataflow, source: Source, records: list[Record]) -> None:
    """Take records into a data folder, which gives them offsets of its own."""
    with dataflow.turn(cursor := RecordCursor(source, records), rows=len(records)) as program:
        take = program.record_taker(source.name)
        for record in cursor.records:
            take(record)
