"""Push queries. Each server reads their topics itself, so any gives the whole answer."""

from concurrent.futures import Future
from functools import partial
from itertools import groupby
from time import monotonic

from msgspec.structs import replace

from tailrace.backends.kafka.lags import Lags
from tailrace.backends.kafka.nodes import open_node
from tailrace.backends.kafka.stages import minds_order
from tailrace.connectors.kafka.broker import Broker, Place, Topic
from tailrace.connectors.kafka.clients import in_background
from tailrace.connectors.kafka.failures import KafkaFailure, NoTopic
from tailrace.connectors.kafka.records import put_records
from tailrace.connectors.kafka.tails import Part, Tail
from tailrace.connectors.kafka.topics import places_of
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import describe_gap
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.backend import Chunk
from tailrace.engine.prints import is_raw
from tailrace.model.errors import DataError
from tailrace.model.sources import Source
from tailrace.plan.analysis import remembers_tables
from tailrace.plan.steps import scans
from tailrace.state.spilling import Spiller

_TICK_SECONDS = 0.05
_ASK_SECONDS = 0.5


class PushReader:
    """Reads the source topics of one push query.

    Without a start time, the query shows only new records. It still reads its tables from the
    beginning, so that a join can find their rows.
    """

    def __init__(
        self,
        broker: Broker,
        running: RunningQuery,
        start_ms: int | None,
        dataflow: Dataflow,
        lags: Lags,
    ) -> None:
        self.dataflow, self._running, self._tick_at = dataflow, running, 0.0
        self._spiller = Spiller(dataflow)
        dataflow.context.arrived_after_ms = 0  # See arrivals.py.
        sources = [scan.source for scan in scans(running.query.root)]
        for source in sources:
            open_node(dataflow, source).counts_offsets = True
        dataflow.graph.queries[running.id] = running
        self._broker, self._topics = broker, broker.describe({source.topic for source in sources})
        self._asking: Future[dict[str, Topic]] | None = None
        self._asked_at = monotonic()
        self._parts = {source.name: self._part(broker, source, start_ms) for source in sources}
        self._tail = Tail(list(self._parts.values()))
        self._lags, lags.readers[self] = lags, list(self._topics)

    def fetch(self) -> list[Chunk]:
        self._follow_topics()
        if self._tail.is_current:
            self.dataflow.context.arrived_after_ms = self.dataflow.clock()
        runs = self._tail.take()
        for record in (each for source, records in runs if is_raw(source) for each in records):
            record.deleted = False  # PRINT shows a message with no value like any other.
        chunks = [
            Chunk(partial(put_records, self.dataflow, source, list(run)), is_history)
            for source, records in runs
            for is_history, run in groupby(records, self._parts[source.name].is_history)
        ]
        if self._running.idle_timeouts_ms and self._tail.is_current and monotonic() > self._tick_at:
            self._tick_at = monotonic() + _TICK_SECONDS
            chunks.append(Chunk(self.dataflow.tick))
        return chunks

    def is_current(self) -> bool:
        return self._tail.is_current

    def lag(self) -> int | None:
        reached = [each for part in self._parts.values() for each in part.reached().items()]
        # If two sources share a topic, the one that is further behind counts.
        return self._lags.of_reader(self, dict(sorted(reached, reverse=True)))

    def close(self) -> None:
        self._lags.readers.pop(self, None)
        self._spiller.close()
        self._tail.close()

    def _follow_topics(self) -> None:
        """The cluster is asked in another thread, as the engine is locked here."""
        if self._asking is None and monotonic() - self._asked_at >= _ASK_SECONDS:
            self._asking = in_background(partial(self._broker.describe, self._topics))
        if self._asking is None or not self._asking.done():
            return
        answer, self._asking, self._asked_at = self._asking, None, monotonic()
        failure = answer.exception()
        if isinstance(failure, KafkaFailure) and not isinstance(failure, NoTopic):
            return
        for part in self._parts.values():
            topic = answer.result()[name := part.source.topic]
            if topic.id != self._topics[name].id:
                cause = f"Topic {name} was deleted and made again."
                raise DataError(cause, fix="Start the query again.")
            part.grow(topic.partitions)

    def _part(self, broker: Broker, source: Source, start_ms: int | None) -> Part:
        places = places_of(replace(source, partitions=self._topics[source.topic].partitions))
        if not source.is_table or (start_ms is None and not remembers_tables(self._running.query)):
            starts = broker.starts(places, start_ms)
            merges = minds_order(self._running.query) and not source.is_table
            return Part(
                broker, self.dataflow, source, starts, merges_writers=merges, on_gap=_end_at_gap
            )
        history = broker.starts(places, None) if start_ms is None else None
        return Part(
            broker,
            self.dataflow,
            source,
            broker.starts(places, 0),
            history=history,
            on_gap=_end_at_gap,
        )


def _end_at_gap(place: Place, offsets: range) -> None:
    raise DataError(describe_gap(place, offsets), fix="Start the query again.")
