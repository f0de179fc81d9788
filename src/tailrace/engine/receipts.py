"""Inserts that tell what became of each record, as a client over the network needs."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

from msgspec import Struct

from tailrace.dataflow.processing_log import Cursor, Observer, Place
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Backend
from tailrace.engine.turns import LineStep
from tailrace.model.errors import DataError, RowsNotStored
from tailrace.model.records import Batch, Field, Nulled, Record, Skip

INPUT = "<http>"
_EXCERPT_BYTES = 1000  # Of a record that Kafka refuses, as it may be too large for the log too.


class Fault(Struct, gc=False):
    line: int
    reason: str
    message: str


class Receipt(Struct):
    """Each record among the first `lines` lines is stored, unless it is listed here."""

    lines: int = 0  # Blank ones too.
    records: int = 0
    refused: dict[int, Fault] = {}  # By line: the records that the topic did not take.
    logged: list[Fault] = []  # Those, and also what its queries left out.
    nulled: list[Fault] = []  # The values that were left out of records that it took.
    # Only Kafka can fail after it has stored some of the lines. No later line is stored then.
    failure: DataError | None = None
    unstored: list[int] = []
    uncertain: list[int] = []  # Kafka was sent these, and did not answer.

    def note(self, node: TopicNode, cursor: Cursor, entry: Skip) -> str:
        """List a log entry about the record in hand, and return its `partition:offset`."""
        line = cursor.origin()[0]
        self.logged.append(fault := Fault(line, entry.reason, entry.message))
        partition, offset = node.partition, node.offsets[node.partition]
        latest: list[Record] = []
        # A line that was unreadable has taken no offset, and Kafka gives out offsets itself.
        if not isinstance(cursor, Place) and node.log is not None:
            offset, latest = offset - 1, list(node.log.pending[-1:])
        is_stored = [(record.partition, record.offset) for record in latest] == [
            (partition, offset)
        ]
        if isinstance(entry, Nulled):
            self.nulled.append(fault)
        elif not is_stored:
            self.refused.setdefault(line, fault)
        return f"{partition}:{offset}"


class LineReader(Protocol):
    @property
    def lines(self) -> int:
        """How many the latest block had."""

    def read(self, block: bytes, first_line: int, /) -> Batch: ...


def insert_lines(
    backend: Backend,
    topic: str,
    step: LineStep,
    first_line: int,
    reader_type: Callable[[tuple[Field, ...]], LineReader],
) -> Receipt:
    """Process and commit whole lines. If this raises, none of them is stored."""
    receipt = Receipt()

    def feed() -> None:
        nonlocal receipt
        feed_lines(backend, topic, step, first_line, reader_type, receipt := Receipt())

    try:
        backend.atomically(feed)
    except RowsNotStored as error:
        texts = dict(record_lines(step.taken, first_line))
        amend(receipt, error, backend, topic, texts, first_line)
    return receipt


def feed_lines(
    backend: Backend,
    topic: str,
    step: LineStep,
    first_line: int,
    reader_type: Callable[[tuple[Field, ...]], LineReader],
    receipt: Receipt,
) -> Receipt:
    """Process whole lines, and fill in a new receipt. Call it inside `Backend.atomically`."""
    dataflow = backend.intake(topic)
    layout, reader = dataflow.reader(topic, reader_type)
    with dataflow.log.observed_by(observer(backend, topic, receipt)):
        for lines in step:
            batch = reader.read(lines, first_line + receipt.lines)
            dataflow.feed(topic, INPUT, layout, batch)
            receipt.lines += reader.lines
            receipt.records += len(batch.rows) + len(batch.unreadable)
    return receipt


def record_lines(block: bytes, first_line: int) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, with its number."""
    for number, line in enumerate(block.split(b"\n"), first_line):
        if line.decode("utf-8-sig", "replace").strip():
            yield number, line


def observer(backend: Backend, topic: str, receipt: Receipt) -> Observer:
    return partial(receipt.note, backend.dataflow.graph.on_topic(topic)[0])


def amend(
    receipt: Receipt,
    error: RowsNotStored,
    backend: Backend,
    topic: str,
    texts: dict[int, bytes],
    first_line: int,
    row_lines: Sequence[int] = (),
) -> None:
    """Put into a receipt what Kafka made of the records that were sent to it.

    `row_lines` has each row's line, if a line can give several rows.
    """
    log, sent = backend.dataflow.log, [n for n in row_lines or texts if n not in receipt.refused]
    with log.observed_by(observer(backend, topic, receipt)):
        for index, message in sorted(error.refused.items()):
            text = partial(texts[sent[index]][:_EXCERPT_BYTES].decode, errors="replace")
            log.cursor = Place(topic, INPUT, sent[index], text)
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
