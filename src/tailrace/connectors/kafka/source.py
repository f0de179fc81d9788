"""All of a run's Kafka topics as one source. It reads every partition, and merges them by time."""

from collections import ChainMap
from collections.abc import Sequence
from functools import partial
from time import monotonic
from typing import Any

from msgspec.structs import replace

from tailrace.connectors import protocols
from tailrace.connectors.backlogs import BrokerBacklog
from tailrace.connectors.kafka.broker import Broker, Place, Topic
from tailrace.connectors.kafka.records import put_records
from tailrace.connectors.kafka.settings import KafkaAddress
from tailrace.connectors.kafka.tails import Part, Run, Tail
from tailrace.connectors.kafka.topics import places_of
from tailrace.connectors.protocols import Input, Offset, Offsets
from tailrace.dataflow.cursors import RecordCursor
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import SideLog
from tailrace.model.errors import UsageError
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.base import FOREVER

# "kafka", the name of a stream or table, its topic in Kafka, and a partition.
# In place of a partition, "id" holds the id of the topic that the offsets are in.
_Key = tuple[str, str, str, int | str]

_ASK_SECONDS = 0.5


class KafkaSource(protocols.Source):
    backlog: BrokerBacklog

    def __init__(self, inputs: Sequence[Input], dataflow: Dataflow, *, is_durable: bool) -> None:
        self._inputs = [(each.topic, _address_of(each)) for each in inputs]
        self._addresses = {str(address): address for _, address in self._inputs}
        self.names: Sequence[str] = list(self._addresses)
        self.backlog = BrokerBacklog(dataflow)
        self.is_live = any(address.until != "end" for _, address in self._inputs)
        self.has_ended = False
        self._dataflow, self._is_durable = dataflow, is_durable
        self._side_log = SideLog(dataflow.log)  # Messages are decoded without the engine's lock.
        self._brokers: dict[str, Broker] = {}
        self._ends: dict[str, dict[Place, int]] = {}  # As they were at the first connection.
        self._tail = Tail([])
        self._runs: list[Run] = []
        # What unpackers remember. Their changes collect in the first map until they are committed.
        self._memory: ChainMap[Any, Any] = ChainMap({}, {})
        self._offsets: dict[_Key, Offset] = {}  # Those that go with the runs.
        self._topics: dict[str, Topic] = {}  # By address, as they were when the tail was made.
        self._asked_at = monotonic()

    def open(self, offsets: Offsets) -> None:
        self._stored = {key: offset for key, offset in offsets.items() if key[0] == "kafka"}
        remembered = {key: each for key, each in offsets.items() if key[0] == "unpacked"}
        self._memory = ChainMap({}, remembered)
        self._sources: list[tuple[KafkaAddress, Source]] = []
        for topic, address in self._inputs:
            for node in self._dataflow.graph.on_topic(topic):
                node.counts_offsets = True
                self._sources.append((address, replace(node.source, topic=address.topic or topic)))
        self.backlog.may_be_old = any(source.has_event_time for _, source in self._sources)

    def connect(self) -> None:
        decoding = self._decoding = Dataflow(self._dataflow.clock, log=self._side_log.log)
        decoding.properties.update(self._dataflow.properties)
        self._tail = Tail([self._part(*each, decoding) for each in self._sources])
        for unpacker in filter(None, (part.decoder.unpacker for part in self._tail.parts)):
            unpacker.memory = self._memory

    def poll(self) -> bool:
        self.fetch()
        has_news = self.take(FOREVER)
        if not self._runs:
            self._tail.rest()
        return has_news

    def mergeable_topics(self) -> Sequence[str]:
        return [topic for topic, _ in self._inputs] if self.is_live else []

    def fetch(self) -> None:
        self.backlog.before_poll()
        self._decoding.context.arrived_after_ms = self.backlog.arrived_after_ms
        self._tail.fetch()
        self.backlog.waiting = self._tail.waiting_count
        if self._has_a_topic_changed():  # What has just been read may be from the wrong offsets.
            self.close()
            self.connect()

    def fetched_watermark(self) -> int:
        return self._tail.watermark_ms

    def take(self, limit_ms: int) -> bool:
        self._runs = self._tail.take_fetched(limit_ms)
        self.backlog.waiting = self._tail.waiting_count
        self.backlog.after_poll(is_behind=self.is_behind())
        for part in self._tail.parts:  # These also pass what gave no record, such as a gap.
            reached = ((_key(part.source, n), at) for (_, n), at in part.reached().items())
            self._offsets |= {key: at for key, at in reached if at != self._stored.get(key)}
        self.has_ended = not self.is_live and self._tail.is_current
        return bool(self._offsets or self._side_log.log.tally)

    def put(self, offsets: Offsets) -> None:
        self._side_log.hand_over()
        with self.backlog.putting(offsets):
            for source, records in self._runs:
                marks = partial(self._marks, source, records)
                self.backlog.put(len(records), marks, partial(self._put_part, source, records))
        offsets.update(self._offsets)
        offsets.update(self._memory.maps[0])
        self._stored |= self._offsets

    def acknowledge(self) -> None:
        self._runs, self._offsets = [], {}
        self._side_log.clear()
        self._memory.maps[1].update(self._memory.maps[0])
        self._memory.maps[0].clear()

    def is_behind(self) -> bool:
        return not self._tail.is_current

    def fault(self, name: str) -> str | None:
        broker, topic = self._brokers.get(name), self._addresses[name].topic
        return broker.fault(topic) if broker and topic else None

    def close(self) -> None:
        tail, self._tail = self._tail, Tail([])
        tail.close()
        self.backlog.waiting = 0
        self.acknowledge()  # What was not committed is read again.

    def _put_part(self, source: Source, records: list[Record], part: slice) -> None:
        put = _append if self._is_durable else put_records
        put(self._dataflow, source, records[part])

    def _marks(self, source: Source, records: list[Record]) -> list[int]:
        """A source with no event time moves no watermark, so the files wait for it."""
        if not source.has_event_time:
            return [-1] * len(records)
        part = next(each for each in self._tail.parts if each.source.name == source.name)
        return part.watermarks.of_records(records, -1)

    def _has_a_topic_changed(self) -> bool:
        if not self.backlog.waiting and monotonic() - self._asked_at < _ASK_SECONDS:
            return False
        self._asked_at = monotonic()
        return any(self._topic_at(name) != topic for name, topic in self._topics.items())

    def _topic_at(self, name: str) -> Topic:
        topic = self._addresses[name].topic or ""
        return self._brokers[name].describe([topic])[topic]

    def _part(self, address: KafkaAddress, source: Source, decoding: Dataflow) -> Part:
        if (name := str(address)) not in self._brokers:
            self._brokers[name] = Broker(address.settings)
        broker = self._brokers[name]
        broker.partitions(source.topic)  # If there is no such topic, it names the nearest.
        if self._topics.get(name) != (topic := self._topic_at(name)):
            self._topics[name], self._ends[name] = topic, {}
        places = places_of(source := replace(source, partitions=topic.partitions))
        stored = self._stored_offsets(source, topic, broker.ends(places))
        # A partition that has come since the last run is read whole.
        is_whole = address.start == "earliest" or source.is_table or bool(stored)
        firsts = broker.starts(places, 0 if is_whole else None)
        starts = {place: stored.get(place[1], firsts[place]) for place in places}
        offsets: dict[int | str, Offset] = {"id": topic.id, **stored}
        offsets |= {partition: start for (_, partition), start in starts.items()}
        self._offsets |= {_key(source, partition): each for partition, each in offsets.items()}
        on_gap = partial(decoding.log.lost, source.name)
        if address.until != "end":
            return Part(broker, decoding, source, starts, on_gap=on_gap)
        self._ends[name] = broker.ends(places, stable=True) | self._ends[name]
        return Part(broker, decoding, source, starts, ends=self._ends[name], on_gap=on_gap)

    def _stored_offsets(
        self, source: Source, topic: Topic, ends: dict[Place, int]
    ) -> dict[Any, int]:
        """Return the offset of each partition. They are 0 if the topic has been made again."""
        stored = {key[3]: at for key, at in self._stored.items() if key == _key(source, key[3])}
        if (topic_id := stored.pop("id", None)) is None:  # Format 1 stored none.
            is_same = all(at <= ends.get((source.topic, n), 0) for n, at in stored.items())
        else:
            is_same = topic_id == topic.id
        if not is_same:
            kept = f" {source.name} keeps the rows that it has." if source.is_table else ""
            news = f"Topic {source.topic} was deleted and made again. It is read from its start."
            self._dataflow.log.report(news + kept)
        return stored if is_same else dict.fromkeys(stored, 0)


def _address_of(input_: Input) -> KafkaAddress:
    address = KafkaAddress.parse(input_.location)
    if address.group:
        fix = "Leave it out. With --data, a run goes on from where the last one stopped."
        raise UsageError("A run reads every partition, so it joins no group.", fix=fix)
    return replace(address, topic=address.topic or input_.topic)


def _key(source: Source, partition: int | str) -> _Key:
    return "kafka", source.name, source.topic, partition


def _append(dataflow: Dataflow, source: Source, records: list[Record]) -> None:
    """Take records into a data folder, which gives them offsets of its own."""
    with dataflow.turn(cursor := RecordCursor(source, records), rows=len(records)) as program:
        take = program.record_taker(source.name)
        for record in cursor.records:
            take(record)
