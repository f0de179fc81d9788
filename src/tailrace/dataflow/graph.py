"""The running queries, their state, and the streams and tables that connect them.

The graph holds all state and the generated code holds none, so the code can be generated again at
any time.
"""

from collections.abc import Callable, Hashable, Iterable
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from tailrace.compile.environment import QueryState
from tailrace.dataflow import holding_steps
from tailrace.dataflow.indexed import Indexed
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.operators.base import FOREVER, Context
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.progress import HoldingStep
from tailrace.plan import analysis
from tailrace.plan.steps import (
    Aggregate,
    Over,
    Query,
    Scan,
    Step,
    StreamJoin,
    Union,
    all_steps,
    inputs,
    scans,
    window_of,
)

if TYPE_CHECKING:
    from tailrace.dataflow.held_rows import HeldRows

_HOLDS_UPDATES = object()  # A label of the queries that have EMIT CHANGES EVERY.
_COMPUTES = object()  # With a table's name, a label of the queries that compute its rows.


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
        self.held: HeldRows | None = None  # Set while some queries wait for the end of a file.
        self.nodes = Indexed[TopicNode](lambda node: [node.source.topic])
        self.queries = Indexed(_labels)
        self._order: tuple[int, list[RunningQuery]] = 0, []  # With the version of `queries`.

    def writers(self, name: str) -> list[RunningQuery]:
        if self._outer is not None:
            return self._outer.writers(name)
        return self.queries.labelled(self.nodes.get(name))

    def readers(self, name: str) -> list[RunningQuery]:
        return self.queries.labelled(name)

    def computing(self, name: str) -> list[RunningQuery]:
        """Return the queries that join a table by time, and so have its query in their plans."""
        return self.queries.labelled((_COMPUTES, name))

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

    def is_holding(self, running: QueryState, step: Step) -> bool:
        return holding_steps.is_holding(self, running, step)

    def awaited_steps(self, running: QueryState, step: Step) -> list[HoldingStep]:
        return holding_steps.awaited_steps(self, running, step)

    def origin(self, step: Step) -> Aggregate | None:
        return analysis.origin(step, self.producer)

    def owner(self, aggregate: Aggregate) -> RunningQuery | None:
        """Return the query whose result is an aggregate's groups."""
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
        *{(_COMPUTES, table.name) for table in running.query.computed_tables},
        running.sink,
        id(analysis.origin(root)),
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
