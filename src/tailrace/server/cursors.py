"""Open queries. A step gives some rows and takes a bounded time; the client sets the pace."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import count
from threading import Lock
from time import monotonic
from typing import Any

from tailrace.dataflow.open_windows import open_window
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.engine.backend import Chunk
from tailrace.engine.engine import Engine
from tailrace.model.errors import DataError
from tailrace.plan.actions import PullQuery
from tailrace.plan.steps import Query
from tailrace.server.replies import Refusal
from tailrace.server.rows import tuple_collector
from tailrace.server.service import Service

_STEP_SECONDS = 0.005
_POLL_SECONDS = 0.1

_pull_numbers = count()


def new_pull_id() -> str:
    return f"PULL_{next(_pull_numbers)}"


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
        """Make some more rows. Call it in a thread."""

    def drain(self) -> list[Any]:
        rows = self._rows.copy()
        self._rows.clear()
        return rows


class PullCursor(Cursor):
    """A pull query. Its steps do not take the engine's lock."""

    def __init__(self, service: Service, engine: Engine, action: PullQuery) -> None:
        super().__init__(service, action.query)
        self.id = new_pull_id()
        self.pull = engine.pulls.open(action, self.collector, service.limits.query_seconds)
        self.is_done = self.pull is None  # A lookup has been answered by now.
        self._stepping = Lock()

    def step(self) -> None:
        assert self.pull is not None
        deadline = monotonic() + _STEP_SECONDS
        with self._stepping:
            self.is_done = not any(monotonic() > deadline for _ in self.pull.steps())

    def close(self) -> None:
        """Release the snapshot. A step may still be running, in another thread."""
        assert self.pull is not None
        with self._stepping:
            self.pull.close()


class PushCursor(Cursor):
    def __init__(
        self,
        service: Service,
        engine: Engine,
        query: Query,
        start_ms: int | None,
        wake: Callable[[], object],
        check: Callable[[], None],
    ) -> None:
        """`check` raises a Refusal once the client may no longer read the query's sources."""
        super().__init__(service, query)
        self._check = check
        log = ProcessingLog()
        log.on_skip = lambda entry: None  # With a listener, it keeps its newest entries.
        self._transient = engine.transients.open(query, self.collector, start_ms, log)
        self.reports_windows = False
        self.starts_now = start_ms is None
        self.has_caught_up = False  # At some time it had read all that was stored.
        self.id, self._wake = self._transient.id, wake
        self.passed_over = self._transient.passed_over
        if engine.backend.is_shared:  # Nothing tells of new records on Kafka.
            self.patience_seconds = _POLL_SECONDS

    @property
    def stop_cause(self) -> str:
        return self._transient.stop_cause

    def step(self) -> None:
        # Rows that a client has been waiting for leave at once. A backlog goes in larger pieces.
        transient, deadline = self._transient, monotonic() + _STEP_SECONDS * (not self.is_waiting)
        while True:
            chunks = self._fetch()
            transient.process(chunks)
            if not chunks or monotonic() > deadline:
                break
        self.is_waiting = not chunks
        self.is_done = transient.is_done
        if self.reports_windows and self.is_waiting and not self.is_done:
            self._note_open_window()

    def close(self, engine: Engine) -> None:
        engine.transients.stop(self.id)
        self._service.owners.pop(self.id, None)

    def _note_open_window(self) -> None:
        """Only this thread may look at the operators, so it leaves the answer for SHOW QUERIES."""
        transient = self._transient
        transient.open_window = open_window(transient.running, transient.reader.dataflow.context)

    def _fetch(self) -> Sequence[Chunk]:
        with self._service.db.engine.transaction() as engine:
            try:
                self._check()
                chunks = self._transient.fetch()
                self.has_caught_up = self.has_caught_up or self._transient.reader.is_current()
            except (DataError, Refusal) as error:  # Raised in here, it would undo the transaction.
                cause = error
            else:
                if not (chunks or self._transient.is_done):
                    engine.transients.when_ready(self._transient, self._wake)
                return chunks
        raise cause
