"""The clock that a dataflow is given."""

from collections.abc import Callable


class Clock:
    """One function that returns epoch ms, and stands for the wall clock and the monotonic one."""

    def __init__(self, wall_ms: Callable[[], int]) -> None:
        self._wall_ms = wall_ms
        self._to_steady_ms = 0  # It is added to the monotonic clock.

    def __call__(self) -> int:
        return self._wall_ms()

    def read(self) -> tuple[int, int, int]:
        """Return the first three fields of an `Arrival`."""
        now_ms = self._wall_ms()
        return now_ms, now_ms, now_ms + self._to_steady_ms

    def monotonic_ms(self) -> int:
        """Return a time whose differences, within one run, say how much time has passed."""
        return self._wall_ms()

    def resume(self, steady_ms: int, monotonic_ms: int) -> None:
        """Go on measuring silence from where an earlier run left off, as of a monotonic time."""
        self._to_steady_ms = steady_ms - monotonic_ms

    def discount(self, length_ms: int) -> None:
        """Do not count some time that has just passed as silence."""
        self._to_steady_ms -= length_ms
