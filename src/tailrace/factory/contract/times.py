"""Times are epoch ms in the pipeline, and ISO 8601 in UTC in messages and items."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from time import time_ns

Clock = Callable[[], int]

MINUTE_MS = 60_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_SECONDS = [f"{second:02}" for second in range(60)]
_FRACTIONS = [f".{ms:03}Z" for ms in range(1000)]


def system_clock() -> int:
    return time_ns() // 1_000_000


def parse_time(text: str) -> int:
    """A time with no offset is in UTC. Text that is no time raises ValueError."""
    moment = datetime.fromisoformat(text)
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND


def format_time(time_ms: int) -> str:
    """Write the milliseconds only if there are any."""
    return format_ms(time_ms) if time_ms % 1000 else format_ms(time_ms)[:-5] + "Z"


@lru_cache(maxsize=1024)  # A message writes each of its two times in several places.
def format_ms(time_ms: int) -> str:
    """Always write the milliseconds, so that times sort as text."""
    second = time_ms // 1000
    return f"{_minute(second // 60)}{_SECONDS[second % 60]}{_FRACTIONS[time_ms % 1000]}"


@lru_cache(maxsize=4096)
def _minute(minute: int) -> str:
    return (_EPOCH + timedelta(minutes=minute)).isoformat()[: len("1970-01-01T00:00:")]
