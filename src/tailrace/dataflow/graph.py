"""The running queries, their state, and the streams and tables that connect them.

The graph holds all state and the generated code holds none, so the code can be generated again at
any time.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, Protocol

from tailrace.compile.environment import Op
from tailrace.compile.event_time import TimeReader, region_of
from tailrace.dataflow.indexed import Indexed
from tailrace.model.flat_records import FlatRecords
from tailrace.model.positions import LAST, Marker, ReadOffset
from tailrace.model.records import Record
from tailrace.model.repeated_hour import Hours
from tailrace.model.sources import Source
from tailrace.operators.base import FOREVER, Context, Operator
from tailrace.operators.deduplication import Deduplicator, deduplicator_for
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.known_series import KnownSeries
from tailrace.operators.memory_store import MemoryStores
from tailrace.operators.repeated_records import RepeatedRecords
from tailrace.operators.state_store import MEMORY, StateStore
from tailrace.operators.tables import TableState
from tailrace.plan import analysis
from tailrace.plan.steps import (
    Aggregate,
    Over,
    Query,
    Scan,
    Step,
    StreamJoin,
    TopN,
    Union,
    all_steps,
    inputs,
    scans,
    window_of,
)

# Takes a name, such as `aggregate-1`, and returns that state store of a query or a source.
StoreFactory = Callable[[str], StateStore]

_HOLDS_UPDATES = object()  # A label of the queries that have EMIT CHANGES EVERY.


def in_memory(name: str) -> StateStore:
    return MEMORY


class Collector:
    """Buffers a query's result rows, and delivers them to a file, a client or another sink."""

    def __init__(
        self,
        query: Query,
        row: Callable[..., Any],
        deletion: Callable[..., Any],
        deliver: Callable[[list[Any]], None],
    ) -> None:
        self.row = row  # Makes a result row from the values of all outputs.
        self.deletion = deletion  # Makes a deletion from the outputs that show the key or window.
        self.deliver = deliver
        # If set, `row` and `deletion` both take the row's time and then all outputs.
        self.is_timed = False
        self.end: Callable[[], None] = lambda: None  # Is called when the query is stopped.
        self.remaining = query.limit
        self.rows: list[Any] = []
        self._interval = query.interval
        self._to_pass = query.offset

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Discard the rows that are made meanwhile, without counting them for the LIMIT."""
        remaining, self.remaining = self.remaining, 0
        try:
            yield
        finally:
            self.remaining = remaining

    def flush(self) -> None:
        if not self.rows:
            return
        rows = self.rows[self._to_pass :: self._interval]
        left = self._to_pass - len(self.rows)
        self._to_pass = left if left >= 0 else left % self._interval
        self.rows.clear()
        if self.remaining is not None:
            del rows[self.remaining :]
            self.remaining -= len(rows)
        if rows:
            self.deliver(rows)


class Log(Protocol):
    """A topic log: it keeps a source's records for queries that read them later."""

    markers: list[Marker]  # The loop notes here that windows have closed.

    @property
    def pending(self) -> list[Record] | FlatRecords:
        """The loop adds each record here."""

    def seal(self) -> None:
        """Store the pending records."""


class TopicNode:
    """A stream or table in the graph, with its offsets, its log and its own state."""

    def __init__(
        self, source: Source, context: Context, stores: StoreFactory | None = None
    ) -> None:
        self.stores = stores or MemoryStores()
        self.open_table: Callable[[TopicNode], None] | None = None  # It sets `table`.
        self.offsets = [0]  # The next offset of each partition.
        self.partition = 0  # The partition of the latest record.
        self.partitioner: Mapping[Any, int] | None = None  # Gives a key's partition.
        self.counts_offsets = False  # Whether any query reads ROWOFFSET.
        # Whether readers must decode every column in full, even if no query reads it.
        self.is_whole = False
        self.log: Log | None = None
        self.guard = TimestampGuard(context, source)
        self.deduplicator: Deduplicator | RepeatedRecords | None = None
        self.known_series: KnownSeries | None = None
        self.table: TableState | None = None  # A table's current records, if they are kept.
        # These are called with each record that a query writes to this source.
        self.listeners: list[Callable[[Record], None]] = []
        # Passes a record on to the other sources on the same topic.
        self.relay: Callable[..., None] | None = None
        self._hours: Hours | None = None
        self.redefine(source)

    def redefine(self, source: Source) -> None:
        self.source = source
        self.guard.redefine(source)
        if self._hours is None and region_of(source.time):
            self._hours = self.stores("repeated hour").map("keys", in_place=False)
        self.time = TimeReader(source, self.guard.context, self._hours) if source.time else None
        rule = source.deduplication
        path = (*source.time.path, *source.time.more) if source.time else ()
        if rule is None:
            self.deduplicator = None
        elif self.deduplicator is None or not self.deduplicator.suits(rule, path):
            self.deduplicator = deduplicator_for(rule, path, self.guard, self.stores("repeats"))
        if self.deduplicator:
            self.deduplicator.has_written_span = source.writes_deduplicate_for
        if source.series_limit is None:
            self.known_series = None
        else:
            self.known_series = self.known_series or KnownSeries(self.stores("series"))
            self.known_series.follow(source.series_limit)

    @property
    def operators(self) -> list[Operator]:
        return list(filter(None, (self.deduplicator, self.known_series, self.table)))

    def has_store(self, name: str) -> bool:
        own = {"rows": self.table, "series": self.known_series}
        return own.get(name, self.deduplicator) is not None

    def reopen(self, names: Collection[str]) -> None:
        """Make the operators of these state stores again."""
        if "rows" in names and self.open_table is not None:
            self.open_table(self)
        if "repeats" in names:
            self.deduplicator = None
        if "series" in names:
            self.known_series = None
        if "repeats" in names or "series" in names:
            self.redefine(self.source)

    def seal_early(self) -> None:
        """Store the records that a long turn has added so far."""
        assert self.log is not None
        count = len(self.log.pending)
        self.log.seal()
        if self.table is not None:
            self.table.writable.store.note_set(count)


class RunningQuery:
    """A query that has been started: its plan, its sink and its operators."""

    def __init__(
        self,
        query_id: str,
        query: Query,
        sink: TopicNode | Collector,
        *,
        fills_own_source: bool = False,
    ) -> None:
        self.id = query_id
        self.query = query
        self.sink = sink
        self.fills_own_source = fills_own_source  # True for CREATE ... AS, false for INSERT INTO.
        self.step_ids = analysis.step_ids(query.root)
        # By step id, such as `aggregate-1`. A step's further operators add a suffix, as in
        # `aggregate-1:history`.
        self.operators: dict[str, Operator] = {}
        self.idle_timeouts_ms = analysis.idle_timeouts_ms(query)
        steps = all_steps(query.root)
        self.holds_updates = any(isinstance(step, Aggregate) and step.every_ms for step in steps)
        self.stores: StoreFactory = MemoryStores()
        self.gaps: list[int] = []  # The places of the aggregates that `plan.gaps` is about.
        self.text = ""  # The statement that started it.
        self.is_hidden = False  # The engine runs it for itself, and does not list it.
        self.paused = False
        self.error: str | None = None  # The error that stopped it.
        self.number = LAST - 1  # A record goes to the queries that read it in this order.
        self.offset: ReadOffset | None = None  # Set while it is behind, and so reads the logs.

    @cached_property
    def source_names(self) -> list[str]:
        """The sources that it reads, each once."""
        return list(dict.fromkeys(scan.source.name for scan in scans(self.query.root)))

    @property
    def is_durable(self) -> bool:
        return self.stores is not in_memory and not isinstance(self.stores, MemoryStores)

    @property
    def is_on_disk(self) -> bool:
        return self.is_durable or (
            isinstance(self.stores, MemoryStores) and bool(self.stores.on_disk)
        )

    @property
    def status(self) -> str:
        return "ERROR" if self.error else "PAUSED" if self.paused else "RUNNING"

    def all_operators(self) -> list[Operator]:
        """Return the operators, upstream first."""
        return [op for step in all_steps(self.query.root) for op in self.operators_of(step)]

    def operators_of(self, step: Step) -> list[Operator]:
        step_id = self.step_ids[id(step)]
        return [op for name, op in self.operators.items() if name.partition(":")[0] == step_id]

    def has_store(self, name: str) -> bool:
        return name.partition(":")[0] in self.operators

    def reopen(self, names: Collection[str]) -> None:
        """Have the operators of these state stores made again when the query is next compiled."""
        steps = {name.partition(":")[0] for name in names}
        self.operators = {
            name: op for name, op in self.operators.items() if name.partition(":")[0] not in steps
        }

    def operator(self, operator_id: str, make: Callable[[StateStore], Op]) -> Op:
        if operator_id not in self.operators:
            self.operators[operator_id] = make(self.stores(operator_id))
        return self.operators[operator_id]  # type: ignore[return-value]


class Graph:
    """All streams, tables and running queries. It is the compiler's `Environment`."""

    def __init__(self, context: Context, *, bounded: bool, outer: "Graph | None" = None) -> None:
        self.context = context
        self._outer = outer  # If this graph runs one push query: the graph whose logs it reads.
        self.bounded = bounded  # The input ends, so no window needs to close before then.
        self.reads_rows_once = False  # True for a pull query, which sees each row of a table once.
        self.versioned_steps: set[int] = set()  # By `id()`: its steps that see every version.
        # By `id()`: the steps whose updates nothing reads, so that they emit only final rows.
        self.coalesced: set[int] = outer.coalesced if outer else set()
        self.keeps_order = False  # Records get positions, because some query may read logs.
        self.last_number = 0  # Of the query that was added last.
        # If all input is files: their topics, each with whether it is read in time order.
        self.file_topics: dict[str, bool] = {}
        self.nodes = Indexed[TopicNode](lambda node: [node.source.topic])
        self.queries = Indexed(_labels)
        self._order: tuple[int, list[RunningQuery]] = 0, []  # With the version of `queries`.

    def writers(self, name: str) -> list[RunningQuery]:
        if self._outer is not None:
            return self._outer.writers(name)
        return self.queries.labelled(self.nodes.get(name))

    def readers(self, name: str) -> list[RunningQuery]:
        return self.queries.labelled(name)

    def on_topic(self, topic: str) -> list[TopicNode]:
        return self.nodes.labelled(topic)

    def fed_by(self, running: RunningQuery) -> list[RunningQuery]:
        """Return the queries that read the topic which a query writes."""
        return [
            each for node in self.written_by(running) for each in self.readers(node.source.name)
        ]

    def feeding(self, running: RunningQuery) -> list[RunningQuery]:
        """Return the queries of this graph that write to a topic which a query reads."""
        topics = dict.fromkeys(self.nodes[name].source.topic for name in running.source_names)
        nodes = (node for topic in topics for node in self.on_topic(topic))
        return [each for node in nodes for each in self.queries.labelled(node)]

    def written_by(self, running: RunningQuery) -> list[TopicNode]:
        sink = running.sink
        return self.on_topic(sink.source.topic) if isinstance(sink, TopicNode) else []

    def part(self, queries: Iterable[RunningQuery]) -> "Graph":
        """Return a graph that shares some of the queries, and the nodes on the topics they use."""
        part = Graph(self.context, bounded=self.bounded, outer=self)
        part.keeps_order = self.keeps_order
        for running in sorted(queries, key=lambda each: each.number):
            part.queries[running.id] = running
            topics = (self.nodes[name].source.topic for name in running.source_names)
            read = (node for topic in topics for node in self.on_topic(topic))
            for node in (*read, *self.written_by(running)):
                part.nodes[node.source.name] = node
        return part

    def upstream_first(self) -> list[RunningQuery]:
        """Raises graphlib.CycleError if a query would read what it writes."""
        if self._order[0] != self.queries.version:
            self._order = self.queries.version, self._sorted()
        return self._order[1]

    def _sorted(self) -> list[RunningQuery]:
        order: TopologicalSorter[RunningQuery | str] = TopologicalSorter()
        for running in self.queries.values():
            order.add(running, *(self.nodes[name].source.topic for name in running.source_names))
            if isinstance(running.sink, TopicNode):
                order.add(running.sink.source.topic, running)
        return [each for each in order.static_order() if isinstance(each, RunningQuery)]

    def add(self, running: RunningQuery) -> None:
        running.number = self.last_number = self.last_number + 1
        self.queries[running.id] = running

    def step_numbers(self) -> dict[RunningQuery, int]:
        """Number the queries in the order in which a step of time reaches them: upstream first."""
        depths: dict[str, int] = {}  # Of topics.
        numbers = {}
        for running in self.upstream_first():
            topics = (self.nodes[name].source.topic for name in running.source_names)
            depth = max(depths.get(topic, 0) for topic in topics)
            numbers[running] = (depth << 32) + running.number
            if isinstance(running.sink, TopicNode):
                topic = running.sink.source.topic
                depths[topic] = max(depths.get(topic, 0), depth + 1)
        return dict(sorted(numbers.items(), key=lambda item: item[1]))

    def upstream_steps(self, step: Step) -> list[Step]:
        """Return the steps of a tree, and those of every query that feeds it."""
        found, waiting, seen = [], [step], set[str]()
        while waiting:
            found += all_steps(root := waiting.pop())
            for name in {scan.source.name for scan in scans(root)} - seen:
                seen.add(name)
                waiting += (running.query.root for running in self.writers(name))
        return found

    def extend_deduplication(self) -> None:
        """Have each source remember its records for as long as they can revise a later window.

        If the input ends, a source with no DEDUPLICATE_FOR remembers them until then.
        """
        spans: dict[str, int] = {}  # By the name of a source.
        for running in reversed(self.upstream_first()):
            span_ms = analysis.revision_span_ms(running.query)
            if isinstance(running.sink, TopicNode):
                span_ms = max(span_ms, spans.get(running.sink.source.name, 0))
            for name in running.source_names:
                spans[name] = max(span_ms, spans.get(name, 0))
        for name, span_ms in spans.items():
            if deduplicator := self.nodes[name].deduplicator:
                is_endless = self.bounded and not deduplicator.has_written_span
                deduplicator.extend(FOREVER if is_endless else span_ms)

    def trace_times(self) -> None:
        """Have a message about times name the source that they come from, not a derived one."""
        for running in self.upstream_first():
            sink, root = running.sink, running.query.root
            if isinstance(sink, TopicNode) and running.fills_own_source and not sink.source.time:
                if any(isinstance(step, StreamJoin) for step in all_steps(root)):
                    sink.guard.may_warn = False  # The join checks each of its inputs.
                else:
                    sink.guard.origin = self.nodes[scans(root)[0].source.name].guard.origin

    def may_delete(self, query: Query) -> bool:
        """Say whether a query over files can give deletions."""
        return analysis.may_delete(
            query.root, self.producer, lambda scan: len(self.on_topic(scan.source.topic)) > 1
        )

    def holds_updates(self) -> bool:
        """Say whether any query has EMIT CHANGES EVERY."""
        return bool(self.queries.labelled(_HOLDS_UPDATES))

    def has_idle_timeout(self) -> bool:
        return shortest_idle_timeout(self.queries.values()) is not None

    def guard_of(self, step: Step) -> TimestampGuard:
        guards = (self.nodes[scan.source.name].guard for scan in scans(step))
        return max(guards, key=lambda guard: (guard.max_future_ms, not guard.trusts_future))

    def is_in_time_order(self, step: Step) -> bool:
        if isinstance(step, Scan):
            source, writers = step.source, self.writers(step.source.name)
            if source.append_time or len(self.on_topic(source.topic)) > 1:
                return False
            if source.time:
                return self.file_topics.get(source.topic, False) and not writers
            is_fed_by_queries = source.derived and source.topic not in self.file_topics
            return is_fed_by_queries and all(self.is_in_time_order(w.query.root) for w in writers)
        if isinstance(step, StreamJoin) and step.kind != "INNER":
            return False
        if isinstance(step, Over) and step.looks_ahead:
            return False
        if isinstance(step, Union) or analysis.closed_windows_read(step):
            return False
        return all(self.is_in_time_order(each) for each in inputs(step) if not each.is_table)

    def file_delay_ms(self, step: Step) -> int:
        if step.is_table:
            return 0
        waits = isinstance(step, Over) and step.looks_ahead
        if self.bounded and (waits or analysis.closed_windows_read(step)):
            return FOREVER
        feeds = inputs(step)
        if isinstance(step, Scan):
            feeds = tuple(running.query.root for running in self.writers(step.source.name))
        before_ms = max(map(self.file_delay_ms, feeds), default=0)
        if isinstance(step, StreamJoin) and step.holds_file_rows:
            return FOREVER if self.bounded else before_ms + step.reach_ms * (not step.waits)
        return before_ms

    def origin(self, step: Step) -> Aggregate | None:
        return analysis.origin(step, self.producer)

    def owner(self, aggregate: Aggregate | TopN) -> RunningQuery | None:
        """Return the query whose result is an aggregate's groups, or the rows of a Top-N."""
        for running in self.queries.labelled(id(aggregate)):
            return running
        return self._outer.owner(aggregate) if self._outer else None

    def is_final(self, step: Step) -> bool:
        if self.reads_rows_once:
            return id(step) not in self.versioned_steps
        aggregate = self.origin(step) or analysis.top_n_of(step, self.producer)
        if aggregate is None:
            return False
        if isinstance(aggregate, Aggregate) and aggregate.window and aggregate.window.revise_ms:
            return False
        return aggregate.emit_final or id(aggregate) in self.coalesced

    def is_settled(self, step: Step) -> bool:
        # A sliding window is emitted once for each record that has its end time.
        window = window_of(step)
        return self.is_final(step) and (window is None or window.kind != "SLIDING")

    def producer(self, name: str) -> Query | None:
        """Return the first query that writes to a source."""
        return next((running.query for running in self.writers(name)), None)


def _labels(running: RunningQuery) -> list[Hashable]:
    """A query is found by the names that it reads, by its sink, and by its result's aggregate."""
    root = running.query.root
    return [
        *running.source_names,
        running.sink,
        id(analysis.origin(root) or analysis.top_n_of(root)),
        *([_HOLDS_UPDATES] if running.holds_updates else []),
    ]


def reachable(
    queries: Iterable[RunningQuery], neighbours: Callable[[RunningQuery], Iterable[RunningQuery]]
) -> set[RunningQuery]:
    """Return some queries, their neighbours, the neighbours of those, and so on."""
    found = set(queries)
    waiting = list(found)
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def shortest_idle_timeout(queries: Iterable[RunningQuery]) -> int | None:
    return min((timeout for each in queries for timeout in each.idle_timeouts_ms), default=None)
