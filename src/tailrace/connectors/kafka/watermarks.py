"""The watermarks of a source's records and messages, for merging them before a query has them."""

from collections.abc import Collection, Iterable

from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

from tailrace.compile.event_time import TimeReader
from tailrace.connectors.kafka.records import Decoder
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.formats.schemas import Schemas
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.guard import TimestampGuard


class SourceWatermarks:
    """A watermark is the highest time so far, capped at the clock as stream time is."""

    def __init__(self, dataflow: Dataflow, source: Source, schemas: Schemas) -> None:
        # The labels of the writers that give each message the time which this source reads.
        self.stamping: Collection[bytes] = ()
        self._dataflow, self._source = dataflow, source
        self._guard = TimestampGuard(dataflow.context, source)
        self._guard.may_warn = False  # The source's own guard does that.
        self._times = TimeReader(source, dataflow.context) if source.time else None
        self._decoder = Decoder(source, ProcessingLog(), schemas)  # What is wrong is logged later.

    def of_records(self, records: list[Record], watermark_ms: int) -> list[int]:
        return self._running(map(self._time, records), watermark_ms)

    def of_messages(self, label: bytes, messages: list[Message], watermark_ms: int) -> list[int]:
        is_stamped = label in self.stamping and messages[0].timestamp()[0] == TIMESTAMP_CREATE_TIME
        if is_stamped or self._times is None:
            return self._running((each.timestamp()[1] for each in messages), watermark_ms)
        times = {each.offset: self._time(each) for each in self._decoder.records(0, messages)}
        return self._running((times.get(each.offset() or 0, -1) for each in messages), watermark_ms)

    def _running(self, times: Iterable[int], watermark_ms: int) -> list[int]:
        self._dataflow.context.now_ms = self._dataflow.clock()
        cap_ms, reach, watermarks = self._guard.cap_ms, self._guard.reached, []
        for time_ms in times:
            if watermark_ms < time_ms:
                watermark_ms = time_ms if time_ms <= cap_ms else max(watermark_ms, reach(time_ms))
            watermarks.append(watermark_ms)
        return watermarks

    def _time(self, record: Record) -> int:
        if self._times is None or record.deleted:
            return record.time_ms if self._times is None else -1
        names = (column.name for column in self._source.columns)
        row = dict(zip(names, record.values, strict=True))
        return self._times.peek(*self._times.arguments(row.__getitem__))
