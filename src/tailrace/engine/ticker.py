"""The thread that lets an engine act while no record comes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import Event, Thread
from weakref import WeakMethod

from tailrace.dataflow.graph import RunningQuery, shortest_idle_timeout
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.engine.clock import Reminder
from tailrace.model.errors import StorageError

_TICK_SECONDS, _POLL_SECONDS = 0.1, 0.05
_MAX_FIRST_TICK_SECONDS = 5


class Ticker:
    """Calls an engine's `tick` several times a second, once something depends on that."""

    def __init__(
        self, tick: Callable[[], None], log: ProcessingLog, *, follows_clock: bool, polls: bool
    ) -> None:
        # While one of these is true, input may be waiting, so silence means nothing.
        self.backlog_checks: list[Callable[[], bool]] = []
        self._tick = WeakMethod(tick)  # An engine that nobody uses any more can be collected.
        self._may_start, self._polls = follows_clock or polls, polls
        self._remind, self._stopped = Reminder(log.report), Event()

    def start_if_needed(self, queries: Callable[[], Iterable[RunningQuery]]) -> None:
        if not self._may_start:
            return
        timeout_ms = 0 if self._polls else shortest_idle_timeout(queries())
        if timeout_ms is not None:
            self._may_start = False
            # Silence from before a restart counts only once senders have had time to catch up.
            delay = min(timeout_ms / 1000, _MAX_FIRST_TICK_SECONDS)
            Thread(target=self._run, args=[delay], name="ticker", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self, delay_seconds: float) -> None:
        while not self._stopped.wait(delay_seconds) and (tick := self._tick()):
            try:
                if not any(is_behind() for is_behind in self.backlog_checks):
                    tick()
            except StorageError:  # The next call that needs the disk reports it.
                pass
            except Exception as error:  # If this thread ended, IDLE TIMEOUT would never act again.
                if not self._stopped.is_set():
                    with suppress(OSError):  # Standard error may be on a disk that is full.
                        self._remind(f"Work by the clock failed, and is tried again: {error}")
            del tick
            delay_seconds = _POLL_SECONDS if self._polls else _TICK_SECONDS
