"""Which minutes and buckets a clock has passed, and for which factories. It reads no clock."""

from tailrace.factory.contract.times import MINUTE_MS
from tailrace.factory.graph.observations import Bucket

# After a jump of the clock, only so much of what was missed is made up.
_MOST_MINUTES, _MOST_FACTORY_MINUTES = 48 * 60, 50_000


class Schedule:
    def __init__(self, since_ms: dict[str, int], bucket_ms: int) -> None:
        """`since_ms` has each known factory's last change, which is also when the schedule ran."""
        self.since_ms, self._bucket_ms = since_ms, bucket_ms
        self._minute_ms = max(since_ms.values()) // MINUTE_MS * MINUTE_MS if since_ms else None

    def passed(self, now_ms: int) -> list[int]:
        """Return the starts of the minutes since the last call: of a long gap, its two ends."""
        last_ms, self._minute_ms = self._minute_ms, now_ms - now_ms % MINUTE_MS
        if last_ms is None or self._minute_ms <= last_ms:
            return []
        minutes = range(last_ms + MINUTE_MS, self._minute_ms + 1, MINUTE_MS)
        most = min(_MOST_MINUTES, max(_MOST_FACTORY_MINUTES // max(len(self.since_ms), 1), 10))
        return [*minutes[:most], *minutes[most:][-(self._bucket_ms // MINUTE_MS) :]]

    def factories(self, time_ms: int) -> list[str]:
        """Return those that were known before this time."""
        return [name for name, since_ms in self.since_ms.items() if since_ms < time_ms]

    def closed(self, minute_ms: int) -> list[Bucket]:
        """Return the buckets that end at this minute."""
        if minute_ms % self._bucket_ms:
            return []
        return [Bucket(name, minute_ms - self._bucket_ms) for name in self.factories(minute_ms)]
