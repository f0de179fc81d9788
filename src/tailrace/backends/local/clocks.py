"""The two clocks that a data folder carries from one run to the next.

*Steady time* measures silence. While no engine runs, nothing can arrive, so it stands still.
*Age* is what retention goes by. Within a run it follows the monotonic clock. Between runs only the
wall clock can tell how long it has been, and it may be wrong, so each start adds a day at most.
"""

from tailrace.dataflow.clock import Clock
from tailrace.model.windows import DAY_MS


class FolderClocks:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._opened = clock(), clock.monotonic_ms()
        self._to_age_ms: int | None = None  # It is added to the monotonic clock.

    def resume(self, saved: list[int] | None) -> None:
        """Go on from what `saved` last gave. Only the first call counts."""
        if self._to_age_ms is None:
            now_ms, monotonic_ms = self._opened
            wall_ms, steady_ms, age_ms = saved or [now_ms] * 3
            self._to_age_ms = age_ms + min(max(now_ms - wall_ms, 0), DAY_MS) - monotonic_ms
            self._clock.resume(steady_ms, monotonic_ms)

    def age_ms(self) -> int:
        return self._clock.monotonic_ms() + (self._to_age_ms or 0)

    def saved(self) -> list[int]:
        _, trusted_ms, steady_ms = self._clock.read()
        return [trusted_ms, steady_ms, self.age_ms()]
