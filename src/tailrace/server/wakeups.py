"""Wakes push queries after a commit, but only those whose own logs have grown."""

from collections.abc import Callable

from tailrace.backends.local.engine import DurableEngine
from tailrace.backends.local.readers import Follower


class Wakeups:
    """Use it under the engine's lock."""

    def __init__(self, engine: DurableEngine) -> None:
        self._engine = engine
        self._waiting: dict[Follower, Callable[[], object]] = {}
        self._marks: dict[int, object] = {}
        engine.on_commit.append(self._after_commit)

    def once(self, follower: Follower, wake: Callable[[], object]) -> None:
        """Call `wake`, in the thread that commits, when there may be more to read."""
        self._waiting[follower] = wake

    def forget(self, follower: Follower) -> None:
        self._waiting.pop(follower, None)

    def _after_commit(self) -> None:
        marks: dict[int, object] = {
            log.id: (log.offsets, log.size, log.cut_through) for log in self._engine.topics.values()
        }
        grown = {log_id for log_id, mark in marks.items() if mark != self._marks.get(log_id)}
        self._marks = marks
        for follower in list(self._waiting):
            if not grown.isdisjoint(follower.position.blocks):
                self._waiting.pop(follower)()
