"""The system's clocks. The layers below the engine are given a clock, and read none themselves."""

from collections.abc import Callable
from time import monotonic, monotonic_ns, time_ns

from tailrace.dataflow.clock import Clock

_REMIND_EVERY_SECONDS = 60
_DRIFT_MS = 1000  # The two clocks part by less than this between readings, unless one has stepped.
_STEP_LASTS_MS = 60_000


def system_clock() -> int:
    return time_ns() // 1_000_000


class SystemClock(Clock):
    """The wall clock can be set, as when a device without a battery first reaches a time server.

    Silence is therefore measured on the monotonic clock. A step forward is trusted only once it has
    lasted a minute, so that a wrong setting which is corrected at once closes no window.
    """

    def __init__(self) -> None:
        super().__init__(system_clock)
        # Each is added to the monotonic clock.
        self._to_trusted_ms = self._to_steady_ms = system_clock() - self.monotonic_ms()
        self._stepped_at_ms: int | None = None

    def read(self) -> tuple[int, int, int]:
        # Every turn calls this, even one of a single row, so it reads the two clocks itself.
        now_ms, passed_ms = time_ns() // 1_000_000, monotonic_ns() // 1_000_000
        if now_ms - passed_ms <= self._to_trusted_ms + _DRIFT_MS:
            self._to_trusted_ms, self._stepped_at_ms = now_ms - passed_ms, None
        elif (stepped_at_ms := self._stepped_at_ms) is None:
            self._stepped_at_ms = passed_ms
        elif passed_ms - stepped_at_ms >= _STEP_LASTS_MS:
            self._to_trusted_ms, self._stepped_at_ms = now_ms - passed_ms, None
        return now_ms, passed_ms + self._to_trusted_ms, passed_ms + self._to_steady_ms

    def monotonic_ms(self) -> int:
        return monotonic_ns() // 1_000_000


def clock_of(wall_ms: Callable[[], int] | None) -> Clock:
    return SystemClock() if wall_ms is None else Clock(wall_ms)


class Reminder:
    """Reports something that keeps happening, at most once a minute."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._due_at: dict[str, float] = {}

    def __call__(self, message: str) -> None:
        if monotonic() >= self._due_at.get(message, 0):
            self._due_at[message] = monotonic() + _REMIND_EVERY_SECONDS
            self._report(message)
