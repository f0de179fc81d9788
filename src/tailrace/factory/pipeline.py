"""The whole cloud side on one machine: processor, both schedules and alerts, with no IO of its own.

One thread gives it messages and ticks. Whatever a call returns has been committed.
"""

from collections.abc import Callable, Iterable, Iterator
from math import inf
from time import monotonic
from typing import Self

from msgspec import json

from tailrace.factory.alerts.courier import Courier
from tailrace.factory.alerts.dispatcher import Dispatcher
from tailrace.factory.changes import Changes
from tailrace.factory.contract.latest import Latest
from tailrace.factory.contract.times import Clock, parse_time, system_clock
from tailrace.factory.graph.aggregator import Aggregator, Written
from tailrace.factory.graph.holes import Holes
from tailrace.factory.graph.observations import Bucket
from tailrace.factory.graph.pending import mark
from tailrace.factory.processor.processor import Delivery, Outcome, Processor
from tailrace.factory.reader import Reader
from tailrace.factory.replay import Replay
from tailrace.factory.schedule import Schedule
from tailrace.factory.settings import Settings
from tailrace.factory.stores.interfaces import Stores
from tailrace.factory.stores.layout import DAY_MS

Record = Callable[[Changes], None]  # Is called inside the commit, and may write to the stores.

_REFRESHES_PER_STEP = 50


class Pipeline:
    """Inside `with`, a thread delivers alerts. Outside, they wait for `courier.deliver()`."""

    def __init__(
        self,
        stores: Stores,
        settings: Settings | None = None,
        *,
        wall_clock: Clock = system_clock,
        tells_repeats: bool = False,
        shares_fleet: bool = False,
    ) -> None:
        """One that `shares_fleet` schedules only the factories it adopts or has messages from."""
        self.stores, self.settings = stores, (settings := settings or Settings())
        self.reader = Reader(stores, settings.bucket_minutes)
        self.processor = Processor(
            stores, settings, wall_clock=wall_clock, standalone=True, tells_repeats=tells_repeats
        )
        self.aggregator = Aggregator(stores, settings, wall_clock)
        self.courier = Courier(stores.table, settings, wall_clock)
        known = [] if shares_fleet else self.reader.factory_ids()
        self.schedule = Schedule(self._last_changes(known), settings.bucket_ms)
        self._holes = Holes(self.schedule.since_ms, settings.bucket_ms)
        self._own = self.schedule.since_ms if shares_fleet else None
        self._dispatcher = Dispatcher(stores.table, settings, wall_clock)
        self._unrefreshed: list[str] = []
        self._unmarked: list[Bucket] = []
        self._graph_due_ms: float = 0
        self._graphing: Iterator[list[Written]] | None = None
        self._tidying: Iterator[None] | None = None
        self._expired_on: int | None = None  # The day on which objects were last deleted.

    def __enter__(self) -> Self:
        self.courier.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.courier.stop()

    def ingest(
        self, bodies: Iterable[bytes | Delivery], now_ms: int, record: Record | None = None
    ) -> Changes:
        """Process messages in one commit. If this raises, none of them has been kept."""
        changes = Changes()
        with self.stores.batch():
            self._alert(self.processor.process(bodies, now_ms), now_ms, changes)
            if record:
                record(changes)
        for factory_id in changes.latest:
            self.schedule.since_ms.setdefault(factory_id, now_ms)
        self._unmarked += self._holes.opened_by(changes.accepted, now_ms)
        return self._committed(changes)

    def clear_node(self, factory_id: str, node_id: str, now_ms: int) -> Changes:
        """Drop the readings that are held for a node. Nothing changes if there are none."""
        changes = Changes()
        with self.stores.batch():
            self._alert(self.processor.clear_node(factory_id, node_id, now_ms), now_ms, changes)
        return self._committed(changes)

    def tick(
        self, now_ms: int, budget_seconds: float = inf, record: Record | None = None
    ) -> Changes:
        """Do what is due: refreshes, then buckets, then upkeep. Call it about once a second.

        With a budget it returns after about that long, and the next call goes on from there.
        """
        changes, deadline = Changes(), monotonic() + budget_seconds
        self._plan(now_ms)
        try:
            with self.stores.batch():
                while not changes.has_more and self._step(now_ms, changes):
                    changes.has_more = monotonic() >= deadline
                if record:
                    record(changes)
        except BaseException:
            self._graphing = self._tidying = None  # The marks are still there for the next run.
            raise
        return self._committed(changes)

    def replay(
        self,
        bodies: Iterable[bytes],
        *,
        finish: bool = True,
        where: Callable[[], str] | None = None,
    ) -> Iterator[Changes]:
        """Process recorded messages by their own clock, with no alerts, yielding each commit.

        `finish` also writes the bucket in progress. `where` names the message last taken.
        """
        return Replay(self.processor, self.aggregator, self.schedule).run(bodies, finish, where)

    def change_risk(self, settings: Settings) -> None:
        """Take the risk thresholds of other settings. The next tick scores each factory by them."""
        self.settings.take_risk(settings)
        self._unrefreshed = list(self.schedule.since_ms)

    def adopt(self, factory_ids: Iterable[str]) -> None:
        """Take over these factories' schedules, with the buckets that nobody has closed."""
        adopted = Schedule(self._last_changes(factory_ids), self.settings.bucket_ms)
        missed = adopted.passed(self.aggregator.wall_clock())
        self._unmarked += (bucket for minute in missed for bucket in adopted.closed(minute))
        self.schedule.since_ms |= adopted.since_ms

    def release(self, factory_ids: Iterable[str]) -> None:
        for factory_id in factory_ids:
            self.schedule.since_ms.pop(factory_id, None)
        self._unrefreshed = [it for it in self._unrefreshed if it in self.schedule.since_ms]

    def _plan(self, now_ms: int) -> None:
        delay_ms = round(self.settings.graph_delay_seconds * 1000)
        if minutes := self.schedule.passed(now_ms):
            closed = (bucket for minute in minutes for bucket in self.schedule.closed(minute))
            self._unmarked += closed
            self._unrefreshed = list(self.schedule.since_ms)
            self._graph_due_ms = min(self._graph_due_ms, minutes[-1] + delay_ms % 60_000)
            self._tidying = self._tidying or self._tidy(now_ms)
        if self._unmarked:  # In a commit of their own, and kept until it has succeeded.
            self.stores.table.put([mark(bucket, now_ms) for bucket in self._unmarked])
            self._unmarked = []
        if now_ms >= self._graph_due_ms and self._graphing is None:
            self._graphing = self.aggregator.run(now_ms, now_ms - delay_ms, only=self._own)
            self._graph_due_ms = now_ms - (now_ms - delay_ms) % 60_000 + 60_000

    def _tidy(self, now_ms: int) -> Iterator[None]:
        days, today = self.settings.object_ttl_days, now_ms // DAY_MS
        if days and self._expired_on != today:
            yield from self.stores.expire_objects(now_ms - days * DAY_MS)
            self._expired_on = today
        yield from self.stores.tidy()

    def _step(self, now_ms: int, changes: Changes) -> bool:
        """Do a little of the most urgent work, and return whether there was any."""
        if some := self._unrefreshed[:_REFRESHES_PER_STEP]:
            self._alert(self.processor.refresh(some, now_ms), now_ms, changes)
            del self._unrefreshed[:_REFRESHES_PER_STEP]
        elif self._graphing:
            if (step := next(self._graphing, None)) is None:
                self._graphing = None
            changes.add_graph(step or [])
        elif self._tidying:
            if next(self._tidying, StopIteration) is StopIteration:
                self._tidying = None
        else:
            return False
        return True

    def _alert(self, outcome: Outcome, now_ms: int, changes: Changes) -> None:
        changes.add(outcome)
        live = self._dispatcher.on_snapshots(outcome.snapshots)
        late = self._dispatcher.on_late(outcome.late, outcome.latest, now_ms)
        changes.alerts += live.logged + late.logged
        changes.ended += live.ended
        changes.has_queued |= live.has_queued or late.has_queued

    def _committed(self, changes: Changes) -> Changes:
        if changes.has_queued:
            self.courier.wake()
        return changes

    def _last_changes(self, factory_ids: Iterable[str]) -> dict[str, int]:
        items = filter(None, map(self.reader.latest, factory_ids))
        states = (json.decode(item.body, type=Latest) for item in items)
        return {it.factory_id: parse_time(it.updated_at) for it in states}
