"""What a WINDOW clause says. The rules that act on it are in `operators`."""

from typing import Literal

from msgspec import Struct

DAY_MS = 86_400_000
CLOCK_CHANGE_MS = 2 * 3_600_000  # The most by which daylight saving moves a zone's clock.
UNITS_MS = {"MILLISECOND": 1, "SECOND": 1000, "MINUTE": 60_000, "HOUR": 3_600_000, "DAY": DAY_MS}
UNITS_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
LONGEST_MONTH_MS = 31 * DAY_MS

WindowKind = Literal["TUMBLING", "HOPPING", "SESSION", "SLIDING"]


class Window(Struct, frozen=True, kw_only=True):
    """An option that is None was not written."""

    kind: WindowKind
    size_ms: int  # For a session, the gap.
    advance_ms: int  # Equal to the size, unless hopping.
    months: int = 0  # Its size in calendar months. The two lengths are then upper bounds.
    grace_ms: int | None = None
    retention_ms: int | None = None
    idle_timeout_ms: int | None = None
    fill_for_ms: int | None = None  # FILL EMPTY with no FOR is a day.
    time_per_key: bool = False
    timezone: str | None = None
    offset_ms: int = 0
    revise_ms: int | None = None  # A rollup inherits it.
    # Not written, but set by the planner: it waits this much longer for an outer join's NULL rows.
    delay_ms: int = 0

    @property
    def revisable_ms(self) -> int:
        """How long before the first open window one can start that REVISE FOR still changes."""
        if self.revise_ms is None:
            return 0
        return self.revise_ms + self.advance_ms + (CLOCK_CHANGE_MS if self.timezone else 0)


Range = tuple[int, int]  # Both ends are included.


class WindowRange(Struct, frozen=True):
    """The windows whose start and end lie in these ranges of epoch milliseconds."""

    starts: Range
    ends: Range


def duration_text(length_ms: int) -> str:
    """Return a length of time as SQL writes it, in the largest unit that divides it."""
    fitting = [unit for unit, unit_ms in UNITS_MS.items() if length_ms % unit_ms == 0]
    unit = fitting[-1] if length_ms else "SECOND"
    count = length_ms // UNITS_MS[unit]
    return f"{count} {unit}{'' if count == 1 else 'S'}"
