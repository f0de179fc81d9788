"""How long the rows of a windowed table are kept.


With a RETENTION, a window can be read until stream time reaches its start plus the retention. A
table does not see stream time. It is told which windows have closed, and works out how far stream
time must be.

With none, a data folder keeps windows for good. In memory they stay for a day after they close, and
then for as long as they are among the newest `BUDGET_ROWS` of such rows.
"""

from collections.abc import Callable

from tailrace.model.windows import CLOCK_CHANGE_MS, Window
from tailrace.operators.base import Context
from tailrace.operators.map_series import BudgetedSeries, MapSeries
from tailrace.operators.state_store import Serde, StateStore
from tailrace.operators.tables import ByWindow


def budgeted_series(window: Window) -> MapSeries:
    """Return the series for a windowed table that has no RETENTION and no data folder."""
    if window.kind in ("SESSION", "SLIDING"):  # Each key has a map of its rows, by their end.
        return BudgetedSeries(lambda entries: sum(map(len, entries.values())))
    return BudgetedSeries(len)


class Retained(ByWindow):
    """The state of a windowed table that drops each window when its RETENTION runs out."""

    def __init__(self, store: StateStore, window: Window, context: Context, serde: Serde) -> None:
        assert window.retention_ms is not None
        # When a window becomes the first open one, the one before it has closed. So stream time is
        # past its start by at least the overlap of the two, and the grace.
        overlap_ms = window.size_ms - window.advance_ms
        if window.timezone and overlap_ms:
            overlap_ms -= CLOCK_CHANGE_MS
        passed_ms = overlap_ms + (window.grace_ms or 0)
        super().__init__(
            store, max(window.retention_ms - passed_ms - 1, window.revisable_ms), serde
        )
        self._passed_ms = passed_ms
        self._context = context

    def first_kept(self, before_ms: int, last_start: Callable[[], int | None]) -> int:
        if self._context.is_finishing and (last_ms := last_start()) is not None:
            # Stream time has not moved. It is only known to have reached the newest window.
            before_ms = min(before_ms, last_ms - self._passed_ms)
        return super().first_kept(before_ms, last_start)
