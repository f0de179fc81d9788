"""The start of a stage that reads a source's topic."""

from collections.abc import Sequence
from typing import Any

from confluent_kafka import Message

from tailrace.backends.kafka.blocks import Idleness
from tailrace.backends.kafka.json_values import JsonValues
from tailrace.backends.kafka.source_topics import made_again
from tailrace.backends.kafka.topologies import Topology
from tailrace.connectors.kafka.records import Decoder, put_records
from tailrace.connectors.kafka.watermarks import SourceWatermarks
from tailrace.connectors.kafka.wire import label_of
from tailrace.connectors.kafka.writer_merge import WriterMerge
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.formats.schemas import Schemas
from tailrace.operators.state_store import StateStore
from tailrace.plan.steps import scans

_MESSAGES_PER_TURN = 2000


class SourceReader:
    """The input of a task that reads one partition of a source's topic."""

    time_ms = -1  # A source has no watermark from upstream; only its rows move time.

    def __init__(
        self,
        dataflow: Dataflow,
        running: RunningQuery,
        partition: int,
        start: tuple[str | None, int],
        store: StateStore,
        schemas: Schemas,
    ):
        """`start` is the topic's id and the offset, for a task that has not run before."""
        self.topic_id, self.offset = start
        scan = scans(running.query.root)[0]
        self._dataflow, self._source, self._partition = dataflow, scan.source, partition
        self.merge: WriterMerge | None = None  # It is there while several queries write the topic.
        self._watermarks = SourceWatermarks(dataflow, scan.source, schemas)
        store.keep("source", self, "offset", "topic_id", "writers")
        self._decoder = Decoder(scan.source, dataflow.log, schemas)
        if self._decoder.unpacker:
            self._decoder.unpacker.memory = store.map("unpacked", in_place=False)
        self._json: JsonValues | None = None
        [(_, consumer)] = dataflow.program.leaves(running, scan.source.name)
        if {scan.partition, scan.offset} & set(consumer.paths):
            dataflow.graph.nodes[scan.source.name].counts_offsets = True
        elif JsonValues.can_read(scan.source, dataflow):
            self._json = JsonValues(scan.source, dataflow)

    @property
    def first_needed(self) -> int:
        return self.merge.first_needed if self.merge else self.offset

    @property
    def writers(self) -> list[Any] | None:
        """How far each writer's messages have been processed. A stored name."""
        return self.merge.saved if self.merge else None

    @writers.setter
    def writers(self, saved: list[Any] | None) -> None:
        if saved is not None:
            self._merging().saved = saved

    def follow(self, topic_id: str, end: int) -> bool:
        """Go to the start of a topic that was deleted and made again. Return whether it was.

        Format 1 stored no id, so only an offset past the end can tell there.
        """
        is_new = self.offset > end if self.topic_id is None else self.topic_id != topic_id
        if is_new and self._source.is_table:
            raise made_again(self._source.topic)
        if is_new:
            self.offset, self.merge = 0, None
        self.topic_id, self.offset = topic_id, self.first_needed
        return is_new

    def expect(self, topologies: Sequence[Topology]) -> None:
        """Learn which of the service's queries write to its topic, and label their messages."""
        writers = [each for each in topologies if each.sink.topic == self._source.topic]
        stamping = (each for each in writers if each.sink.time == self._source.time)
        self._watermarks.stamping = {label for each in stamping for label in each.labels}
        labels = [label for each in writers for label in each.labels]
        if (labels or self.merge) and not self._source.is_table:
            (merge := self._merging()).expect(labels)
            if merge.labels == [b""] and merge.is_empty and merge.offset == merge.first_needed:
                self.merge = None

    def take(self, messages: list[Message]) -> bool:
        end = (messages[-1].offset() or 0) + 1
        if self.merge or (label_of(messages[-1]) and not self._source.is_table):
            messages = self._merging().add(messages, end)
        self._feed(messages)
        self.offset = end
        return False

    def reach(self, offset: int) -> bool:
        """Take the offset that its reader has come to. Return whether that let any message go."""
        self.offset = max(offset, self.offset)
        self._feed(messages := self._merging().add([], self.offset))
        return bool(messages)

    def seek(self, *, is_at_end: bool) -> bool:
        """Return True if the partition must be read from a new `offset`."""
        offset = self._merging().next_offset(is_at_end=is_at_end)
        self.offset = self._merging().offset
        return offset is not None

    def idleness(self, own: Idleness) -> Idleness:
        if self.merge is None or self.merge.is_empty:
            return own
        return Idleness.BEHIND if self.merge.has_passed_over else min(own, Idleness.CURRENT)

    def _merging(self) -> WriterMerge:
        watermarks, partitions = self._watermarks.of_messages, self._source.partitions
        self.merge = self.merge or WriterMerge(self.offset, watermarks, partitions)
        return self.merge

    def _feed(self, messages: list[Message]) -> None:
        dataflow, source, json = self._dataflow, self._source, self._json
        for start in range(0, len(messages), _MESSAGES_PER_TURN):
            some = messages[start : start + _MESSAGES_PER_TURN]
            for batch, run in json.read(some) if json else [(None, some)]:
                if batch is not None and json is not None:
                    dataflow.feed(source.topic, str(self._partition), json.layout, batch)
                else:
                    put_records(dataflow, source, self._decoder.records(self._partition, run))
