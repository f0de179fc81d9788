"""When a target is sent its next notification, and how many rows that has.

A few rows go one by one, at once. In a storm, the rows that gather while the target rests go as one
notification, and each such group doubles the rest.
"""

from collections import deque

MOST_ROWS = 100  # In one notification.

_FEW = 3
_BURST_SECONDS = 2.0
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.7, 10.0
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1.0, 60.0


class Pace:
    """The pace of the rows of one severity, to one target. Times are in seconds."""

    def __init__(self) -> None:
        self._sent_at: deque[float] = deque(maxlen=_FEW)
        self._rest_seconds = self._rests_until = 0.0

    def rows_now(self, waiting: int, now: float) -> int:
        """Return how many of the rows that wait are to be sent now."""
        if now < self._rests_until and waiting < MOST_ROWS:
            return 0
        return min(waiting, MOST_ROWS) if waiting > _FEW or self._rest_seconds else 1

    def sent(self, rows: int, now: float) -> None:
        is_calm_again = now > self._rests_until + _LONGEST_REST_SECONDS
        self._sent_at.append(now)
        if rows == MOST_ROWS:  # It has not waited for the rest to end.
            self._rest_seconds = max(self._rest_seconds, _FIRST_REST_SECONDS)
        elif rows > 1:
            doubled = 0 if is_calm_again else 2 * self._rest_seconds
            self._rest_seconds = min(max(doubled, _FIRST_REST_SECONDS), _LONGEST_REST_SECONDS)
        else:
            is_burst = len(self._sent_at) == _FEW and now - self._sent_at[0] < _BURST_SECONDS
            self._rest_seconds = _FIRST_REST_SECONDS if is_burst else 0
        self._rests_until = now + self._rest_seconds


def retry_seconds(failures: int) -> float:
    """Return how long to wait after so many failures in a row."""
    return min(_FIRST_RETRY_SECONDS * 2.0 ** min(failures - 1, 20), _LONGEST_RETRY_SECONDS)
