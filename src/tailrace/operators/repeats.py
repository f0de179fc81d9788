"""DEDUPLICATE_BY: a record is dropped if its columns were seen within some stream time."""

from collections.abc import Iterator

from tailrace.model.sources import Deduplication
from tailrace.operators.base import Gate, Operator
from tailrace.operators.shelves import Shelf


class Repeats(Operator):
    """The loop lets a record through if `seen` has no time for it, or one at least `for_ms` old."""

    __slots__ = ("due_ms", "for_ms", "gate", "message", "rule", "seen", "sweep_ms", "time_ms")

    def __init__(self, rule: Deduplication, gate: Gate, shelf: Shelf) -> None:
        self.rule = rule
        self.for_ms = rule.for_ms
        self.gate = gate
        self.message = f"An earlier record had the same {', '.join(rule.columns)}."
        self.seen = shelf.map("seen", in_place=False)  # The stream time of each first sight.
        self.time_ms = -1
        self.due_ms = self.sweep_ms = -1
        shelf.keep("repeats", self, "time_ms", "sweep_ms")

    def advance(self, time_ms: int) -> None:
        """Move stream time and drop old entries. A record dated far ahead does neither."""
        horizon_ms = self.gate.horizon_ms
        if time_ms > horizon_ms:
            return
        self.time_ms = time_ms
        if time_ms >= self.sweep_ms:
            floor_ms = time_ms - self.for_ms
            for key in [key for key, first_ms in self.seen.items() if first_ms <= floor_ms]:
                del self.seen[key]
            self.sweep_ms = time_ms + self.for_ms // 2
        self.due_ms = min(self.sweep_ms, horizon_ms)

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        floor_ms = self.time_ms - self.for_ms
        yield from (entry for entry in self.seen.items() if entry[1] > floor_ms)

    @property
    def memory_ms(self) -> int:
        return self.for_ms
