"""Following whole topics from one process: every partition of some sources, in time order.

A partition that has nothing waiting holds the others back only while Kafka has more of it to give.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from time import sleep
from typing import Any

from confluent_kafka import Message

from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.reader import OnGap, Reader
from tailrace.connectors.kafka.records import Decoder
from tailrace.connectors.kafka.watermarks import SourceWatermarks
from tailrace.connectors.kafka.wire import label_of
from tailrace.connectors.kafka.writer_merge import WriterMerge
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.merge import merged_order, take_ready
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.base import FOREVER

_WAITING_RECORDS = 10_000  # Of a partition, before it is left until the others have caught up.
_REST_SECONDS = 0.005
_WATERMARK, _OFFSET = itemgetter(0), attrgetter("offset")
_MESSAGE_OFFSET: Any = Message.offset

Run = tuple[Source, list[Record]]


class _Partition:
    def __init__(self, offset: int) -> None:
        self.waiting: list[tuple[int, Source, Record]] = []  # Each with the highest time up to it.
        self.watermark_ms = -1
        self.bound_ms = -1  # The watermark while Kafka has more of it, and else FOREVER.
        self.offset = offset  # To go on from, while it is not being read.
        self.merge: WriterMerge | None = None

    def take(self, limit_ms: int) -> list[tuple[int, Source, Record]]:
        stop = bisect_right(self.waiting, limit_ms, key=_WATERMARK)
        taken, self.waiting[:stop] = self.waiting[:stop], []
        return taken


class Part:
    """One source of a tail. Records below `history` come first, and those from `ends` on never."""

    def __init__(
        self,
        broker: Broker,
        dataflow: Dataflow,
        source: Source,
        starts: Mapping[Place, int],
        *,
        history: Mapping[Place, int] | None = None,
        ends: Mapping[Place, int] | None = None,
        merges_writers: bool = False,
        on_gap: OnGap | None = None,
    ) -> None:
        """With `merges_writers`, a partition's records may not come in the order of offsets."""
        self.source = source
        self.partitions = {place: _Partition(offset) for place, offset in starts.items()}
        self._history, self._ends = history or {}, ends
        self.wants: Callable[[Message], bool] | None = None  # If set, others are passed over.
        self._merges_writers = merges_writers
        self.decoder = Decoder(source, dataflow.log, broker.schemas)
        self.watermarks = SourceWatermarks(dataflow, source, broker.schemas)
        self._reader = Reader(broker, on_gap)

    def poll(self) -> None:
        reader = self._reader
        for place, partition in self.partitions.items():
            if place in reader.offsets:
                partition.offset = reader.offsets[place]
            wanted = not self._has_ended(place) and len(partition.waiting) < _WAITING_RECORDS
            if place in reader.offsets and not wanted:
                reader.remove(place)
            elif place not in reader.offsets and wanted:
                reader.add({place: partition.offset})
        polled: dict[Place, list[Message]] = {place: [] for place in reader.offsets}
        for place, messages in reader.poll():
            polled[place] += messages
        for place, messages in polled.items():
            if self._ends is not None:
                del messages[bisect_left(messages, self._ends[place], key=_MESSAGE_OFFSET) :]
            elif self._merges_writers:
                messages = self._merge_writers(place, messages)
            if messages := list(filter(self.wants, messages)) if self.wants else messages:
                self._add(place, self.decoder.records(place[1], messages))
        for place, partition in self.partitions.items():
            is_dry = place in reader.at_end and reader.is_drained and self._ends is None
            is_dry = is_dry and (partition.merge is None or partition.merge.is_empty)
            partition.bound_ms = (
                FOREVER if is_dry or self._has_ended(place) else partition.watermark_ms
            )

    def reached(self) -> dict[Place, int]:
        """Return the offset of each partition below which all records have been taken."""
        ends = self._ends or {}
        return {
            place: each.waiting[0][2].offset
            if each.waiting
            else min(self._reader.offsets.get(place, each.offset), ends.get(place, FOREVER))
            for place, each in self.partitions.items()
        }

    def grow(self, partitions: int) -> None:
        """Also read the partitions that the topic has gained, from their start."""
        for number in range(len(self.partitions), partitions):
            self.partitions[self.source.topic, number] = _Partition(0)

    def is_history(self, record: Record) -> bool:
        return record.offset < self._history.get((self.source.topic, record.partition), 0)

    def close(self) -> None:
        self._reader.close()

    def _has_ended(self, place: Place) -> bool:
        offset = self._reader.offsets.get(place, self.partitions[place].offset)
        return self._ends is not None and offset >= self._ends[place]

    def _merge_writers(self, place: Place, messages: list[Message]) -> list[Message]:
        """Return those that may go on. At the end of the partition, no writer is waited for."""
        reader, partition = self._reader, self.partitions[place]
        if partition.merge is None and messages and label_of(messages[-1]):
            start, watermarks = messages[0].offset() or 0, self.watermarks.of_messages
            partition.merge = WriterMerge(start, watermarks, len(self.partitions))
        if (merge := partition.merge) is None:
            return messages
        end, is_at_end = reader.offsets[place], place in reader.at_end
        for label in merge.labels if is_at_end else ():
            merge.note_silence(label, range(end, end))
        released = merge.add(messages, end)
        if (offset := merge.next_offset(is_at_end=is_at_end)) is not None:
            reader.remove(place)
            reader.add({place: offset})
        return released

    def _add(self, place: Place, records: list[Record]) -> None:
        partition, first = self.partitions[place], self._history.get(place, 0)
        old = bisect_left(records, first, key=_OFFSET) if first else 0
        watermarks = [partition.watermark_ms] * old
        watermarks += self.watermarks.of_records(records[old:], partition.watermark_ms)
        offset, shared_ms = -1, -1
        for record, watermark_ms in zip(records, watermarks, strict=True):
            if record.offset != offset:  # The records of one message are taken together.
                offset, shared_ms = record.offset, watermark_ms
            partition.waiting.append((shared_ms, self.source, record))
        partition.watermark_ms = watermarks[-1] if records else partition.watermark_ms


class Tail:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = sorted(parts, key=lambda part: not part.source.is_table)  # They win ties.
        self.is_current = False  # It has given all that Kafka has, or all up to its ends.

    def take(self) -> list[Run]:
        """Return the records that may be taken now. It does not wait."""
        self.fetch()
        return self.take_fetched(FOREVER)

    def fetch(self) -> None:
        for part in self.parts:
            part.poll()
        self.is_current = self.watermark_ms == FOREVER

    @property
    def watermark_ms(self) -> int:
        return min((each.bound_ms for each in self._partitions()), default=FOREVER)

    @property
    def waiting_count(self) -> int:
        return sum(len(each.waiting) for each in self._partitions())

    def take_fetched(self, limit_ms: int) -> list[Run]:
        ready, _ = take_ready(self._partitions(), limit_ms)
        entries = list(chain(*ready))
        taken = map(entries.__getitem__, merged_order(list(map(_WATERMARK, entries))))
        runs = (list(run) for _, run in groupby(taken, lambda entry: entry[1].name))
        return [(run[0][1], [record for *_, record in run]) for run in runs]

    def _partitions(self) -> list[_Partition]:
        return [each for part in self.parts for each in part.partitions.values()]

    def rest(self) -> None:
        sleep(_REST_SECONDS)

    def close(self) -> None:
        for part in self.parts:
            part.close()
