"""The system's clock. The layers below the engine are given a clock, and read none themselves."""

from collections.abc import Callable
from time import monotonic, time_ns

_REMIND_EVERY_SECONDS = 60


def system_clock() -> int:
    return time_ns() // 1_000_000


class Reminder:
    """Reports something that keeps happening, at most once a minute."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._due_at: dict[str, float] = {}

    def __call__(self, message: str) -> None:
        if monotonic() >= self._due_at.get(message, 0):
            self._due_at[message] = monotonic() + _REMIND_EVERY_SECONDS
            self._report(message)
