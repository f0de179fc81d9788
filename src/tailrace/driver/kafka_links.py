"""`kafka://` as an input or output of one process, which reads every partition itself."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from functools import partial
from operator import itemgetter
from threading import Event
from typing import Any

from msgspec import msgpack
from msgspec.structs import replace

from tailrace.backends.kafka.records import put_records
from tailrace.backends.kafka.sinks import Sink
from tailrace.backends.kafka.tails import Part, Run, Tail
from tailrace.backends.kafka.topics import create_topic, places_of
from tailrace.connectors.file.sink import Output
from tailrace.connectors.kafka.broker import Broker, KafkaFailure, Place
from tailrace.connectors.kafka.delivery import Delivery
from tailrace.connectors.kafka.schema_registry import schemas_of
from tailrace.connectors.kafka.settings import KafkaAddress
from tailrace.connectors.kafka.writer import NOW, Outgoing
from tailrace.dataflow.cursors import RecordCursor
from tailrace.dataflow.dataflow import Dataflow
from tailrace.formats.writers import JsonLinesWriter
from tailrace.model.errors import UsageError
from tailrace.model.health import Check
from tailrace.model.sources import Source
from tailrace.operators.base import Context
from tailrace.plan.actions import PullQuery
from tailrace.plan.analysis import result_columns
from tailrace.plan.steps import Query, Scan

Notes = MutableMapping[Any, Any]


class KafkaInputs:
    """All of a run's topics, merged by time. Bindings are a script's topic and an address."""

    def __init__(self, dataflow: Dataflow, bindings: Sequence[tuple[str, str]]) -> None:
        self._dataflow = dataflow
        self._bindings: list[tuple[str, KafkaAddress]] = []
        for topic, location in bindings:
            address = KafkaAddress.parse(location)
            if address.group:
                fix = "Leave it out. With --data, a run goes on from where the last one stopped."
                raise UsageError("A run reads every partition, so it joins no group.", fix=fix)
            self._bindings.append((topic, replace(address, topic=address.topic or topic)))
        self.is_live = any(address.until != "end" for _, address in self._bindings)
        self._tail = Tail([])
        self._sources: list[tuple[Broker, Source, dict[Place, int] | None]] = []  # With their ends.
        self.checks: list[tuple[str, Check]] = []  # For each address, once it is connected.

    def check_apart(self, outputs: Sequence[Output]) -> None:
        for name in {each.name for each in outputs} & {str(at) for _, at in self._bindings}:
            raise UsageError(f"{name} is written and also read.", fix="Write to another topic.")

    def connect(self, notes: Notes | None = None) -> None:
        """With notes, it goes on from the offsets that `put` has left there."""
        parts = []
        for topic, address in self._bindings:
            broker, name = Broker(address.settings), address.topic or topic
            count = broker.partitions(name)
            self.checks.append((str(address), partial(broker.fault, name)))
            for node in self._dataflow.graph.on_topic(topic):
                source = replace(node.source, topic=name, partitions=count)
                places, node.counts_offsets = places_of(source), True
                is_whole = address.start == "earliest" or source.is_table
                starts = broker.starts(places, 0 if is_whole else None)
                if notes is not None:
                    starts = {p: notes.setdefault(_note(source, p[1]), starts[p]) for p in places}
                ends = broker.ends(places, stable=True) if address.until == "end" else None
                parts.append(Part(broker, self._dataflow, source, starts, ends=ends))
                self._sources.append((broker, source, ends))
        self._tail = Tail(parts)

    def rewind(self, notes: Notes) -> None:
        """Forget what has been read, and go on from the offsets in the notes."""
        parts = []
        for broker, source, ends in self._sources:
            starts = {place: notes[_note(source, place[1])] for place in places_of(source)}
            parts.append(Part(broker, self._dataflow, source, starts, ends=ends))
        old, self._tail = self._tail, Tail(parts)
        old.close()

    def is_behind(self) -> bool:
        return not self._tail.is_current

    @property
    def has_ended(self) -> bool:
        return not self.is_live and self._tail.is_current

    def take(self) -> list[Run]:
        return self._tail.take()

    def rest(self) -> None:
        self._tail.rest()

    def put(self, runs: list[Run], notes: Notes) -> None:
        """Take records into a data folder, which numbers them itself, and note their offsets."""
        offsets = {}
        for source, records in runs:
            with self._dataflow.turn(cursor := RecordCursor(source, records)) as program:
                take = program.record_taker(source.name)
                for record in cursor.records:
                    take(record)
                    offsets[_note(source, record.partition)] = record.offset + 1
        notes.update(offsets)

    def steps(self, is_done: Callable[[], bool]) -> Iterator[Callable[[], None]]:
        """Yield work for the engine's thread. Each piece must be done before the next is made."""
        found: list[Run] = []

        def step(done: Event) -> None:
            found[:] = self.take()
            for source, records in found:
                put_records(self._dataflow, source, records)
            done.set()

        while not (is_done() or self.has_ended):
            yield partial(step, done := Event())
            done.wait()
            if not found:
                self.rest()

    def close(self) -> None:
        self._tail.close()


def _note(source: Source, partition: int) -> tuple[str, str, str, int]:
    return "kafka", source.name, source.topic, partition


class KafkaOutput(Output):
    """A whole stream or table is written in its own formats, and any other query as flat JSON."""

    def __init__(
        self, location: str, what: Query | PullQuery, deletion: Sequence[str], context: Context
    ) -> None:
        query = what.query if isinstance(what, PullQuery) else what
        super().__init__("-", JsonLinesWriter(result_columns(query), deletion, bool(deletion)))
        self._query, self._context = query, context
        self._source = None if isinstance(what, PullQuery) else _shown_whole(query)
        address = KafkaAddress.parse(location)
        if not (topic := address.topic or (self._source and self._source.topic)):
            fix = f"Write {address}/TOPIC, or make it CREATE ... AS SELECT."
            raise UsageError(f"The query has no topic to write to at {address}.", fix=fix)
        self._address, self._topic = replace(address, topic=topic), topic
        self.name, self.splittable, self.is_file = str(self._address), False, False
        self._schemas = schemas_of(address.settings.own)
        self._broker: Broker | None = None
        self._delivery: Delivery | None = None
        self._messages: list[Outgoing] = []
        if self._source is not None:
            self._open_sink(replace(self._source, topic=topic))
            self.is_timed, self.encode = True, self._encode
            self.row, self.deletion = partial(self._row, False), partial(self._row, True)

    def connect(self) -> None:
        if self._delivery is None:
            broker, source = Broker(self._address.settings), self._source
            if source is not None and self._topic not in broker.topics():
                create_topic(broker, replace(source, topic=self._topic))
            count = broker.partitions(self._topic)
            if source is not None:
                self._open_sink(source := replace(source, partitions=count, topic=self._topic))
                self._schemas.register(source)
            self._broker, self._delivery = broker, Delivery(broker)

    def fault(self) -> str | None:
        return self._broker.fault(self._topic) if self._broker else None

    def write(self, data: bytes) -> None:
        """It returns once Kafka has stored every row."""
        self.connect()
        assert self._delivery is not None
        if self._source is None:
            self._delivery.start(self._topic, [(None, line, 0, NOW) for line in data.splitlines()])
        elif data:
            self._delivery.start(self._topic, msgpack.decode(data))
        self._finish(self._delivery)

    def resend(self) -> None:
        assert self._delivery is not None
        self._delivery.retry_refused()
        self._finish(self._delivery)

    def abandon(self) -> None:
        if self._delivery is not None:
            self._delivery.abandon()

    def close(self) -> None:
        self.abandon()

    def _finish(self, delivery: Delivery) -> None:
        delivery.finish()
        if refusals := list(delivery.refused.values()):
            raise KafkaFailure(f"{self.name} refused {len(refusals):,} of its rows. {refusals[0]}")

    def _open_sink(self, source: Source) -> None:
        scan, terms = self._query.root, [output.term for output in self._query.outputs]
        assert isinstance(scan, Scan)
        places = [terms.index(slot) for slot in (*scan.columns, *(scan.bounds or ()))]
        self._pick = itemgetter(0, *(place + 1 for place in places))
        outputs = tuple(self._query.outputs[place] for place in places[: len(scan.columns)])
        query, timed = replace(self._query, outputs=outputs), replace(source, time=None)
        self._sink = Sink(query, timed, self._context, self._schemas, 0, self._messages.extend)

    def _row(self, is_deleted: bool, *values: Any) -> Any:
        return self._sink.collector.row(*self._pick(values), deleted=is_deleted)

    def _encode(self, rows: Sequence[Any]) -> bytes:
        self._messages.clear()
        self._sink.collector.deliver(list(rows))
        return msgpack.encode(self._messages)


def _shown_whole(query: Query) -> Source | None:
    """Return the source that a query shows as it is, if it shows one."""
    scan, shown = query.root, {(output.name, id(output.term)) for output in query.outputs}
    if not isinstance(scan, Scan):
        return None
    slots = (*scan.columns, *(scan.bounds or ()))
    return scan.source if shown == {(slot.name, id(slot)) for slot in slots} else None
