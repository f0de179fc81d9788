"""Runs a graph of queries: takes rows in, moves time, and lets results out.

Each call that gives it input is one *turn*. A turn reads the clock once, runs generated code, and
ends by flushing the rows that operators and collectors have buffered. The code is generated again
after the graph has changed.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from decimal import localcontext
from functools import partial
from itertools import chain, count, pairwise
from operator import length_hint
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from tailrace.dataflow.clock import Clock
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.cursors import BatchCursor
from tailrace.dataflow.graph import Graph, reachable
from tailrace.dataflow.layouts import Layout
from tailrace.dataflow.origins import Origins
from tailrace.dataflow.processing_log import Cursor, Place, ProcessingLog
from tailrace.dataflow.program import Program
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.formats.moments import with_times_beside
from tailrace.formats.registry import unpacker_for
from tailrace.model.memory import MemoryBudget
from tailrace.model.positions import LAST, Arrival, Marker, Segment
from tailrace.model.records import Batch, Field, Message, Record, Unreadable
from tailrace.model.types import EXACT
from tailrace.operators.base import FOREVER, Context, Operator
from tailrace.plan.steps import Rekey

if TYPE_CHECKING:
    from tailrace.formats.messages import MessageCodec
    from tailrace.formats.unpacking import Unpacker

Reader = TypeVar("Reader")
TimeStep = Literal["tick", "finish", "files read"]

MAX_ROWS_PER_TURN = 32_768  # State in memory is measured only between turns.
_MOST_SHARED_TEXTS = 1024


def pieces_of(batch: Batch, layout: Layout) -> list[Batch]:
    """Parse the times of a reader's batch, and cut it at its unreadable lines.

    In each piece the unreadable lines come before the rows, so the processing log lists skipped
    records in the order of the input.
    """
    batch = with_times_beside(batch, layout.time_text)
    if not batch.rows or (not batch.unreadable and len(batch.rows) <= MAX_ROWS_PER_TURN):
        return [batch]
    indexes = range(len(batch.rows))
    before: dict[int, list[Unreadable]] = {at: [] for at in indexes[::MAX_ROWS_PER_TURN]}
    for bad in batch.unreadable:
        index = bisect_left(indexes, bad.line, key=lambda index: batch.origin(index)[0])
        before.setdefault(index, []).append(bad)
    return [
        batch.part(start, stop, before[start])
        for start, stop in pairwise([*sorted(before), len(indexes)])
    ]


class Dataflow:
    """A graph of running queries, with the generated code and the processing log that it uses."""

    def __init__(
        self,
        clock: Clock,
        *,
        bounded: bool = False,
        log: ProcessingLog | None = None,
        outer: Graph | None = None,
        budget: MemoryBudget | None = None,
    ) -> None:
        self.budget = budget or MemoryBudget()
        self.clock = clock
        self.is_hurried: Callable[[], bool] = bool  # Says whether queries wait for a turn to end.
        self.log = log or ProcessingLog()
        self.properties: dict[str, str] = {}
        self.context = Context(
            self.log.skip, self.log.warn, self.properties, self.log.nulled, self.log.out_of_order
        )
        self.graph = Graph(self.context, bounded=bounded, outer=outer)
        self.turns = self.changes = 0  # How many there have been.
        self.origins = Origins()
        self.on_change: list[Callable[[], None]] = []  # Each is called when the graph changes.
        self.regenerations = 0
        # Takes a turn's number of rows. It may move state out of memory, and `regenerate`.
        self.before_turn: Callable[[int], None] | None = None
        # In a worker process: moves partial aggregates' groups to its spool, as memory is full.
        self.hand_over_groups: Callable[[], None] | None = None
        self._readers: dict[tuple[str, object], tuple[Layout, Any]] = {}
        self._program: Program | None = None
        self._cap_ms = 0  # How far the latest turn could move stream time.
        # Is given each step of time, for the queries that read it later.
        self.on_step: Callable[[Segment], None] | None = None
        self.step_numbers: dict[RunningQuery, int] = {}
        self._operators: dict[RunningQuery, list[Operator]] = {}
        self._written: list[TopicNode] = []
        # Is told how many turns ran inside `running_only`, and whose state they may have changed.
        self.on_part: Callable[[int, Iterable[RunningQuery], Iterable[TopicNode]], None] | None = (
            None
        )
        self._ticked_changes = 0  # The value of `changes` at the latest tick.
        self._flushes: list[Callable[[], None]] = []
        self._codecs: dict[TopicNode, MessageCodec] = {}

    def changed(self) -> None:
        """Call after any change to the graph."""
        self._program, self.changes = None, self.changes + 1
        self._codecs.clear()
        self._readers.clear()
        for callback in self.on_change:
            callback()

    @property
    def program(self) -> Program:
        return self._program or self.compile()

    def compile(self) -> Program:
        """Generate the code of the graph as it now is, which also makes its operators."""
        if self._program is None:
            self.graph.extend_deduplication()
            self._program = self._compile(self.graph, self.graph, self.graph.nodes.values())
        return self._program

    def regenerate(self) -> None:
        """Call after some operators were taken away, to be made again from their state stores."""
        self.regenerations += 1
        program = self.compile()
        self.graph.extend_deduplication()
        if program.graph is not self.graph:  # The queries that do not run now need theirs too.
            Program(self.graph, self.log.fail)
        program.generate()
        self._list_operators(program.graph, self._written)

    @contextmanager
    def running_only(self, queries: Collection[RunningQuery]) -> Iterator[None]:
        """Promise that turns give input to no other queries, so that only their code is needed.

        Otherwise each new query that reads the logs would have the code of all others generated.
        """
        if self._program is not None or self.graph.file_topics:  # Files have no logs to read.
            yield
            return
        graph = self.graph
        fed = reachable(queries, lambda each: (q for q in graph.fed_by(each) if q.offset is None))
        written = dict.fromkeys(node for each in fed for node in graph.written_by(each))
        if any(node.deduplicator for node in written):
            graph.extend_deduplication()
        upstream = graph.part(reachable(fed, graph.feeding))
        self._program = self._compile(graph.part(fed), upstream, written)
        turns = self.turns
        try:
            yield
        finally:
            self._program = None
            if self.on_part:
                self.on_part(self.turns - turns, fed, written)

    def _compile(self, graph: Graph, upstream: Graph, written: Collection[TopicNode]) -> Program:
        """`upstream` also has all that feeds `graph`. Turns add records only to `written`."""
        for node in written:
            others = [c for c in graph.on_topic(node.source.topic) if c is not node]
            node.relay = None
            if others:
                node.relay = partial(self.relay, codec=self.codec(node), readers=others)
        self.context.bounded = graph.bounded
        self.context.is_live &= not graph.bounded
        upstream.trace_times()
        program = Program(graph, self.log.fail)
        self.step_numbers = upstream.step_numbers()
        self._list_operators(graph, written)
        return program

    def _list_operators(self, graph: Graph, written: Collection[TopicNode]) -> None:
        own = (each for each in self.step_numbers if each.id in graph.queries)
        self._operators = {each: each.all_operators() for each in own}
        self._written, self._cap_ms = list(written), FOREVER + 1  # The next turn rechecks them all.
        sinks = [running.sink for running in graph.queries.values()]
        self._flushes = [
            *(
                op.flush
                for operators in self._operators.values()
                for op in operators
                if type(op).flush is not Operator.flush
            ),
            *(node.deduplicator.flush for node in written if node.deduplicator),
            *(sink.flush for sink in sinks if isinstance(sink, Collector)),
            *(node.log.seal for node in written if node.log),
        ]

    @contextmanager
    def turn(
        self, cursor: Cursor | None = None, arrival: Arrival | None = None, *, rows: int = 1
    ) -> Iterator[Program]:
        """Run generated code. With an `arrival`, that of records which have come earlier."""
        after_ms = self.context.arrived_after_ms
        is_live, program = self.context.is_live, self._start_turn(cursor, arrival, rows)
        with localcontext(EXACT):
            try:
                yield program
                self._flush()
            finally:
                self.context.arrived_after_ms = after_ms
                self._end_turn(is_live)

    def _start_turn(self, cursor: Cursor | None, arrival: Arrival | None, rows: int) -> Program:
        if self.before_turn is not None:
            self.before_turn(rows)
        program, context = self._program or self.compile(), self.context
        context.outputs, context.held_row, self.turns = count(), None, self.turns + 1
        wall_ms = context.wall_ms
        if len(context.texts) > _MOST_SHARED_TEXTS:
            context.texts.clear()
        if arrival is None:
            context.wall_ms, context.now_ms, context.steady_ms = self.clock.read()
            context.take_position()
        else:
            context.arrival = arrival
        cap_ms, self._cap_ms = self._cap_ms, context.now_ms if context.is_capped else FOREVER
        if self._cap_ms < cap_ms or context.wall_ms < wall_ms:
            self._recheck()
        self.log.cursor, self.log.context = cursor, context
        return program

    def _flush(self) -> None:
        self.log.cursor, self.context.cause = None, (self.context.cause[0], LAST)
        for flush in self._flushes:
            flush()

    def _end_turn(self, is_live: bool) -> None:
        self.log.cursor, self.context.is_live, self.context.is_finishing = None, is_live, False

    def feed(self, topic: str, name: str, layout: Layout, batch: Batch) -> None:
        """Take in a reader's rows. `name` says where they are from, for the log."""
        for piece in pieces_of(batch, layout):
            self.feed_piece(topic, name, layout, piece)

    def feed_piece(self, topic: str, name: str, layout: Layout, piece: Batch) -> None:
        """Take in one of `pieces_of` a batch, or a batch of one record."""
        self.account(topic, name, piece)
        cursor = BatchCursor(topic, name, piece)
        rows = self.log.with_nulled(cursor.rows, piece.nulled) if piece.nulled else cursor.rows
        # This is `turn` written out, because a generator is slow beside a single record.
        is_live, program = self.context.is_live, self._start_turn(cursor, None, len(piece.rows))
        with localcontext(EXACT):
            try:
                program.row_loop((layout, piece.instants))(rows, piece.beside)
                self._flush()
            finally:
                self._end_turn(is_live)

    def reader(
        self, topic: str, kind: Callable[[tuple[Field, ...]], Reader]
    ) -> tuple[Layout, Reader]:
        """Return a reader of the fields that a topic's sources now need, and its layout."""
        if (found := self._readers.get((topic, kind))) is None:
            layout = self.program.layout(topic, rowtime=True)
            found = self._readers[topic, kind] = layout, kind(layout.fields)
        return found

    def time_reader(
        self, topic: str, kind: Callable[[tuple[Field, ...]], Reader]
    ) -> tuple[Layout, Reader]:
        """Return what `reader` does, for rows that hold nothing but their time."""
        if (found := self._readers.get((topic, (kind, "time")))) is None:
            layout = Layout(self.program.layout(topic).writers, rowtime=True, only_time=True)
            found = self._readers[topic, (kind, "time")] = layout, kind(layout.fields)
        return found

    def unpacker(self, topic: str) -> "tuple[Layout, Unpacker] | None":
        """Return what `reader` does for a topic whose format `is_unpacked`, and else None."""
        sources = [node.source for node in self.graph.on_topic(topic)]
        if not (sources and sources[0].value_format.is_unpacked):
            return None
        if (topic, unpacker_for) not in self._readers:
            layout = self.program.layout(topic, rowtime=True)
            self._readers[topic, unpacker_for] = layout, unpacker_for(layout.fields, sources[0])
        return self._readers[topic, unpacker_for]

    def account(self, topic: str, name: str, batch: Batch, lines_before: int = 0) -> None:
        """Count a batch's records, and log those that gave no row."""
        self.count_read(topic, name, len(batch.rows) + len(batch.unreadable))
        for bad in batch.unreadable:
            self.log.cursor = Place(topic, name, bad.line + lines_before, partial(str, bad.text))
            self.log.skip(bad.reason, bad.message)
        self.log.cursor = None

    def count_read(self, topic: str, name: str, records: int) -> None:
        tally = self.log.tally
        tally["read", name] += records
        tally["read from", topic] += records

    def put(self, name: str, records: Iterable[Record], cursor: Cursor | None) -> list[int]:
        """Take in records of one source, and return the indexes of those that it has left out.

        Other sources on its topic get them too.
        """
        left_out = []
        with self.turn(cursor, rows=length_hint(records, 1)) as program:
            take, relay = program.record_taker(name), self.graph.nodes[name].relay
            for index, record in enumerate(records):
                if not take(record):
                    left_out.append(index)
                if relay:
                    relay(record, is_first=False)
        return left_out

    def send(self, topic: str, message: Message, cursor: Cursor) -> None:
        """Take in one message, which each source on the topic decodes in its own format."""
        with self.turn(cursor):
            for node in self.graph.on_topic(topic):
                self._take(node, message)

    def give(self, running: RunningQuery, records: list[tuple[str, Record]]) -> None:
        """Give one query, and no other, some pairs of a source's name and a record."""
        for start in range(0, len(records), MAX_ROWS_PER_TURN):
            some = records[start : start + MAX_ROWS_PER_TURN]
            with self.turn(rows=len(some)) as program:
                for name, record in some:
                    program.record_taker(name, running)(record)

    def tick(self) -> None:
        """Apply IDLE TIMEOUT. Call it when no input is waiting."""
        if self._ticked_changes == self.changes:
            self._step_live_queries("tick")
            return
        self._ticked_changes = self.changes  # More queries may be about to be created.
        with self.running_only([q for q in self.graph.queries.values() if q.idle_timeouts_ms]):
            self._step_live_queries("tick")

    def finish(self) -> None:
        """Close every open window, upstream first."""
        self._step_live_queries("finish")

    def end_files(self) -> None:
        """Say that a run's files have been read, though more input may follow."""
        if self.graph.bounded:
            return
        was_live, self.context.is_live = self.context.is_live, False
        try:
            self._step_live_queries("files read")
        finally:
            self.context.is_live = was_live

    def finishing_order(self) -> list[Operator]:
        self.compile()
        return list(chain.from_iterable(self._operators.values()))

    def finish_some(self, places: slice) -> None:
        """Finish a part of `finishing_order`, where another process finishes the rest."""
        with self.turn():
            self.context.is_finishing = True
            for operator in self.finishing_order()[places]:
                operator.finish()

    def step_time(self, running: RunningQuery, kind: TimeStep) -> None:
        """Give one query a step of time, inside a turn."""
        context = self.context
        context.cause = (context.cause[0], self.step_numbers[running])
        for operator in self._operators[running]:
            if kind == "finish":
                operator.finish()
            elif kind == "tick":
                operator.idle(context.steady_ms)
            else:
                operator.end_files()

    def _recheck(self) -> None:
        """Operators remember how far times may go without a check. That is now less far."""
        deduplicators = filter(None, (node.deduplicator for node in self._written))
        for operator in chain(deduplicators, *self._operators.values()):
            operator.recheck()

    def _step_live_queries(self, kind: TimeStep) -> None:
        with self.turn():
            self.context.is_finishing = kind == "finish"
            if self.on_step:
                self.on_step(Segment(self.context.arrival, [], [Marker(self.context.cause, kind)]))
            for running in self._operators:
                if running.offset is None:
                    self.step_time(running, kind)

    def codec(self, node: TopicNode) -> "MessageCodec":
        if node not in self._codecs:
            from tailrace.formats.messages import MessageCodec

            writers = self.graph.writers(node.source.name)
            rekeyed = any(isinstance(each.query.root, Rekey) for each in writers)
            self._codecs[node] = MessageCodec(node.source, rekeyed=rekeyed)
        return self._codecs[node]

    def _take(self, node: TopicNode, message: Message, *, is_copy: bool = False) -> None:
        try:
            record = self.codec(node).decode(message, self.log.nulled)
        except ValueError as error:
            self.log.skip("bad", str(error))
        else:
            self.program.record_taker(node.source.name, is_copy=is_copy)(record)

    def relay(
        self,
        record: Record,
        codec: "MessageCodec",
        readers: Iterable[TopicNode],
        *,
        is_first: bool = True,
    ) -> None:
        """Encode a record, and let the other sources on its topic decode it with their columns.

        `is_first` says whether their queries get it before those of its own source.
        """
        try:
            message = codec.encode(record)
        except ValueError as error:
            self.log.skip("bad", str(error))
            return
        context, cause = self.context, self.context.cause
        for reader in readers:
            context.cause = (*cause, -1 if is_first else LAST, next(context.outputs))
            self._take(reader, message, is_copy=True)
        context.cause = cause
