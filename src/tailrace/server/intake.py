"""Takes JSON Lines into a topic, and tells what became of each line."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from msgspec import Struct, field

from tailrace.dataflow.dataflow import BatchCursor
from tailrace.dataflow.graph import TopicNode
from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.formats.json_lines import JsonReader
from tailrace.model.errors import Script
from tailrace.model.records import Skip
from tailrace.runtime.bindings import writable_source
from tailrace.runtime.durable.engine import DurableEngine

EXAMPLES = 10

_INPUT = "<http>"
_BYTES_PER_TURN = 2**17
_LOG_BYTES = 64 * 2**20
_CREATE_LOG = f"""CREATE STREAM IF NOT EXISTS {PROCESSING_LOG} (
  REASON STRING, TOPIC STRING, POSITION STRING, MESSAGE STRING, RECORD STRING
) WITH (KAFKA_TOPIC='default_ksql_processing_log', VALUE_FORMAT='JSON', \
RETENTION_BYTES={_LOG_BYTES});"""


class Fault(Struct, gc=False):
    line: int
    reason: str
    message: str


class Receipt(Struct):
    lines: int = 0  # Blank ones too.
    records: int = 0
    refused: dict[int, Fault] = {}  # By line: the records that the topic did not take.
    logged: Counter[str] = field(default_factory=Counter)  # Also what its queries left out.
    examples: list[Fault] = []


class Intake:
    """Use it under the engine's lock."""

    def __init__(self, engine: DurableEngine) -> None:
        self._engine = engine
        self._receipt = Receipt()
        self._pass_on, engine.log.on_skip = engine.log.on_skip, self._count
        for statement in engine.parse(Script("<server>", _CREATE_LOG)):
            engine.execute(statement)

    def take(self, target: str, block: bytes, first_line: int) -> Receipt:
        """Process and commit whole lines: all of them or, if this raises, none."""
        topic = writable_source(self._engine.catalog, target).topic
        self._engine.atomically(partial(self._feed, topic, block, first_line))
        return self._receipt

    def _feed(self, topic: str, block: bytes, first_line: int) -> None:
        engine, start = self._engine, 0
        layout, reader = engine.reader(topic, JsonReader)
        receipt = self._receipt = Receipt()
        # The engine holds entries back until the commit; by then the record is no longer in hand.
        held = engine.log.on_skip
        engine.log.on_skip = partial(self._note, engine.graph.on_topic(topic)[0], held)
        try:
            while start < len(block):
                end = block.find(b"\n", start + _BYTES_PER_TURN) + 1 or len(block)
                batch = reader.read(block[start:end], first_line + receipt.lines)
                engine.feed(topic, _INPUT, layout, batch)
                receipt.lines += reader.lines
                receipt.records += len(batch.rows) + len(batch.unreadable)
                start = end
        finally:
            engine.log.on_skip = held

    def _count(self, skip: Skip) -> None:
        self._engine.log.tally[skip.reason, skip.topic] += 1
        if self._pass_on:
            self._pass_on(skip)

    def _note(self, node: TopicNode, held: Callable[[Skip], None] | None, skip: Skip) -> None:
        name, _, line = skip.position.rpartition(":")
        if name == _INPUT:
            skip.position, is_stored = self._locate(node)
            fault, receipt = Fault(int(line), skip.reason, skip.message), self._receipt
            receipt.logged[skip.reason] += 1
            if len(receipt.examples) < EXAMPLES:
                receipt.examples.append(fault)
            if not is_stored:
                receipt.refused.setdefault(fault.line, fault)
        if held:
            held(skip)

    def _locate(self, node: TopicNode) -> tuple[str, bool]:
        """Return `partition:offset` of the record in hand, and whether it is in the topic."""
        partition, following = node.partition, node.offsets[node.partition]
        # It was unreadable, and so never numbered; or it was on its way to Kafka.
        if not isinstance(self._engine.log.cursor, BatchCursor) or node.log is None:
            return f"{partition}:{following}", False
        stored = [(record.partition, record.offset) for record in node.log.pending[-1:]]
        return f"{partition}:{following - 1}", stored == [(partition, following - 1)]
