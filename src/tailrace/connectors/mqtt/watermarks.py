"""The event times of messages that wait to be merged with another input's."""

from bisect import bisect_right
from collections.abc import Sequence

from tailrace.connectors.mqtt.wire import Message


class WaitingWatermarks:
    """For each waiting message, the highest event time up to and including it."""

    def __init__(self) -> None:
        self.highest_ms = -1
        self._watermarks: list[int] = []

    def __len__(self) -> int:
        return len(self._watermarks)

    def extend(self, messages: Sequence[Message], by_line: dict[int, int]) -> None:
        """`by_line` has the watermarks of the messages that gave rows."""
        for message in messages:
            self.highest_ms = max(self.highest_ms, by_line.get(message.sequence + 1, -1))
            self._watermarks.append(self.highest_ms)

    def count_until(self, limit_ms: int, messages: Sequence[Message]) -> int:
        """A message at QoS 0 never waits, because a crash would lose it."""
        unrepeatable = (n for n, message in enumerate(messages, 1) if not message.packet_id)
        return max(bisect_right(self._watermarks, limit_ms), max(unrepeatable, default=0))

    def forget(self, count: int) -> None:
        del self._watermarks[:count]
