"""Calendar months, counted from January 1970. Times here are in no zone."""

from tailrace.model.instants import calendar_date, epoch_day
from tailrace.model.windows import DAY_MS


def month_of(time_ms: int) -> int:
    year, month, _ = calendar_date(time_ms // DAY_MS)
    return (year - 1970) * 12 + month - 1


def month_start_ms(months: int) -> int:
    years, month = divmod(months, 12)
    return epoch_day(1970 + years, month + 1, 1) * DAY_MS


def add_months(time_ms: int, months: int) -> int:
    """A day that the new month lacks becomes its last: 31 January and a month is 28 February."""
    month = month_of(time_ms)
    within_ms = time_ms - month_start_ms(month)
    last_day_ms = month_start_ms(month + months + 1) - DAY_MS
    return min(month_start_ms(month + months) + within_ms, last_day_ms + within_ms % DAY_MS)
