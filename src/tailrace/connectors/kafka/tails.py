"""Following whole topics from one process: every partition of some sources, in time order.

A partition that has nothing waiting holds the others back only while Kafka has more of it to give.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from operator import itemgetter
from time import sleep

from tailrace.compile.event_time import TimeReader
from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.reader import Reader
from tailrace.connectors.kafka.records import Decoder
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.merge import merged_order, take_ready
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.base import FOREVER
from tailrace.operators.guard import TimestampGuard

_WAITING_RECORDS = 10_000  # Of a partition, before it is left until the others have caught up.
_REST_SECONDS = 0.005
_WATERMARK = itemgetter(0)

Run = tuple[Source, list[Record]]


class _Partition:
    def __init__(self, offset: int) -> None:
        self.waiting: list[tuple[int, Source, Record]] = []  # Each with the highest time up to it.
        self.watermark_ms = -1
        self.bound_ms = -1  # The watermark while Kafka has more of it, and else FOREVER.
        self.offset = offset  # To go on from, while it is not being read.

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
    ) -> None:
        self.source = source
        self.partitions = {place: _Partition(offset) for place, offset in starts.items()}
        self._history, self._ends = history or {}, ends
        self._dataflow, self.decoder = dataflow, Decoder(source, dataflow.log, broker.schemas)
        self._guard = TimestampGuard(dataflow.context, source)
        self._guard.may_warn = False  # The source's own guard does that.
        self._times = TimeReader(source, dataflow.context) if source.time else None
        self._reader = Reader(broker)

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
        self._dataflow.context.now_ms = self._dataflow.clock()
        for place, messages in reader.poll():
            if self._ends is not None:
                messages = [each for each in messages if (each.offset() or 0) < self._ends[place]]
            self._add(place, self.decoder.records(place[1], messages))
        for place, partition in self.partitions.items():
            is_dry = place in reader.at_end and reader.is_drained and self._ends is None
            partition.bound_ms = (
                FOREVER if is_dry or self._has_ended(place) else partition.watermark_ms
            )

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

    def _add(self, place: Place, records: list[Record]) -> None:
        partition, first = self.partitions[place], self._history.get(place, 0)
        watermark_ms, cap_ms = partition.watermark_ms, self._guard.cap_ms
        offset, shared_ms = -1, watermark_ms
        for record in records:
            if record.offset >= first and watermark_ms < (time_ms := self._time(record)):
                reached_ms = time_ms if time_ms <= cap_ms else self._guard.capped(time_ms)
                watermark_ms = max(watermark_ms, reached_ms)
            if record.offset != offset:  # The records of one message are taken together.
                offset, shared_ms = record.offset, watermark_ms
            partition.waiting.append((shared_ms, self.source, record))
        partition.watermark_ms = watermark_ms

    def _time(self, record: Record) -> int:
        if self._times is None or self.source.time is None or record.deleted:
            return record.time_ms if self._times is None else -1
        row = dict(zip((column.name for column in self.source.columns), record.values, strict=True))
        return self._times.peek(*self._times.arguments(row.__getitem__))


class Tail:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = sorted(parts, key=lambda part: not part.source.is_table)  # They win ties.
        self.is_current = False  # It has given all that Kafka has, or all up to its ends.

    def take(self) -> list[Run]:
        """Return the records that may be taken now. It does not wait."""
        for part in self.parts:
            part.poll()
        ready, lowest_ms = take_ready([each for p in self.parts for each in p.partitions.values()])
        self.is_current = lowest_ms == FOREVER
        entries = list(chain(*ready))
        taken = map(entries.__getitem__, merged_order(list(map(_WATERMARK, entries))))
        runs = (list(run) for _, run in groupby(taken, lambda entry: entry[1].name))
        return [(run[0][1], [record for *_, record in run]) for run in runs]

    def rest(self) -> None:
        sleep(_REST_SECONDS)

    def close(self) -> None:
        for part in self.parts:
            part.close()
