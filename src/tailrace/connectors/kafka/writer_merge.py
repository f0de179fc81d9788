"""Putting a partition that several queries write back in time order.

Two INSERT INTO queries each write in time order, but one may write its whole backlog before the
other starts. So each gives its messages a *label*, in a header, and a reader merges the labels by
watermark as it would merge partitions. Messages with no label count as one more writer.

Only so many messages of a writer may wait. The reader passes over the rest, and comes back for
them, so each writer has an offset of its own. Waiting messages are read again after a restart.

A silent writer would hold the others back for ever. So the caller says when one is idle, and it
then holds back nothing that the partition had at that moment.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection
from itertools import chain
from typing import Any

from confluent_kafka import Message

from tailrace.connectors.kafka.wire import label_of
from tailrace.dataflow.merge import merged_order
from tailrace.operators.base import FOREVER

WAITING_BYTES = 32 * 2**20  # For all partitions of a topic.
_LEAST_BYTES, _BYTES_PER_MESSAGE = 2**20, 300

# It takes a label, some of that writer's messages and its watermark before them.
Watermarks = Callable[[bytes, list[Message], int], list[int]]

_OFFSET: Any = Message.offset


class _Writer:
    def __init__(self, offset: int, watermark_ms: int = -1) -> None:
        self.offset = offset  # Its messages below this are waiting, or have been released.
        self.watermark_ms = watermark_ms
        self.waiting: list[Message] = []
        self.watermarks: list[int] = []  # Of the waiting messages.
        self.size = 0  # About how many bytes they take.
        self.last = -1  # The offset of its latest message.
        self.idle_to = 0  # It does not hold back the messages below this offset.
        self.silence: range | None = None  # It is idle if it has no message at these offsets.

    @property
    def saved(self) -> list[int]:
        if self.waiting:
            return [_OFFSET(self.waiting[0]), self.watermarks[0]]
        return [self.offset, self.watermark_ms]

    def take(self, count: int) -> tuple[list[Message], list[int]]:
        taken = self.waiting[:count], self.watermarks[:count]
        del self.waiting[:count], self.watermarks[:count]
        self.size -= _size(taken[0])
        return taken


class WriterMerge:
    """Merges the writers of one partition. Read from `offset`, and ask `next_offset` after that."""

    def __init__(self, offset: int, watermarks: Watermarks, partitions: int) -> None:
        self.offset = self._seen_to = offset
        self._writers = {b"": _Writer(offset)}
        self._watermarks, self._bytes = watermarks, WAITING_BYTES // partitions

    @property
    def labels(self) -> list[bytes]:
        return list(self._writers)

    @property
    def first_needed(self) -> int:
        return min(writer.saved[0] for writer in self._writers.values())

    @property
    def has_passed_over(self) -> bool:
        return any(writer.offset < self._seen_to for writer in self._writers.values())

    @property
    def is_empty(self) -> bool:
        return self.first_needed == self._seen_to

    @property
    def saved(self) -> list[Any]:
        return [self._seen_to, [[label, *each.saved] for label, each in self._writers.items()]]

    @saved.setter
    def saved(self, saved: list[Any]) -> None:
        self._seen_to = saved[0]
        self._writers = {label: _Writer(*values) for label, *values in saved[1]}
        self.offset = self.first_needed

    def expect(self, labels: Collection[bytes]) -> None:
        """Wait for these writers, and forget any other of which nothing is left."""
        for label, writer in list(self._writers.items()):
            if (
                label
                and label not in labels
                and min(writer.idle_to, writer.saved[0]) >= self._seen_to
            ):
                del self._writers[label]
        for label in labels:
            self._writers.setdefault(label, _Writer(self._seen_to))

    def note_silence(self, label: bytes, offsets: range) -> None:
        """A writer is idle at the end of these offsets, unless it has a message among them."""
        writer = self._writers[label]
        writer.silence = offsets if writer.silence is None else writer.silence

    def add(self, messages: list[Message], end: int) -> list[Message]:
        """Take all that is between `offset` and `end`. Return the messages that may go on."""
        by_label: dict[bytes, list[Message]] = {}
        for message in messages:
            by_label.setdefault(label_of(message), []).append(message)
        for label, own in by_label.items():
            if label not in self._writers and _OFFSET(own[-1]) >= self._seen_to:
                self._writers[label] = _Writer(self._seen_to)
        for label, writer in self._writers.items():
            if self.offset <= writer.offset < end and self._has_room(writer):
                own = by_label.get(label, [])
                if own := own[bisect_left(own, writer.offset, key=_OFFSET) :]:
                    writer.watermarks += self._watermarks(label, own, writer.watermark_ms)
                    writer.waiting += own
                    writer.size += _size(own)
                    writer.watermark_ms, writer.last = writer.watermarks[-1], _OFFSET(own[-1])
                writer.offset = end
            if writer.silence is not None and writer.last >= writer.silence.start:
                writer.silence = None
            elif writer.silence is not None and writer.offset >= writer.silence.stop:
                writer.idle_to, writer.silence = writer.silence.stop, None
        self.offset, self._seen_to = end, max(self._seen_to, end)
        return self._release()

    def next_offset(self, *, is_at_end: bool) -> int | None:
        """Return where to read from instead, if another writer's messages are needed more."""
        writers = self._writers.values()
        if not is_at_end and any(w.offset == self.offset and self._has_room(w) for w in writers):
            return None
        wanted = [w.offset for w in writers if w.offset != self.offset and self._has_room(w, 4)]
        self.offset = min(wanted, default=self.offset)
        return self.offset if wanted else None

    def _has_room(self, writer: _Writer, times: int = 1) -> bool:
        return writer.size * times < max(self._bytes // len(self._writers), _LEAST_BYTES)

    def _release(self) -> list[Message]:
        """Ties go to the lower label, so the order does not depend on where polls end."""
        writers = [self._writers[label] for label in sorted(self._writers)]
        stops, cut = [], (FOREVER, 0)
        for place, own in enumerate(writers):
            stop = len(own.waiting)
            for other_place, other in enumerate(writers if stop else ()):
                by_time = bisect_right(own.watermarks, other.watermark_ms - (other_place < place))
                stop = min(stop, max(by_time, bisect_left(own.waiting, other.idle_to, key=_OFFSET)))
            stops.append(stop)
            cut = min(cut, (own.watermarks[stop], place)) if stop < len(own.waiting) else cut
        taken = [
            own.take(min(stop, bisect_right(own.watermarks, cut[0] - (place > cut[1]))))
            for place, (own, stop) in enumerate(zip(writers, stops, strict=True))
        ]
        messages = list(chain.from_iterable(own for own, _ in taken))
        order = merged_order(list(chain.from_iterable(watermarks for _, watermarks in taken)))
        return list(map(messages.__getitem__, order))


def _size(messages: list[Message]) -> int:
    return sum(map(len, messages)) + _BYTES_PER_MESSAGE * len(messages)
