"""Simulated factories as an input. They go on from what is stored, so a restart repeats nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import json

from tailrace.factory.contract.latest import Latest
from tailrace.factory.contract.times import parse_time
from tailrace.factory.edge.generators import SimulatedFactory, timeline
from tailrace.factory.live.hub import Live
from tailrace.factory.live.workers import Worker
from tailrace.factory.processor.processor import Delivery
from tailrace.factory.stores.layout import HOUR_MS

HISTORY_MS = 3 * HOUR_MS

_MOST_MS_AT_ONCE = 120_000
_REST_SECONDS = 0.2


class Simulation:
    def __init__(self, live: Live, factories: Sequence[SimulatedFactory]) -> None:
        self._live, self._factories = live, factories
        earliest_ms = live.clock() - HISTORY_MS
        self._next_ms = max([earliest_ms, *(time_ms + 1 for time_ms in self._stored_times())])

    def make_history(self) -> None:
        """Only an empty store can have its past replayed. In another, it arrives as a backlog."""
        if not self._live.reader.factory_ids():
            now_ms = self._live.clock()
            self._live.replay(self._bodies(now_ms))
            self._next_ms = now_ms

    @contextmanager
    def running(self) -> Iterator[None]:
        with Worker("simulation", self._send, self._live.health):
            yield

    def _send(self) -> float:
        now_ms = self._live.clock()
        end_ms = min(now_ms, self._next_ms + _MOST_MS_AT_ONCE)
        if deliveries := list(map(Delivery, self._bodies(end_ms))):
            self._live.ingest(deliveries).result()
        self._next_ms = max(self._next_ms, end_ms)
        return _REST_SECONDS if end_ms == now_ms else 0

    def _bodies(self, end_ms: int) -> Iterator[bytes]:
        return (json.encode(it) for _, it in timeline(self._factories, self._next_ms, end_ms))

    def _stored_times(self) -> Iterator[int]:
        for factory in self._factories:
            if item := self._live.reader.latest(factory.origin.factory_id):
                latest = json.decode(item.body, type=Latest)
                times = latest.last_factory_state_at, latest.last_infra_state_at
                yield from map(parse_time, filter(None, times))
