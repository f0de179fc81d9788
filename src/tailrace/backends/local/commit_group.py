"""Lets several transactions of a data folder share one commit, which spares an SD card."""

from collections.abc import Callable
from math import inf
from time import monotonic


class LocalCommitGroup:
    """While it is open, a commit leaves out its last step, which is the write to disk."""

    def __init__(self, commit: Callable[[], None], has_fault: Callable[[], object]) -> None:
        """`commit` commits all that waits, or undoes it."""
        self.is_open = False
        self._commit, self._has_fault = commit, has_fault
        self._most_seconds = self._due_at = inf

    def open(self, most_seconds: float) -> None:
        if not self._has_fault():  # Only a write can find out that the disk has room again.
            self.is_open, self._most_seconds = True, min(self._most_seconds, most_seconds)

    def note_entries(self) -> None:
        """The time limit counts from the first entry of a log. Mere ticks can wait for ever."""
        self._due_at = min(self._due_at, monotonic() + self._most_seconds)

    @property
    def is_due(self) -> bool:
        return monotonic() >= self._due_at

    def close(self) -> None:
        if self.is_open:
            self.abandon()
            self._commit()

    def abandon(self) -> None:
        self.is_open, self._most_seconds, self._due_at = False, inf, inf
