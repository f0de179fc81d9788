"""Reading a topic for an `--output`, in an order that is the same after a crash.

A sink may rely on getting the rows after its committed offset again in the same order, and Kafka
has none across partitions. So records are read in batches. Where a batch ends in each partition is
saved before the sink gets it, and its order depends only on its records.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from queue import Full, Queue
from threading import Event, Thread
from time import monotonic
from typing import Protocol

from confluent_kafka import Message
from msgspec import Struct, field

from tailrace.backends.kafka.lags import Lags
from tailrace.backends.kafka.nodes import open_node
from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.reader import Reader
from tailrace.connectors.kafka.records import Decoder, put_records
from tailrace.connectors.kafka.topics import as_it_is
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.merge import merged_order
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.backend import Chunk
from tailrace.model.errors import DataError
from tailrace.model.sources import Source

_BATCH_MESSAGES, _BATCH_BYTES = 10_000, 4 * 2**20
_WAIT_SECONDS = 0.05
_ASK_SECONDS = 1.0


class _Batch(Struct):
    messages: dict[int, list[Message]] = field(default_factory=dict)  # By partition.
    gaps: list[tuple[Place, range]] = []  # What retention had deleted of it.
    ends: list[int] = []


class Progress(Struct):
    """How far an output has been written. Field names are stored names."""

    topic_id: str
    offsets: list[int]  # The next of each partition.
    batches: list[
        list[int]
    ] = []  # The ends of the later batches that the sink may have been given.
    sink_offset: bytes = b""


class Tenure(Protocol):
    """What a reader needs of its output's lease."""

    failure: Exception | None
    is_ending: bool


class OutputReader:
    """A thread reads a batch ahead, so that the engine's lock is not held for that."""

    def __init__(
        self,
        broker: Broker,
        source: Source,
        running: RunningQuery,
        dataflow: Dataflow,
        at: Progress,
        lease: Tenure,
        pin: Callable[[list[int]], None],
        lags: Lags,
    ) -> None:
        """`pin` saves the ends of a new batch."""
        self.dataflow, self.processed = dataflow, at.offsets
        open_node(dataflow, source).counts_offsets = True
        dataflow.graph.queries[running.id] = running
        self._broker, self._source, self._lease, self._pin = broker, source, lease, pin
        self._decoder = Decoder(source, dataflow.log, broker.schemas)
        self._ready: Queue[Chunk] = Queue(1)
        self._closed, self._running = Event(), running
        self._lags, lags.readers[self] = lags, [source.topic]
        self._gaps: list[tuple[Place, range]] = []  # Found since the last batch.
        Thread(target=self._run, args=[at], name="output reader", daemon=True).start()

    def fetch(self) -> Sequence[Chunk]:
        return [] if self.is_current() else [self._ready.get()]

    def is_current(self) -> bool:
        return self._ready.empty() or self._lease.is_ending

    def lag(self) -> int | None:
        return self._lags.of_reader(self, self._by_place(self.processed))

    def close(self) -> None:
        self._lags.readers.pop(self, None)
        self._closed.set()

    def _run(self, at: Progress) -> None:
        reader = Reader(self._broker, lambda *gap: self._gaps.append(gap))
        try:
            for batch in self._batches(reader, at):
                chunk = Chunk(partial(self._process, batch))
                while not self._closed.is_set():
                    with suppress(Full):
                        self._ready.put(chunk, timeout=_WAIT_SECONDS)
                        break
        except Exception as error:
            if not self._closed.is_set():
                self._lease.failure = error
        finally:
            reader.close()

    def _batches(self, reader: Reader, at: Progress) -> Iterator[_Batch]:
        topic, starts = self._source.topic, at.offsets
        for ends in at.batches:
            starts = [*starts, *[0] * (len(ends) - len(starts))]
            yield self._read_again(starts, ends)
            starts = ends
        reader.add(self._by_place(starts))
        asked_at = 0.0
        while not self._closed.is_set():
            if not (messages := _read(reader)) and monotonic() - asked_at < _ASK_SECONDS:
                continue
            asked_at, (source, topic_id) = monotonic(), as_it_is(self._broker, self._source)
            if topic_id != at.topic_id:
                raise DataError(f"Topic {topic} was deleted and made again.")
            added = range(len(reader.offsets), source.partitions)
            reader.add({(topic, partition): 0 for partition in added})
            # A batch with no messages takes the offsets past a gap, or a transaction's marker.
            if (ends := list(reader.offsets.values())) != starts and not self._closed.is_set():
                self._pin(starts := ends)
                gaps, self._gaps = self._gaps, []
                yield _Batch(messages, gaps, ends)

    def _read_again(self, starts: list[int], ends: list[int]) -> _Batch:
        places = {
            place: end for place, end in self._by_place(ends).items() if end > starts[place[1]]
        }
        batch = _Batch(ends=ends)

        def note_gap(place: Place, offsets: range) -> None:
            if own := range(offsets.start, min(offsets.stop, places[place])):
                batch.gaps.append((place, own))

        reader = Reader(self._broker, note_gap)
        try:
            reader.add({place: starts[place[1]] for place in places})
            for place, messages in reader.until(places):
                wanted = (each for each in messages if (each.offset() or 0) < places[place])
                batch.messages.setdefault(place[1], []).extend(wanted)
        finally:
            reader.close()
        return batch

    def _process(self, batch: _Batch) -> None:
        for gap in batch.gaps:
            self.dataflow.log.lost(self._running.text, *gap)
        parts = [self._decoder.records(n, batch.messages[n]) for n in sorted(batch.messages)]
        records = [record for part in parts for record in part]
        watermarks = [ms for part in parts for ms in accumulate((r.time_ms for r in part), max)]
        put_records(self.dataflow, self._source, [records[at] for at in merged_order(watermarks)])
        self.processed = batch.ends

    def _by_place(self, offsets: list[int]) -> dict[Place, int]:
        return {(self._source.topic, partition): at for partition, at in enumerate(offsets)}


def _read(reader: Reader) -> dict[int, list[Message]]:
    """Return what has been fetched, or as much of it as one batch may hold."""
    batch: dict[int, list[Message]] = {}
    count = size = 0
    while count < _BATCH_MESSAGES and size < _BATCH_BYTES:
        if not (runs := reader.poll(0 if count else _WAIT_SECONDS)):
            break
        for (_, partition), messages in runs:
            batch.setdefault(partition, []).extend(messages)
            count, size = count + len(messages), size + sum(map(len, messages))
    return batch
