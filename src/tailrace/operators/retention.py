"""The rows of a tumbling or hopping table that has a RETENTION.

A window can be read until stream time reaches its start plus the retention. A table does not see
stream time. It is told which windows have closed, and works out how far stream time must be.
"""

from tailrace.model.windows import Window
from tailrace.operators.base import Context
from tailrace.operators.state_store import Serde, StateStore
from tailrace.operators.tables import ByWindow

_CLOCK_CHANGE_MS = 2 * 3_600_000  # The most by which daylight saving moves a zone's clock.


class Retained(ByWindow):
    """The state of a windowed table that drops each window when its RETENTION runs out."""

    def __init__(self, store: StateStore, window: Window, context: Context, serde: Serde) -> None:
        assert window.retention_ms is not None
        # When a window becomes the first open one, the one before it has closed. So stream time is
        # past its start by at least the overlap of the two, and the grace.
        overlap_ms = window.size_ms - window.advance_ms
        if window.timezone and overlap_ms:
            overlap_ms -= _CLOCK_CHANGE_MS
        passed_ms = overlap_ms + (window.grace_ms or 0)
        super().__init__(store, window.retention_ms - passed_ms - 1, serde)
        self._passed_ms = passed_ms
        self._context = context

    def forget(self, before_ms: int) -> None:
        if self._context.is_finishing and self._starts:
            # Stream time has not moved. It is only known to have reached the newest window.
            before_ms = min(before_ms, self._starts[-1] - self._passed_ms)
        super().forget(before_ms)
