"""DEDUPLICATE_BY: a record is dropped if its columns were seen within some stream time."""

from collections.abc import Iterator
from typing import Any

from tailrace.model.sources import Deduplication
from tailrace.operators.base import Gate, Operator


class Repeats(Operator):
    """The loop lets a record through if `seen` has no time for it, or one at least `for_ms` old."""

    __slots__ = ("due_ms", "for_ms", "gate", "message", "rule", "seen", "sweep_ms", "time_ms")

    def __init__(self, rule: Deduplication, gate: Gate) -> None:
        self.rule = rule
        self.for_ms = rule.for_ms
        self.gate = gate
        self.message = f"An earlier record had the same {', '.join(rule.columns)}."
        self.seen: dict[Any, int] = {}  # The stream time at which each was first seen.
        self.time_ms = -1
        self.due_ms = self.sweep_ms = -1

    def advance(self, time_ms: int) -> None:
        """Move stream time and drop old entries. A record dated far ahead does neither."""
        horizon_ms = self.gate.horizon_ms
        if time_ms > horizon_ms:
            return
        self.time_ms = time_ms
        if time_ms >= self.sweep_ms:
            live = dict(self._live())
            self.seen.clear()
            self.seen.update(live)
            self.sweep_ms = time_ms + self.for_ms // 2
        self.due_ms = min(self.sweep_ms, horizon_ms)

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        yield from self._live()

    @property
    def memory_ms(self) -> int:
        return self.for_ms

    def _live(self) -> Iterator[tuple[Any, int]]:
        floor_ms = self.time_ms - self.for_ms
        return (entry for entry in self.seen.items() if entry[1] > floor_ms)
