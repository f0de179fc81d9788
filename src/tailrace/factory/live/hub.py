"""A running pipeline. One thread does all its work, in the order it was asked for.

Scheduled work goes in slices, so that a message waits for one slice at most. A slice is half
as long as it has had to wait, so a flood of messages still leaves it a third of the time.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from logging import getLogger
from time import monotonic
from typing import Self

from tailrace.factory.changes import Changes
from tailrace.factory.contract.times import Clock, system_clock
from tailrace.factory.live.workers import Worker
from tailrace.factory.pipeline import Pipeline
from tailrace.factory.processor.processor import Delivery
from tailrace.serving import Health

Listener = Callable[[Changes], None]

# A commit costs as much as many messages, so an input lets a trickle gather for this long.
GATHER_SECONDS = 0.02

_SLICE_SECONDS = 0.01
_TICK_SECONDS = 0.5


class Live:
    """Any thread may use it. Inside `with`, the schedules run and alerts are delivered."""

    def __init__(
        self,
        pipeline: Pipeline,
        record: Listener,
        clock: Clock = system_clock,
        health: Health | None = None,
        is_awaited: Callable[[], bool] = lambda: False,
    ) -> None:
        """`record` is given each change inside its commit. `is_awaited` says whether clients wait
        for what it records.
        """
        self.stores, self.settings, self.reader = (
            pipeline.stores,
            pipeline.settings,
            pipeline.reader,
        )
        self.clock, self.health = clock, health or Health()
        self.pipeline, self._record, self._is_awaited = pipeline, record, is_awaited
        self._listeners: list[Listener] = []
        self.observers: list[Listener] = []  # Like listeners, but no commit is hurried for them.
        self._thread = ThreadPoolExecutor(1, "pipeline")
        self._running = ExitStack()

    def __enter__(self) -> Self:
        self._running.enter_context(self.pipeline)
        self._running.enter_context(self._thread)
        self._running.enter_context(Worker("schedule", self._tick, self.health))
        self.health.watch("alert delivery", lambda: self.pipeline.courier.fault)
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def ingest(
        self,
        deliveries: Sequence[Delivery],
        also: Callable[[], None] = lambda: None,
        *,
        defers: bool = False,
    ) -> Future[Changes]:
        """Process messages, and call `also` at the end of their commit. The result comes after.

        With `defers`, the commit is left to `stores.deferral`, unless there is an alert.
        """

        def record(changes: Changes) -> None:
            self._record(changes)
            also()

        def ingest() -> Changes:
            if not (defers and (deferral := self.stores.deferral)):
                return self.pipeline.ingest(deliveries, self.clock(), record)
            with deferral.deferred():
                changes = self.pipeline.ingest(deliveries, self.clock(), record)
            if changes.alerts or changes.ended or changes.has_queued or self._listeners:
                deferral.commit()
            return changes

        return self._change(ingest)

    def is_watched(self) -> bool:
        """Say whether a page or a query waits for the next message."""
        return bool(self._listeners) or self._is_awaited()

    def clear_node(self, factory_id: str, node_id: str) -> Future[Changes]:
        return self._change(lambda: self.pipeline.clear_node(factory_id, node_id, self.clock()))

    def replay(self, bodies: Iterable[bytes]) -> None:
        """Process past messages by their own clock, in one commit. Call it before `with`."""
        with self.stores.batch():
            for changes in self.pipeline.replay(bodies, finish=False):
                self._record(changes)

    def in_turn(self, work: Callable[[], object]) -> None:
        """Do something on the pipeline's thread, the only one that may use `pipeline`."""
        self._thread.submit(work).result()

    @contextmanager
    def subscribe(self, listener: Listener) -> Iterator[None]:
        """Call the listener after each commit, on the pipeline's thread. It must not wait."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def _tick(self) -> float:
        asked_at = monotonic()

        def tick() -> Changes:
            seconds = max(_SLICE_SECONDS, (monotonic() - asked_at) / 2)
            return self.pipeline.tick(self.clock(), seconds, self._record)

        return 0 if self._change(tick).result().has_more else _TICK_SECONDS

    def _change(self, work: Callable[[], Changes]) -> Future[Changes]:
        return self._thread.submit(lambda: self._announced(work()))

    def _announced(self, changes: Changes) -> Changes:
        if changes.accepted or changes.refused or changes.latest or changes.graph:
            for listener in [*self.observers, *self._listeners]:
                try:
                    listener(changes)
                except Exception:  # The commit stands, so the sender must still hear of it.
                    getLogger(__name__).exception("A listener has missed a change.")
        return changes
