"""Open queries. A step gives some rows and takes a bounded time; the client sets the pace."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import count
from time import monotonic
from typing import Any

from tailrace.backends.local.engine import DurableEngine
from tailrace.engine.pull import pull
from tailrace.model.errors import DataError
from tailrace.plan.actions import PullQuery
from tailrace.plan.steps import Query, scans
from tailrace.server.rows import tuple_collector
from tailrace.server.service import Service
from tailrace.state.logs import Block

_STEP_SECONDS = 0.005
_TICK_SECONDS = 0.1

_pull_numbers = count()


class Cursor(ABC):
    id: str

    def __init__(self, service: Service, query: Query) -> None:
        self.query = query
        self.is_done = False
        self.is_waiting = False  # It has read all there is, and will be woken.
        self.patience_seconds: float | None = None  # How long it may wait without a step.
        self._service = service
        self._rows: list[Any] = []
        self.collector = tuple_collector(query, self._rows.extend)

    @abstractmethod
    def step(self) -> None:
        """This takes the engine's lock."""

    def drain(self) -> list[Any]:
        rows = self._rows.copy()
        self._rows.clear()
        return rows


class PullCursor(Cursor):
    def __init__(self, service: Service, engine: DurableEngine, action: PullQuery) -> None:
        super().__init__(service, action.query)
        self.id = f"PULL_{next(_pull_numbers)}"
        self._node = engine.graph.nodes[scans(action.query.root)[0].source.name]
        self._chunks = pull(engine, action, self.collector, engine.pulled_records(action))
        self._advance()  # For a lookup, this is all.

    def step(self) -> None:
        name = self._node.source.name
        with self._service.using() as engine:
            if engine.graph.nodes.get(name) is self._node:
                self._advance()
                return
        raise DataError(f"{name} was dropped or reloaded while it was being read.")

    def _advance(self) -> None:
        deadline = monotonic() + _STEP_SECONDS
        self.is_done = not any(monotonic() > deadline for _ in self._chunks)


class PushCursor(Cursor):
    def __init__(
        self,
        service: Service,
        engine: DurableEngine,
        query: Query,
        start_ms: int | None,
        wake: Callable[[], object],
    ) -> None:
        super().__init__(service, query)
        self.follower = engine.follow(query, self.collector, start_ms)
        self.id = self.follower.running.id
        is_woken = bool(self.follower.position.blocks)  # One that reads Kafka has to ask.
        if self.follower.has_idle_timeout or not is_woken:
            self.patience_seconds = _TICK_SECONDS
        self._wake = wake

    def step(self) -> None:
        # Rows that a client has been waiting for leave at once. A backlog goes in larger pieces.
        deadline = monotonic() + (0 if self.is_waiting else _STEP_SECONDS)
        while True:
            block, now_ms = self._fetch()
            if block is None:
                break
            self.follower.take(block)
            if monotonic() > deadline:
                break
        self.is_waiting, self.is_done = block is None, self.follower.is_done
        if self.is_waiting and self.follower.has_idle_timeout and not self.is_done:
            self.follower.dataflow.tick(now_ms)
            self.is_done = self.follower.is_done

    def close(self, engine: DurableEngine) -> None:
        self._service.wakeups.forget(self.follower)
        engine.stop(self.follower.running)

    def _fetch(self) -> tuple[Block | None, int]:
        with self._service.using() as engine:
            try:
                block = engine.fetch(self.follower)
            except DataError as error:  # Raised in here, it would undo the transaction.
                overtaken = error
            else:
                if block is None and not self.follower.is_done:
                    self._service.wakeups.once(self.follower, self._wake)
                return block, engine.clock()
        raise overtaken
