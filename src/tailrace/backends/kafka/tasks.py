"""A task: one stage of a query on one partition, with a dataflow and state of its own."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from time import monotonic
from typing import Any

from confluent_kafka import Message
from msgspec.structs import replace

from tailrace.backends.kafka.arrivals import Arrivals
from tailrace.backends.kafka.blocks import Idleness
from tailrace.backends.kafka.input_channels import RepartitionReader
from tailrace.backends.kafka.join_memory import fits_in_memory
from tailrace.backends.kafka.merges import Forwarder, Merger
from tailrace.backends.kafka.nodes import open_node
from tailrace.backends.kafka.rebuilds import HeldResults
from tailrace.backends.kafka.receivers import Receiver
from tailrace.backends.kafka.routes import route_of
from tailrace.backends.kafka.senders import BlockSender, BlockTopic, Sender
from tailrace.backends.kafka.sinks import TopicSender
from tailrace.backends.kafka.sources import SourceReader
from tailrace.backends.kafka.task_clocks import TaskClock
from tailrace.backends.kafka.topologies import Topology
from tailrace.backends.kafka.transactions import Transactions
from tailrace.connectors.kafka.broker import Place
from tailrace.connectors.kafka.encoding import RowEncoder
from tailrace.connectors.kafka.limits import NOW, Outgoing
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.timed_rows import timed_collector
from tailrace.formats.schemas import Schemas
from tailrace.operators.state_store import StateStore
from tailrace.plan.analysis import revision_span_ms
from tailrace.plan.steps import (
    Aggregate,
    Explode,
    Filter,
    Over,
    Query,
    StreamJoin,
    all_steps,
    scans,
)
from tailrace.state.backend import StateBackend

_ROWS_PER_OPENING = 2**40


class Task:
    """Takes messages from its `input`, runs one stage over them, and gives rows to its `output`."""

    input: SourceReader | RepartitionReader
    output: BlockSender | TopicSender | Merger

    def __init__(
        self,
        topology: Topology,
        number: int,
        dataflow: Dataflow,
        state_backend: StateBackend,
        writes: Transactions,
        schemas: Schemas,
        heartbeat_seconds: float,
    ) -> None:
        self.stage, partition = topology.tasks[number]
        self.place: Place = topology.topic_of(self.stage), partition
        self.is_changed = False  # Since the last commit.
        self.arrived_at = monotonic()
        self.committed = -1  # The offset that its group was last given.
        self.opened_at = 0  # The offset from which it began to read on this server.
        self.openings = 0  # How often the task has been started, on any server. A stored name.
        self._dataflow, self._schemas = dataflow, schemas
        store = state_backend.store("task", "task")
        self._ticks = False
        # A stage with several inputs takes this one's watermark for its holding steps' progress.
        is_mixed = self.stage.target is not None and len(self.stage.target.inputs) > 1
        self._passes_watermark = not (is_mixed and self.stage.holds_behind_watermark)
        self.arrivals: Arrivals | None = None
        self._to_sink: Callable[[Iterable[Outgoing]], None]
        self._to_sink = partial(writes.send, topology.sink.topic, label=topology.label(partition))
        self.held: HeldResults | None = None
        if topology.rebuilds and self.stage.target is None:
            self.held = HeldResults(store, self._to_sink)
            self._to_sink = self.held.send
        if self.stage.is_merge:
            self.input = self.output = Merger(self.stage, partition, store, self._to_sink)
            return
        store.keep("task", self, "openings")
        self.openings += 1  # Rows are numbered in order of arrival, across restarts too.
        dataflow.context.sequence = count(self.openings * _ROWS_PER_OPENING)
        dataflow.properties.update(topology.properties)
        source = scans(self.stage.query.root)[0].source
        if any(isinstance(step, StreamJoin) for step in all_steps(self.stage.query.root)):
            state_backend.loads_joins = fits_in_memory(state_backend)
        if self.stage.inputs:
            Receiver.open_nodes(dataflow, self.stage)
        else:
            node = open_node(dataflow, source, partial(state_backend.store, "source"))
            if node.deduplicator:
                node.deduplicator.extend(max(revision_span_ms(s.query) for s in topology.stages))
        running = self._open_output(topology, store, writes)
        dataflow.graph.queries[running.id], running.stores = (
            running,
            partial(state_backend.store, "query"),
        )
        self._watch_time()
        if self.stage.inputs:
            self.input = Receiver(
                dataflow, self.stage, self.place, store, state_backend.cache.budget
            )
        else:
            start = topology.topic_ids.get(source.topic), topology.starts[source.name][partition]
            self.input = SourceReader(dataflow, running, partition, start, store, schemas)
            self.arrivals = Arrivals(dataflow.context)
        self._ticks = dataflow.graph.has_idle_timeout()
        if self._ticks:
            dataflow.clock = self._clock = TaskClock(dataflow.clock, heartbeat_seconds)
            self._clock.keep_in(store)

    @property
    def needs_idleness(self) -> bool:
        needs_arrivals = self.arrivals is not None and self.arrivals.is_needed
        return self._ticks or self.stage.target is not None or needs_arrivals

    @property
    def done_to(self) -> int:
        """The offset below which its work is committed."""
        return max(self.committed, self.opened_at)

    def progress(self, read_to: int) -> int:
        """Return the offset to commit, given how far the reader has come.

        The reader can be past the last message, because transaction markers take up offsets too.
        """
        needed = self.input.first_needed
        return needed if needed < self.input.offset else max(needed, read_to)

    def take(self, messages: list[Message]) -> bool:
        """Return True if the partition must be read again, from the input's offset."""
        self.is_changed, self.arrived_at = True, monotonic()
        rewinds = self.input.take(messages)
        if self._passes_watermark:
            self.output.input_watermark_ms = max(self.output.input_watermark_ms, self.input.time_ms)
        return rewinds

    def reach(self, offset: int, *, is_at_end: bool) -> bool:
        """Take how far its reader has come. Return True if that must go to the input's offset."""
        source = self.input
        if not isinstance(source, SourceReader):
            return False
        if source.merge is None:
            # It goes past markers and gaps too, so that their deletion is not taken for a loss.
            self.is_changed |= offset > source.offset
            source.offset = max(offset, source.offset)
            return False
        self.is_changed |= source.reach(offset)
        return source.seek(is_at_end=is_at_end)

    def heartbeat(self, idleness: Idleness) -> None:
        """Take the idleness of its own partition: apply IDLE TIMEOUT, and tell the next stage."""
        idleness = self.input.idleness(idleness)
        if self._ticks:
            self._clock.heartbeat()
        if self._ticks and idleness != Idleness.BEHIND:
            self.is_changed = True
            self._dataflow.tick()
        self.output.heartbeat(idleness)

    def _open_output(
        self, topology: Topology, store: StateStore, writes: Transactions
    ) -> RunningQuery:
        stage, dataflow, partition = self.stage, self._dataflow, self.place[1]

        def open_sink(take: Callable[[list[Outgoing]], None]) -> TopicSender:
            context, schemas = dataflow.context, self._schemas
            encoder = RowEncoder(stage.query, topology.sink, context, schemas, partition)
            return TopicSender(encoder, take)

        if stage.target is None:
            self.output = sink = open_sink(self._to_sink)
            return RunningQuery("stage", sink.query, sink.collector)
        topic = topology.topic_of(stage.target)

        def send_block(to: int, block: bytes) -> None:
            writes.send(topic, [(None, block, to, NOW)])

        blocks = BlockTopic(send_block, writes.most_bytes(topic))
        guards = (node.guard for node in dataflow.graph.nodes.values())
        self._guard = max(guards, key=lambda guard: guard.max_future_ms)
        if stage.target.is_merge:
            self.output = Forwarder(stage, partition, self._guard, store, blocks)
            sink = open_sink(self.output.take)
            return RunningQuery("stage", sink.query, sink.collector)
        route = route_of(stage, topology.sink, self._schemas)
        self.output = Sender(stage, partition, route, self._guard, store, blocks)
        return RunningQuery("stage", stage.query, self.output.collector)

    def _watch_time(self) -> None:
        """Follow the times of all input rows, if the stage may drop some or hold them back.

        Otherwise a partition whose rows all fail WHERE would never move its watermark, and would
        hold back the next stage.
        """
        stage, root = self.stage, self.stage.query.root
        drops = any(
            isinstance(step, Filter | Explode | Aggregate | Over) for step in all_steps(root)
        )
        is_table = root.is_table and not (stage.target and stage.target.is_merge)
        if not drops or stage.inputs or is_table or not stage.target:
            return

        def observe(rows: list[Any]) -> None:
            cap_ms, reached = self._guard.cap_ms, self._guard.reached
            times = [row.time if row.time <= cap_ms else reached(row.time) for row in rows]
            self.output.input_watermark_ms = max([self.output.input_watermark_ms, *times])

        query: Query = replace(stage.query, root=scans(root)[0], outputs=())
        self._dataflow.graph.queries["time"] = RunningQuery(
            "time", query, timed_collector(query, observe)
        )
