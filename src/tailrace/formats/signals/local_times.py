"""Times with no zone, as Tasmota sends them.

A live message shows its sender's zone: it differs from its arrival by a whole number of quarter
hours. That offset is remembered, so a later backlog is placed rightly. For example, 14:00:05 that
arrives at 12:00:06 UTC is two hours ahead. If 14:10:00 then arrives at 15:00 UTC, it is 12:10 UTC.
"""

from tailrace.formats.unpacking import Unpacker

_HOUR_MS = 3_600_000
_STEP_MS = _HOUR_MS // 4
_SLACK_MS = 60_000
_OFFSETS_MS = range(-12 * _HOUR_MS, 14 * _HOUR_MS + 1)
_MOST_SENDERS = 100_000


class LocalTimes:
    def __init__(self, owner: Unpacker, most_ahead_ms: int) -> None:
        self._owner, self._most_ahead_ms = owner, most_ahead_ms
        # By sender: its last local time, the offset that this showed, and since when it has.
        self._seen: dict[str, tuple[int, int | None, int]] = {}

    def instant(self, sender: str, local_ms: int, now_ms: int) -> int:
        """Return the instant of a local time. With nothing to go by, it is taken as UTC."""
        known: int | None = self._owner.recall("zone", sender)
        shown = _offset_shown(local_ms - now_ms)
        last_ms, last_shown, since_ms = self._seen.get(sender, (local_ms, None, now_ms))
        since_ms = since_ms if shown == last_shown else now_ms
        if len(self._seen) >= _MOST_SENDERS and sender not in self._seen:
            self._seen.clear()
        self._seen[sender] = local_ms, shown, since_ms
        is_ahead = known is not None and local_ms - known > now_ms + self._most_ahead_ms
        if shown is not None and shown != known:
            # A backlog passes through every offset, but only briefly, and its times go forward.
            has_lasted = now_ms - since_ms > 2 * _SLACK_MS
            summer_ended = last_shown == known == shown + _HOUR_MS and local_ms < last_ms
            if known is None or is_ahead or has_lasted or summer_ended:
                self._owner.remember("zone", sender, known := shown)
        elif is_ahead and local_ms <= now_ms:  # The offset was learnt from a backlog in UTC.
            self._owner.remember("zone", sender, known := 0)
        return local_ms - (known or 0)


def _offset_shown(ahead_ms: int) -> int | None:
    offset_ms = round(ahead_ms / _STEP_MS) * _STEP_MS
    return (
        offset_ms if abs(ahead_ms - offset_ms) <= _SLACK_MS and offset_ms in _OFFSETS_MS else None
    )
