"""The thread that lets an engine act while no record comes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import Event, Thread
from time import monotonic
from weakref import WeakMethod

from tailrace.dataflow.graph import shortest_idle_timeout
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.backend import Backend
from tailrace.engine.clock import Reminder
from tailrace.model.errors import StorageError

_POLL_SECONDS = 0.05  # A shared backend does not tell of changes.
_TICK_SECONDS = 0.1
# A data folder notes silence even while no query minds it, for a query that is started later.
_NOTE_SECONDS = 1.0


class Ticker:
    """Calls an engine's `tick` regularly, once something depends on that."""

    def __init__(self, tick: Callable[..., None], backend: Backend, *, follows_clock: bool) -> None:
        # While one of these is true, input may be waiting, so the time does not count as silence.
        self.backlog_checks: list[Callable[[], bool]] = []
        self._tick = WeakMethod(tick)  # An engine that nobody uses any more can be collected.
        self._clock, self._remind = backend.dataflow.clock, Reminder(backend.dataflow.log.report)
        self._is_wanted = follows_clock or backend.is_shared
        self._seconds = _POLL_SECONDS if backend.is_shared else _NOTE_SECONDS
        self._is_needed, self._is_started = backend.is_durable, False
        self._stopped = Event()
        self._looked_at_ms: int | None = None

    def start_if_needed(self, queries: Iterable[RunningQuery]) -> None:
        if self._is_wanted and self._seconds > _TICK_SECONDS and shortest_idle_timeout(queries):
            self._seconds, self._is_needed = _TICK_SECONDS, True
        if self._is_wanted and self._is_needed and not self._is_started:
            self._is_started = True
            Thread(target=self._run, name="ticker", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def is_quiet(self) -> bool:
        """Say whether no input is waiting. The time for which some is does not count as silence."""
        now_ms, looked_at_ms = self._clock.monotonic_ms(), self._looked_at_ms
        self._looked_at_ms = now_ms
        is_behind = any(check() for check in self.backlog_checks)
        if is_behind and looked_at_ms is not None:
            self._clock.discount(now_ms - looked_at_ms)
        return not is_behind

    def _run(self) -> None:
        ticked_at = monotonic()
        while not self._stopped.wait(min(self._seconds, _TICK_SECONDS)) and self._tick():
            if self.is_quiet() and monotonic() - ticked_at >= 0.9 * self._seconds:
                ticked_at = monotonic()
                self._try_tick()

    def _try_tick(self) -> None:
        try:
            if tick := self._tick():
                tick(is_routine=True)
        except StorageError:  # The next call that needs the disk reports it.
            pass
        except Exception as error:  # If this thread ended, IDLE TIMEOUT would never act again.
            if not self._stopped.is_set():
                with suppress(OSError):  # Standard error may be on a disk that is full.
                    self._remind(f"Work by the clock failed, and is tried again: {error}")
