"""Times are epoch ms in the pipeline, and ISO 8601 in UTC in messages and items."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def parse_time(text: str) -> int:
    """A time with no offset is in UTC. Text that is no time raises ValueError."""
    moment = datetime.fromisoformat(text)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND


def format_time(time_ms: int) -> str:
    """Write the milliseconds only if there are any."""
    moment = _EPOCH + time_ms * _MILLISECOND
    digits = "milliseconds" if time_ms % 1000 else "seconds"
    return moment.isoformat(timespec=digits).replace("+00:00", "Z")
