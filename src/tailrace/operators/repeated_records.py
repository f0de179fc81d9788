"""DEDUPLICATE_BY='*': a record is dropped if one with the same time and values was seen.

Time is cut into *spans* of 15 minutes, and each span remembers its records series by series. A
record is two numbers there: its offset from the span's start, and its *mark*, which stands for its
values. A series' newest records are in its *tail*. A full tail is compressed to a *page*, which is
written once. So a record costs a few bytes, and a commit writes one small entry for each series.

A record that is later than all others of its series and span is new, and needs no search. A span is
forgotten once no record for it has arrived for the DEDUPLICATE_FOR time, by the clock.
"""

import zlib
from array import array
from collections.abc import Iterator
from hashlib import blake2b
from struct import Struct
from typing import Any

from tailrace.model.sources import Deduplication
from tailrace.operators.base import FOREVER, Context, Operator
from tailrace.operators.coarse_clocks import TICKS_MS, CoarseClocks
from tailrace.operators.map_series import Map, stable_items
from tailrace.operators.state_store import Serde, StateStore

SPAN_MS = 900_000
# A tail has an offset and a mark for each record, and ends with the latest record of its series in
# the span. With this many numbers it is full.
FULL_TAIL = 2 * 41

_USUAL_DELAY_MS = 10_000  # A span stays in memory for this long after its end.
_RECORD = Struct("dd")
_TAIL = Serde(array.tobytes, lambda key, data: array("d", data))
_RANGES = -1  # In place of a page's number: the lowest and the highest offset of each page.


def digest_of(*values: object) -> float:
    """Return a mark for any values. It is the same in every process, which `hash` is not."""
    return float(int.from_bytes(blake2b(ascii(values).encode(), digest_size=6).digest()))


class RepeatedRecords(Operator):
    """The loop appends a record that is in order to its tail, or else asks `is_new`."""

    message = "An earlier record had the same time and values."

    def __init__(self, rule: Deduplication, context: Context, store: StateStore) -> None:
        self.rule, self.is_on_disk, self._context = rule, store.is_on_disk, context
        self.has_written_span, self._store = True, store
        self._tails = store.series("tails", in_place=True, serde=_TAIL)
        self._pages = store.series("pages", in_place=False)
        self._used = store.map("used", in_place=False)  # When each span last had a record.
        # Only a SIGNALS stream has `unless`. Any other stream's equal records are always repeats.
        self._coarse = CoarseClocks(store) if rule.unless else None
        self._sweep_at_ms, self._for_ms = 0, rule.for_ms
        # The span of the latest record, and its tails by series.
        self.low_ms = self.high_ms = 0
        self.tails: Map = {}

    def suits(self, rule: Deduplication, time_path: tuple[str, ...]) -> bool:
        return rule == self.rule

    def extend(self, for_ms: int) -> None:
        """Keep spans for as long as a repeat could revise a window, unless a time is written."""
        self._for_ms = max(self.rule.for_ms, 0 if self.has_written_span else for_ms)

    def locate(self, time_ms: int) -> None:
        """Make a record's span the current one."""
        self.low_ms = low_ms = time_ms - time_ms % SPAN_MS
        self.high_ms, self.tails = low_ms + SPAN_MS, self._tails.at(low_ms)
        # It is rounded up, so that it is seldom written.
        now_ms = self._context.now_ms
        if self._used.get(low_ms, -FOREVER) < now_ms:
            self._used[low_ms] = now_ms + min(SPAN_MS, self.rule.for_ms // 16)

    def is_new(self, series: Any, offset_ms: float, mark: float) -> bool:
        """Remember a record of the current span, unless it is a repeat."""
        tail = self.tails.get(series)
        newest_ms = -1 if tail is None else tail[-2]
        is_new = self._remember(series, tail, offset_ms, mark)
        if self._coarse is None or offset_ms % TICKS_MS[0] or 0 <= newest_ms < offset_ms:
            return is_new
        span = range(self.low_ms, self.high_ms)
        return self._coarse.keeps(
            series, span.start + int(offset_ms), span.start + int(newest_ms), span, is_new=is_new
        )

    def _remember(
        self, series: Any, tail: "array[float] | None", offset_ms: float, mark: float
    ) -> bool:
        if tail is None:
            self.tails[series] = array("d", (offset_ms, mark))
            return True
        if offset_ms <= tail[-2] and self._was_seen(series, tail, offset_ms, mark):
            return False
        if len(tail) >= FULL_TAIL:
            self._add_page(series, tail)
        at = len(tail) if offset_ms >= tail[-2] else 0
        tail[at:at] = array("d", (offset_ms, mark))
        return True

    def flush(self) -> None:
        self.low_ms = self.high_ms = 0  # So each batch notes the spans that it uses.
        now_ms = self._context.now_ms
        if now_ms >= self._sweep_at_ms and not self._context.bounded:
            self._sweep_at_ms = now_ms + min(SPAN_MS, self.rule.for_ms // 16)
            for low_ms, used_ms in stable_items(self._used):
                if used_ms + self._for_ms <= now_ms:
                    self._tails.drop(low_ms)
                    self._pages.drop(low_ms)
                    del self._used[low_ms]
        self._tails.release_before(now_ms - SPAN_MS - _USUAL_DELAY_MS)

    def snapshot(self) -> Iterator[object]:
        for series in (self._tails, self._pages):
            for low_ms, entries in series.between():
                yield from ((low_ms, key, list(value)) for key, value in entries.items())
        if self._coarse:
            yield from self._coarse.runs.items()

    def _was_seen(self, series: Any, tail: "array[float]", offset_ms: float, mark: float) -> bool:
        record = _RECORD.pack(offset_ms, mark)
        if _holds(tail.tobytes(), record):
            return True
        if (pages := self._pages.get(self.low_ms)) is None:
            return False
        return any(
            low_ms <= offset_ms <= high_ms
            and _holds(zlib.decompress(pages[series, number]), record)
            for number, (low_ms, high_ms) in enumerate(pages.get((series, _RANGES), ()))
        )

    def _add_page(self, series: Any, tail: "array[float]") -> None:
        pages, offsets = self._pages.at(self.low_ms), tail[:-2:2]
        self._store.write_through(pages)
        ranges = pages.get((series, _RANGES), [])
        pages[series, len(ranges)] = _compressed(tail[:-2].tobytes())
        pages[series, _RANGES] = [*ranges, [int(min(offsets)), int(max(offsets))]]
        del tail[:-2]
        self._pages.release_before(FOREVER)  # Pages are seldom read, and so are not cached.


def _compressed(page: bytes) -> bytes:
    """A page is under 1 KB. Setting up zlib's usual 256 KB takes longer than compressing it."""
    compressor = zlib.compressobj(level=1, wbits=10, memLevel=3)
    return compressor.compress(page) + compressor.flush()


def _holds(records: bytes, record: bytes) -> bool:
    at = records.find(record)
    while at > 0 and at % _RECORD.size:  # It has matched the end of one and the start of the next.
        at = records.find(record, at + 1)
    return at >= 0
