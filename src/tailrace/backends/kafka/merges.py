"""Giving each partition of a sink one writer, so that its readers find it in time order.

Where several tasks have messages for one partition, as after PARTITION BY, one that runs ahead
would make the others' rows late for the next query. Such a query ends with a *merge*: a stage that
takes the finished messages in blocks, and writes them in the order of their senders' times.
"""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any

from confluent_kafka import Message
from msgspec import Struct, msgpack

from tailrace.backends.kafka.blocks import Idleness
from tailrace.backends.kafka.input_channels import WATERMARK, RepartitionReader
from tailrace.backends.kafka.routes import follows_sink
from tailrace.backends.kafka.senders import BlockSender, BlockTopic
from tailrace.backends.kafka.stages import Stage
from tailrace.compile.windows import grace_ms
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.limits import Outgoing
from tailrace.connectors.kafka.reader import Reader
from tailrace.connectors.kafka.wire import WindowedKeys, java_partitions
from tailrace.connectors.kafka.writer import BY_KEY
from tailrace.model.sources import Source
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.state_store import StateStore
from tailrace.plan.steps import Aggregate, Explode, Filter, Join, Rekey, all_steps, scans

_SAMPLED_MESSAGES = 64


class _SinkMessage(Struct, array_like=True, gc=False):
    """A finished message for the sink, as a row of a block."""

    key: bytes | None
    value: bytes | None
    partition: int
    time: int  # What it is ordered by.
    written_ms: int = 0  # The message's own time, if that is another.
    watermark: int = 0


def needs_merge(last: Stage, sink: Source, broker: Broker) -> bool:
    """Say whether two tasks can write to one partition of a sink in which time matters."""
    if last.partitions == 1 or (sink.is_table and sink.window is None):
        return False
    if not sink.key_columns:
        return sink.partitions < last.partitions
    steps = [step for step in all_steps(last.query.root) if not isinstance(step, Filter | Explode)]
    if sink.partitions != last.partitions or isinstance(steps[-1], Rekey):
        return True
    if last.inputs:
        types = [slot.type for slot in steps[-1].key]
        route = last.inputs[-1].route or ()
        is_keyed = isinstance(steps[-1], Aggregate) or (
            isinstance(steps[-1], Join) and steps[-1].fills_key
        )
        is_by_key = is_keyed and len(route) == len(types)
        return not (is_by_key and follows_sink(types, sink))
    source = scans(last.query.root)[0].source
    if _key_form(source) != _key_form(sink):
        return True
    return not source.derived and _has_other_partitioner(source, broker)


def _key_form(source: Source) -> object:
    """Return what decides a key's bytes. A lone column's name is not among them."""
    columns = source.key_columns
    return source.key_format, [
        (column.type, len(columns) > 1 and column.name) for column in columns
    ]


def _has_other_partitioner(source: Source, broker: Broker) -> bool:
    """Say whether a topic's latest keys are in other partitions than Java's would be.

    Producers built on librdkafka, for example, use another hash by default.
    """
    if source.window is not None:
        return False
    ends = broker.ends([(source.topic, n) for n in range(source.partitions)], stable=True)
    if not any(ends.values()):
        return False
    reader = Reader(broker)
    try:
        firsts = broker.starts(ends, 0)
        reader.add({at: max(firsts[at], end - _SAMPLED_MESSAGES) for at, end in ends.items()})
        for (_, partition), messages in reader.until(ends):
            keys = filter(None, map(Message.key, messages))
            if set(java_partitions(keys, source.partitions).values()) - {partition}:
                return True
    finally:
        reader.close()
    return False


class Forwarder(BlockSender):
    """Sends the sink's finished messages to the merge stage, in blocks.

    The row of a final window is ordered by the window's start, although it is written much later. A
    rollup that reads the sink takes that start as the row's time.
    """

    def __init__(
        self,
        stage: Stage,
        partition: int,
        guard: TimestampGuard,
        store: StateStore,
        topic: BlockTopic,
    ) -> None:
        super().__init__(stage, partition, guard, store, topic)
        self._keys, self._delay_ms = None, 0
        for step in all_steps(stage.query.root):
            if isinstance(step, Aggregate) and step.window and step.emit_final:
                self._keys = WindowedKeys(step.window)
                wait_ms = grace_ms(step.window, final=True, bounded=False)
                self._delay_ms = step.window.size_ms + wait_ms

    @property
    def _time_ms(self) -> int:
        return max(self.watermark_ms, self.input_watermark_ms - self._delay_ms)

    def take(self, messages: Iterable[Outgoing]) -> None:
        rows = list(starmap(_SinkMessage, messages))
        if self._keys is not None:
            for each in rows:
                each.written_ms, each.time = each.time, self._keys.split(each.key or b"")[1][0]
        self._assign_watermarks(rows)
        keys = {each.key or b"" for each in rows if each.partition == BY_KEY}
        found = java_partitions(keys, len(self._waiting))
        places = (found[p.key or b""] if p.partition == BY_KEY else p.partition for p in rows)
        self._distribute(rows, places)
        self._flush_if_full()


class Merger(RepartitionReader):
    """The input and the output of a merge task: it writes released messages to the sink."""

    input_watermark_ms = -1

    def __init__(
        self,
        stage: Stage,
        partition: int,
        store: StateStore,
        send: Callable[[list[Outgoing]], None],
    ) -> None:
        super().__init__(stage, [msgpack.Decoder(list[_SinkMessage]).decode], store)
        self._partition, self._send = partition, send

    def flush(self) -> None:
        """Released messages are sent at once, so there is nothing to flush."""

    def heartbeat(self, idleness: Idleness) -> None:
        """The sink is a user's topic, which holds no heartbeats."""

    def _feed(self, released: list[list[Any]]) -> None:
        rows, partition = sorted(released[0], key=WATERMARK), self._partition
        self._send([(p.key, p.value, partition, p.written_ms or p.time) for p in rows])
