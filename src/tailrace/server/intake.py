"""Takes JSON Lines, or the rows of an INSERT, into a topic, and tells what became of each."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from tailrace.backends.local.engine import DurableEngine
from tailrace.dataflow.graph import TopicNode
from tailrace.dataflow.processing_log import PROCESSING_LOG, Place
from tailrace.driver.bindings import writable_source
from tailrace.model.errors import RowsNotStored, Script, Span
from tailrace.model.records import Nulled, Record, Skip
from tailrace.plan.actions import InsertRows
from tailrace.server.receipts import Fault, Receipt, record_lines
from tailrace.server.row_reader import RowReader, text_of
from tailrace.sql.statements import InsertValues

_INPUT = "<http>"
_BYTES_PER_TURN = 2**17
_EXCERPT_BYTES = 1000  # Of a record that Kafka refuses, as it may be too large for the log too.
_LOG_BYTES = 64 * 2**20
_CREATE_LOG = f"""CREATE STREAM IF NOT EXISTS {PROCESSING_LOG} (
  REASON STRING, TOPIC STRING, POSITION STRING, MESSAGE STRING, RECORD STRING
) WITH (KAFKA_TOPIC='default_ksql_processing_log', VALUE_FORMAT='JSON', \
RETENTION_BYTES={_LOG_BYTES});"""


class _Rows:
    """The rows of an INSERT, as a cursor that knows which is in hand."""

    def __init__(self, topic: str, span: Span, records: list[Record]) -> None:
        self._topic, self._span, self._records = topic, span, records
        self._number = 0

    def __iter__(self) -> Iterator[Record]:
        for self._number, record in enumerate(self._records, 1):  # noqa: B020
            yield record

    def where(self) -> tuple[str, str, Any]:
        return self._topic, _INPUT, (self, self._number)

    def origin(self) -> tuple[int, str | None]:
        return self._number, self._span.text


class Intake:
    """Use it under the engine's lock."""

    def __init__(self, engine: DurableEngine) -> None:
        self._engine = engine
        self._receipt = Receipt()
        self._pass_on, engine.log.on_skip = engine.log.on_skip, self._count
        for statement in engine.parse(Script("<server>", _CREATE_LOG)):
            engine.execute(statement)

    def take(self, target: str, block: bytes, first_line: int) -> Receipt:
        """Process and commit whole lines. If this raises, none of them is stored."""
        topic = writable_source(self._engine.catalog, target).topic
        try:
            self._engine.atomically(partial(self._feed, topic, block, first_line))
        except RowsNotStored as error:
            self._amend(error, topic, block, first_line)
        return self._receipt

    def insert(self, statement: InsertValues) -> None:
        """Commit the rows of an INSERT. Raise if the topic has not taken them all."""
        engine, span = self._engine, statement.span
        action = engine.plan(statement)
        assert isinstance(action, InsertRows)
        target, records = action.target, engine.records(action, span)

        def put() -> None:
            self._receipt, rows = Receipt(), _Rows(target.topic, span, records)
            with self._noting(engine.graph.nodes[target.name]):
                engine.put(target.name, rows, rows)

        outcome = None
        try:
            engine.atomically(put)
        except RowsNotStored as error:
            outcome = error
        faults = self._receipt.refused.items()
        refused = {row - 1: fault.message for row, fault in faults if fault.reason != "duplicate"}
        if outcome:
            sent = [index for index in range(len(records)) if index not in refused]
            refused |= {sent[index]: message for index, message in outcome.refused.items()}
            doubts = ([sent[i] for i in each] for each in (outcome.unstored, outcome.uncertain))
            raise RowsNotStored(len(records), refused, outcome.failure, *doubts)
        if refused:
            raise RowsNotStored(len(records), refused)

    def _feed(self, topic: str, block: bytes, first_line: int) -> None:
        engine, start = self._engine, 0
        layout, reader = engine.reader(topic, RowReader)
        receipt = self._receipt = Receipt()
        with self._noting(engine.graph.on_topic(topic)[0]):
            while start < len(block):
                end = block.find(b"\n", start + _BYTES_PER_TURN) + 1 or len(block)
                batch = reader.read(block[start:end], first_line + receipt.lines)
                engine.feed(topic, _INPUT, layout, batch)
                receipt.lines += reader.lines
                receipt.records += len(batch.rows) + len(batch.unreadable)
                start = end

    def _amend(self, error: RowsNotStored, topic: str, block: bytes, first_line: int) -> None:
        """Put into the receipt what Kafka made of the records that were sent to it."""
        receipt, log = self._receipt, self._engine.log
        texts = dict(record_lines(block, first_line))
        sent = [line for line in texts if line not in receipt.refused]
        with self._noting(self._engine.graph.on_topic(topic)[0]):
            for index, message in sorted(error.refused.items()):
                text = partial(text_of, texts[sent[index]][:_EXCERPT_BYTES])
                log.cursor = Place(topic, _INPUT, sent[index], text)
                log.skip("bad", message)
            log.cursor = None
        if error.failure is None:
            return
        # The receipt now ends at the last record that is, or may be, stored.
        unstored = {sent[index] for index in error.unstored}
        stored = (line for line in sent if line not in unstored and line not in receipt.refused)
        last = max(stored, default=first_line - 1)
        receipt.failure = error.failure
        receipt.lines, receipt.records = last + 1 - first_line, bisect_right(list(texts), last)
        receipt.refused = {line: fault for line, fault in receipt.refused.items() if line <= last}
        receipt.logged = [fault for fault in receipt.logged if fault.line <= last]
        receipt.unstored = sorted(line for line in unstored if line <= last)
        receipt.uncertain = [sent[index] for index in error.uncertain]

    @contextmanager
    def _noting(self, node: TopicNode) -> Iterator[None]:
        """The engine holds entries back until the commit, when the record is no longer in hand."""
        log = self._engine.log
        held, log.on_skip = log.on_skip, partial(self._note, node, log.on_skip)
        try:
            yield
        finally:
            log.on_skip = held

    def _count(self, skip: Skip) -> None:
        self._engine.log.tally[skip.reason, skip.topic] += 1
        if self._pass_on:
            self._pass_on(skip)

    def _note(self, node: TopicNode, held: Callable[[Skip], None] | None, skip: Skip) -> None:
        name, _, line = skip.position.rpartition(":")
        if name == _INPUT:
            skip.position, is_stored = self._locate(node)
            fault, receipt = Fault(int(line), skip.reason, skip.message), self._receipt
            receipt.logged.append(fault)
            if not is_stored and not isinstance(skip, Nulled):
                receipt.refused.setdefault(fault.line, fault)
        if held:
            held(skip)

    def _locate(self, node: TopicNode) -> tuple[str, bool]:
        """Return `partition:offset` of the record in hand, and whether it is in the topic."""
        partition, following = node.partition, node.offsets[node.partition]
        # It was unreadable, and so never numbered; or it was on its way to Kafka.
        if isinstance(self._engine.log.cursor, Place) or node.log is None:
            return f"{partition}:{following}", False
        stored = [(record.partition, record.offset) for record in node.log.pending[-1:]]
        return f"{partition}:{following - 1}", stored == [(partition, following - 1)]
