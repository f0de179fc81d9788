"""When a slow trickle of messages is committed. A commit writes far more than a small message.

Messages are acknowledged only after their commit, and a broker sends only so many that are not
acknowledged: its *window*. It does not say how many. So a pause may mean that the window is full,
and that messages queue up at the broker. There is no IO and no clock here.

A busy flow can share commits too, which saves writing the state of each key again and again. That
needs a large window, which a client can ask for only under MQTT 5.
"""

from collections import deque

LONGEST_WAIT_SECONDS = 10.0

_USUAL_WINDOW = 16  # At least. Mosquitto's is 20 under MQTT 3.1.1, and most others are larger.
_LONGEST_PAUSE_SECONDS = 1.2
_BRIEF_SECONDS = 0.25
_LONGEST_BUSY_SECONDS = 5.0
_MOST_BUSY_BYTES = 8 * 2**20
_WINDOW_KNOWN_FOR_SECONDS = 600.0


class Trickle:
    """Tell it of each poll. It says whether the messages since the last commit can wait."""

    def __init__(self) -> None:
        self.most_busy = 0  # How many messages of a busy flow may share a commit.
        self._count = self._bytes = 0
        self._first_at = 0.0
        self._arrivals: deque[float] = deque(maxlen=_USUAL_WINDOW)
        self._window, self._window_until = 0, 0.0  # A small window that has been seen.
        # After a commit that ended a pause: how many messages it had, and when it was.
        self._paused_at: tuple[int, float] | None = None

    def note(self, now: float, count: int, size: int = 0) -> None:
        if count and not self._count:
            self._first_at = now
        self._count, self._bytes = self._count + count, self._bytes + size
        self._arrivals.extend([now] * min(count, _USUAL_WINDOW))
        if self._paused_at is not None:
            window, at = self._paused_at
            if now - at > _BRIEF_SECONDS:
                self._paused_at = None
            elif self._count >= window:  # The broker had been holding messages back.
                self._window, self._window_until = window, now + _WINDOW_KNOWN_FOR_SECONDS

    def may_wait(self, now: float) -> bool:
        if not self._count or now - self._first_at >= LONGEST_WAIT_SECONDS:
            return False
        if now < self._window_until and self._count >= self._window:
            return False
        is_full = self._count >= self.most_busy or self._bytes >= _MOST_BUSY_BYTES
        if self._is_busy(now) and (is_full or now - self._first_at >= _LONGEST_BUSY_SECONDS):
            return False
        return not self._is_pause(now)

    def may_gather(self, now: float) -> bool:
        """Say whether messages come so fast that it pays to leave some waiting for a moment."""
        return self._is_busy(now) and now >= self._window_until and self.may_wait(now)

    def committed(self, now: float) -> None:
        if self._count:
            is_suspect = self._count < max(self.most_busy, _USUAL_WINDOW) and self._is_pause(now)
            self._paused_at = (self._count, now) if is_suspect else None
        self._count = self._bytes = 0

    def _is_busy(self, now: float) -> bool:
        return self._count >= _USUAL_WINDOW and now - self._arrivals[0] < _BRIEF_SECONDS

    def _is_pause(self, now: float) -> bool:
        longest = _LONGEST_PAUSE_SECONDS if self._count < _USUAL_WINDOW else _BRIEF_SECONDS
        return now - self._arrivals[-1] >= longest
