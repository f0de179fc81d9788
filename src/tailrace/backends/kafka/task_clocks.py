"""The clock of a task, whose silence counts only while the task runs and reaches the broker."""

from time import monotonic

from tailrace.dataflow.clock import Clock
from tailrace.operators.state_store import StateStore

_LEAST_PATIENCE_SECONDS = 5.0


class TaskClock(Clock):
    """Its steady time stands still from soon after one heartbeat until the next.

    Heartbeats stop when the broker is down, or a query upstream has stalled. The steady time is
    stored with the task's state, so time in which no server had the task does not count either.
    """

    def __init__(self, server: Clock, heartbeat_seconds: float) -> None:
        super().__init__(server)
        self.steady_ms = server.read()[2]  # At the last heartbeat. A stored name.
        self._server = server
        self._patience_seconds = max(_LEAST_PATIENCE_SECONDS, 4 * heartbeat_seconds)
        self._beat_at = monotonic()

    def keep_in(self, store: StateStore) -> None:
        store.keep("clock", self, "steady_ms")
        self._to_steady_ms = self.steady_ms - self._server.read()[2]

    def read(self) -> tuple[int, int, int]:
        wall_ms, now_ms, steady_ms = self._server.read()
        return wall_ms, now_ms, steady_ms + self._to_steady_ms - self._overdue_ms()

    def heartbeat(self) -> None:
        self._to_steady_ms -= self._overdue_ms()
        self._beat_at = monotonic()
        self.steady_ms = self.read()[2]

    def _overdue_ms(self) -> int:
        return max(int((monotonic() - self._beat_at - self._patience_seconds) * 1000), 0)
