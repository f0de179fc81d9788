"""Hopping windows under EMIT FINAL. A record enters one pane, and panes merge into windows.

For example, 10-minute windows that advance by 2 minutes consist of five panes of 2 minutes. A
record updates one accumulator instead of five.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable
from heapq import heappop
from typing import Any

from tailrace.operators.base import Accumulator, Place
from tailrace.operators.state_store import StateStore
from tailrace.operators.timed import Rules
from tailrace.operators.windows import Groups, Windows

_FEW_PANES = 8


class Panes(Windows):
    """Keeps groups for each pane in `open`. A window merges its panes when it closes."""

    __slots__ = ("reached",)

    def __init__(self, rules: Rules, store: StateStore, key: Any = None) -> None:
        super().__init__(rules, store, key)
        # The starts, in order, of panes that were taken from `starts` and that an open window still
        # needs.
        self.reached: list[int] = []

    def _first_used_ms(self) -> int:
        return self.rules.grid.first_over(min(self.reached[:1] + self.starts[:1]))

    def _take(self, start_ms: int, end_ms: int, next_ms: int) -> Groups:
        while self.starts and self.starts[0] < end_ms:
            insort(self.reached, heappop(self.starts))
        merged = self._merge_reached(start_ms, end_ms, next_ms)
        while self.reached and self.reached[0] < next_ms:
            self.store.drop(self.open.pop(self.reached.pop(0)))
        return merged

    def _merge_reached(self, start_ms: int, end_ms: int, next_ms: int) -> Groups:
        if self.reached and self.reached[0] < next_ms:  # No later window needs this pane.
            merged = self.open.pop(self.reached.pop(0))
        else:
            merged = self.store.scratch(in_place=True)
        self._merge_into(merged, self.reached)
        return self.store.take(merged)

    def _merge_into(self, merged: Groups, panes: list[int]) -> None:
        new, merge = self.rules.new, self.rules.merge
        for pane_ms in panes:
            for key, acc in self.open[pane_ms].items():
                total = merged.get(key)
                if total is None:
                    total = merged[key] = new()
                merge(total, acc)


class ManyPanes(Panes):
    """Closes a window at a cost that does not depend on its number of panes.

    Time is cut into blocks as long as a window, so a window is the *tail* of one block plus the
    *head* of the next. The head grows by one pane at a time. The tail shrinks, and an accumulator
    cannot subtract. So the tail is built once, from its last pane to its first, and each pane saves
    the accumulators that it replaced. Those are put back when the pane leaves the window.
    """

    __slots__ = ("cut_ms", "head", "last_ms", "replaced", "tail")

    def __init__(self, rules: Rules, store: StateStore, key: Any = None) -> None:
        super().__init__(rules, store, key)
        # Where the tail ends and the head starts, or None if both must be rebuilt.
        self.cut_ms: int | None = None
        self.last_ms = -1  # The start of the latest pane that the tail or the head covers.
        self.head: Groups = {}
        self.tail: Groups = {}
        self.replaced: list[tuple[int, Groups]] = []  # The oldest pane is last.

    @staticmethod
    def suits(rules: Rules) -> bool:
        """Say whether to use this class. Accumulators that grow would take quadratic memory."""
        window = rules.window
        return not rules.grows and window.size_ms > _FEW_PANES * window.advance_ms

    def accumulators(self) -> Iterable[tuple[Place, Accumulator]]:
        self.cut_ms = None  # The tail and the head hold merged copies.
        return super().accumulators()

    def _groups_at(self, start_ms: int) -> Any:
        if start_ms <= self.last_ms:
            self.cut_ms = None
        return super()._groups_at(start_ms)

    def _merge_reached(self, start_ms: int, end_ms: int, next_ms: int) -> Groups:
        size_ms, reached = self.rules.window.size_ms, self.reached
        cut_ms = min(start_ms - start_ms % size_ms + size_ms, end_ms)  # A local day can be short.
        if cut_ms != self.cut_ms:
            self._build_tail(cut_ms)
        self._shorten_tail(start_ms)
        fresh = reached[bisect_left(reached, max(cut_ms, self.last_ms + 1)) :]
        self._merge_into(self.head, fresh)
        self.last_ms = max([self.last_ms, *fresh])
        combine, tail = self.rules.combine, self.tail
        merged = self.store.scratch(in_place=False)
        merged.update(tail if isinstance(tail, dict) else tail.items())
        for key, acc in self.head.items():
            earlier = tail.get(key)
            merged[key] = acc if earlier is None else combine(earlier, acc)
        return self.store.take(merged)

    def _build_tail(self, cut_ms: int) -> None:
        store = self.store
        for old in (self.head, self.tail, *(replaced for _, replaced in self.replaced)):
            store.drop(old)
        combine, tail, self.replaced = self.rules.combine, store.scratch(in_place=False), []
        panes = self.reached[: bisect_left(self.reached, cut_ms)]
        for pane_ms in reversed(panes):
            replaced = store.scratch(in_place=False)
            for key, acc in self.open[pane_ms].items():
                later = replaced[key] = tail.get(key)
                tail[key] = acc if later is None else combine(acc, later)
            self.replaced.append((pane_ms, replaced))
        self.cut_ms, self.last_ms, self.tail = cut_ms, cut_ms - 1, tail
        self.head = store.scratch(in_place=True)

    def _shorten_tail(self, start_ms: int) -> None:
        while self.replaced and self.replaced[-1][0] < start_ms:
            replaced = self.replaced.pop()[1]
            for key, later in replaced.items():
                if later is None:
                    del self.tail[key]
                else:
                    self.tail[key] = later
            self.store.drop(replaced)
