"""The buckets between a factory's oldest message and the time when it became known.

The schedule closes a factory's buckets from its first arrival on, and a message marks only its own
bucket. So without these, a hole in a first upload would have no buckets at all, not empty ones.
"""

from collections.abc import Mapping, Sequence

from tailrace.factory.contract.messages import Message
from tailrace.factory.graph.observations import Bucket
from tailrace.factory.stores.layout import HOUR_MS

_REACH_MS = 48 * HOUR_MS  # As far back as the dashboard draws.


def _is_graphed_at_its_time(message: Message) -> bool:
    return message.source_type != "image_snapshot" and not message.clock_error_seconds


class Holes:
    def __init__(self, since_ms: Mapping[str, int], bucket_ms: int) -> None:
        """`since_ms` is the schedule's: from when it closes each factory's buckets."""
        self._since_ms, self._bucket_ms = since_ms, bucket_ms
        self._oldest_ms: dict[str, int] = {}  # Of the messages that have not been acted on.
        self._filled_from_ms: dict[str, int] = {}

    def opened_by(self, accepted: Sequence[Message], now_ms: int) -> list[Bucket]:
        """Return the buckets to write. A factory gets none until it has a message within reach."""
        oldest, open_ms, reach_ms = self._oldest_ms, self._start(now_ms), now_ms - _REACH_MS
        for it in accepted:
            if it.source_ms < open_ms and _is_graphed_at_its_time(it):
                name = it.envelope.factory_id
                oldest[name] = min(it.source_ms, oldest.get(name, open_ms))
        if not oldest:
            return []
        recent = {it.envelope.factory_id for it in accepted if it.source_ms >= reach_ms}
        buckets: list[Bucket] = []
        for name in sorted(recent & oldest.keys()):
            start_ms = self._start(max(oldest.pop(name), reach_ms))
            end_ms = self._filled_from_ms.get(name, self._start(self._since_ms.get(name, now_ms)))
            buckets += (Bucket(name, it) for it in range(start_ms, end_ms, self._bucket_ms))
            self._filled_from_ms[name] = min(start_ms, end_ms)
        return buckets

    def _start(self, time_ms: int) -> int:
        return time_ms - time_ms % self._bucket_ms
