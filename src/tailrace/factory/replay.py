"""Recorded messages through the processor, by their own clock: the highest `published_at` so far.

Refreshes take their place among the messages. Buckets are only marked as the clock closes them, and
are written at the end, which gives the same items with one rollup of each.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from tailrace.factory.changes import Changes
from tailrace.factory.contract.envelope import InvalidMessage
from tailrace.factory.contract.messages import read_message
from tailrace.factory.graph.aggregator import Aggregator
from tailrace.factory.graph.observations import Bucket
from tailrace.factory.graph.pending import mark
from tailrace.factory.processor.processor import Event, Processor, Refusal
from tailrace.factory.schedule import Schedule

# A commit should bring each factory enough to fill its packs, as far as memory allows.
_FACTORY_BYTES, _LEAST_BYTES, _MOST_BYTES = 150_000, 2_000_000, 36_000_000
_REFRESH_BYTES = 700
_EVENTS_AT_ONCE = 500  # What is written for them is ten times their size.
_BUCKETS_PER_COMMIT = 1000


class Replay:
    def __init__(self, processor: Processor, aggregator: Aggregator, schedule: Schedule) -> None:
        self._processor, self._aggregator, self._schedule = processor, aggregator, schedule
        self._stores, self._now_ms = aggregator.stores, -1
        self._begin_batch()

    def run(
        self, bodies: Iterable[bytes], finish: bool, where: Callable[[], str] | None
    ) -> Iterator[Changes]:
        for body in bodies:
            try:
                message = read_message(body)
                self._processor.check_time(
                    message, now_ms := max(self._now_ms, message.published_ms())
                )
            except InvalidMessage as error:
                self._refused.append(
                    self._processor.refusal(body, error, where() if where else None)
                )
            else:
                self._now_ms, factory_id = now_ms, message.envelope.factory_id
                for minute_ms in self._schedule.passed(now_ms):
                    yield from self._fire(minute_ms)
                self._schedule.since_ms.setdefault(factory_id, now_ms)
                self._events[factory_id].append((message, now_ms))
            self._bytes += max(len(body), _REFRESH_BYTES)
            if self._is_full():
                yield self._commit()
        if finish:
            start_ms = self._now_ms - self._now_ms % self._aggregator.settings.bucket_ms
            self._closed += [Bucket(it, start_ms) for it in self._schedule.factories(self._now_ms)]
        yield self._commit()
        yield from self._graph(None if finish else max(self._now_ms, 0))

    def _fire(self, minute_ms: int) -> Iterator[Changes]:
        self._closed += self._schedule.closed(minute_ms)
        for factory_id in self._schedule.factories(minute_ms):
            self._events[factory_id].append((None, minute_ms))
            self._bytes += _REFRESH_BYTES
        if self._is_full():
            yield self._commit()

    def _is_full(self) -> bool:
        if self._bytes < _LEAST_BYTES:
            return False
        return self._bytes >= min(len(self._events) * _FACTORY_BYTES, _MOST_BYTES)

    def _begin_batch(self) -> None:
        self._events = defaultdict[str, list[Event]](list)
        self._refused: list[Refusal] = []
        self._closed: list[Bucket] = []
        self._bytes = 0

    def _commit(self) -> Changes:
        changes = Changes()
        with self._stores.batch():
            for some in _groups(self._events):
                changes.add(self._processor.apply(some, has_alerts=False))
            changes.add(self._processor.apply({}, self._refused))
            self._stores.table.put([mark(bucket, self._now_ms) for bucket in self._closed])
            self._tidy()
        self._begin_batch()
        return changes

    def _graph(self, closed_by_ms: int | None) -> Iterator[Changes]:
        steps, is_done = self._aggregator.run(self._now_ms, closed_by_ms), False
        while not is_done:
            changes, is_done = Changes(), True
            with self._stores.batch():
                for step in steps:
                    changes.add_graph(step)
                    if len(changes.graph) >= _BUCKETS_PER_COMMIT:
                        is_done = False
                        break
                self._tidy()
            yield changes

    def _tidy(self) -> None:
        for _ in self._stores.tidy():
            pass


def _groups(events: dict[str, list[Event]]) -> Iterator[dict[str, list[Event]]]:
    group, size = {}, 0
    for factory_id, own in events.items():
        group[factory_id], size = own, size + len(own)
        if size >= _EVENTS_AT_ONCE:
            yield group
            group, size = {}, 0
    yield group
