"""Notices that another client uses the same client id.

A broker gives a session to the newest connection and cuts the older one, often without a reason.
Two clients that both reconnect therefore take it from each other for ever. The sign is that each
connection is soon cut, although the broker is there for the next one.
"""

_HELD_SECONDS = 15.0  # Longer than the other client's longest wait between two tries.


class Takeovers:
    def __init__(self) -> None:
        self.count = 0  # Of the connections in a row that were cut.
        self.connected_at = float("inf")
        self._is_connecting = False

    def connecting(self) -> None:
        if self._is_connecting:  # The last try failed, so it is the broker that was away.
            self.count = 0
        self._is_connecting = True

    def connected(self, now: float) -> None:
        self._is_connecting, self.connected_at = False, now

    def lost(self) -> None:
        self.count += 1

    def has_held(self, now: float) -> bool:
        """Return whether the connection has lasted so long that nobody else wants the session."""
        if has_held := now - self.connected_at >= _HELD_SECONDS:
            self.count = 0
        return has_held
