"""How far each `--output` has been written. A compacted topic has that, for all servers.

Only the server that holds an output's *lease* may save its offsets. Taking the lease fences the
server that had it, so that one can no longer announce a write to a file or a database.
"""

from collections.abc import Collection
from hashlib import sha256
from threading import Lock
from typing import Any

from msgspec import msgpack
from msgspec.structs import replace

from tailrace.backends.kafka.changelogs import TOPIC_CONFIG
from tailrace.backends.kafka.lags import Lags
from tailrace.backends.kafka.output_readers import OutputReader, Progress
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.connectors.kafka.limits import NOW
from tailrace.connectors.kafka.reader import Reader
from tailrace.connectors.kafka.topics import as_it_is, places_of
from tailrace.connectors.kafka.writer import Transactor
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.plan.catalog import Catalog
from tailrace.plan.steps import scans
from tailrace.state.values import pack, unpack


class Lease:
    """The right to save one output's progress. It ends at the first failure."""

    def __init__(self, broker: Broker, topic: str, output: str) -> None:
        self.failure: Exception | None = None
        self.is_ending = False  # No more rows are to be read.
        self.lock = Lock()  # For a change of the output's progress.
        self._topic, self._writer = topic, Transactor(broker, name_of(topic, output))

    def write(self, changes: dict[str, Progress | None]) -> None:
        if self.failure is not None:
            raise self.failure
        values = (
            (n.encode(), msgpack.encode(each) if each else None) for n, each in changes.items()
        )
        try:
            self._writer.send(self._topic, [(key, value, 0, NOW) for key, value in values])
            self._writer.flush()
            self._writer.commit({}, None)
        except KafkaFailure as failure:
            self.failure = failure
            raise


def name_of(topic: str, output: str) -> str:
    """Return the name of an output's consumer group and transactional id."""
    return f"{topic}-{sha256(output.encode()).hexdigest()[:16]}"


class SharedOutputOffsets:
    """The `OutputOffsets` of a service. Take an output's `lease` before using it for that one."""

    def __init__(
        self, broker: Broker, topic: str, dataflow: Dataflow, catalog: Catalog, lags: Lags
    ) -> None:
        self.broker, self.topic = broker, topic
        self.bound: set[str] = set()  # The outputs that this server was given.
        self._dataflow, self._catalog, self._lags = dataflow, catalog, lags
        self._leases: dict[str, Lease] = {}
        self._saved: dict[str, Progress] = {}
        self._readers: dict[str, OutputReader] = {}
        self._starts: dict[str, Progress] = {}  # Where a new output starts, by topic.
        if broker.find(topic) is None:
            broker.create(topic, 1, TOPIC_CONFIG)

    def mark_start(self) -> None:
        """Note where topics end. A later call adds those that have been declared since."""
        is_first = not self._starts
        for source in list(self._catalog.sources.values()):
            if source.topic not in self._starts and self.broker.find(source.topic):
                source, topic_id = as_it_is(self.broker, source)
                start_ms = 0 if source.derived and not is_first else None
                starts = self.broker.starts(places_of(source), start_ms)
                self._starts[source.topic] = Progress(topic_id, list(starts.values()))

    def lease(self, name: str) -> Lease:
        """Fence the server that had an output, and read what that has saved."""
        lease, reader = Lease(self.broker, self.topic, name), Reader(self.broker)
        saved: dict[str, bytes | None] = {}
        try:
            reader.add({(self.topic, 0): 0})
            for _, messages in reader.until(self.broker.ends([(self.topic, 0)])):
                saved |= {(each.key() or b"").decode(): each.value() for each in messages}
        finally:
            reader.close()
        for other, value in saved.items():
            if value and (other == name or other not in self.bound):
                self._saved[other] = msgpack.decode(value, type=Progress)
        self._leases[name] = lease
        return lease

    def sink_offset(self, name: str) -> Any:
        saved = self._saved.get(name)
        return unpack(saved.sink_offset) if saved and saved.sink_offset else None

    def names(self) -> list[str]:
        """An output that this server writes too is no former name of another."""
        return [name for name in list(self._saved) if name not in self.bound]

    def rename(self, old: str, new: str) -> None:
        if new not in self._saved:
            self._leases[new].write({new: self._saved[old], old: None})
            self._saved[new] = self._saved.pop(old)

    def open_reader(
        self, name: str, running: RunningQuery, start_ms: int | None, log: ProcessingLog
    ) -> OutputReader:
        source, topic_id = as_it_is(self.broker, scans(running.query.root)[0].source)
        at = self._saved.get(name) or (self._starts.get(source.topic) if start_ms is None else None)
        if at is None or at.topic_id != topic_id:
            starts = self.broker.starts(places_of(source), 0 if at else start_ms or 0)
            at = Progress(topic_id, list(starts.values()), [], at.sink_offset if at else b"")
        self._write(name, at)
        lease = self._leases[name]

        def pin(ends: list[int]) -> None:
            with lease.lock:
                saved = self._saved[name]
                self._write(name, replace(saved, batches=[*saved.batches, ends]))

        dataflow = Dataflow(self._dataflow.clock, log=log, budget=self._dataflow.budget)
        self._readers[name] = OutputReader(
            self.broker, source, running, dataflow, at, lease, pin, self._lags
        )
        return self._readers[name]

    def save(self, name: str, sink_offset: Any, *, advances: bool) -> None:
        with self._leases[name].lock:
            reader, saved = self._readers[name], replace(self._saved[name])
            saved.sink_offset = pack(sink_offset)
            if advances and reader.processed in saved.batches:
                done = saved.batches.index(reader.processed) + 1
                saved.offsets, saved.batches = reader.processed, saved.batches[done:]
            self._write(name, saved)

    def keep_only(self, names: Collection[str]) -> None:
        """Kafka's retention waits for nobody. A reader logs what it finds deleted."""

    def is_held(self, name: str) -> bool:
        return name in self._saved

    def forget(self, name: str) -> None:
        self._leases[name].write({name: None})
        del self._saved[name]

    def _write(self, name: str, progress: Progress) -> None:
        self._leases[name].write({name: progress})
        self._saved[name] = progress
