"""Keeps the part of stored state that is in memory within the budget.

Maps and timers say when they grow. Now and then the cache estimates their size, and if it is too
much, has them write out what has changed and let go of it. That can happen at any point in a turn,
so no number of rows that one record causes is too many.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from weakref import WeakSet

from tailrace.model.memory import MemoryBudget, MemoryShare
from tailrace.state.footprint import dictionary_bytes
from tailrace.state.key_filter import KeyFilter

_BYTES_PER_ENTRY = 128  # Loading this much counts like adding an entry.
_LARGE_VALUE_BYTES = 8192


class Cached(Protocol):
    """Something that holds entries in memory, and can do without."""

    @property
    def address(self) -> tuple[str, str, str, int]:
        """Its owner, state store, name and number. Only the number differs among like entries."""

    @property
    def is_read_often(self) -> bool: ...

    def dictionaries(self) -> list[dict[Any, Any]]: ...

    def evict(self) -> None: ...


class StateCache:
    """One thread uses it at a time. Other caches may share its budget."""

    def __init__(self, budget: MemoryBudget) -> None:
        self.budget = budget
        self.members: WeakSet[Cached] = WeakSet()
        self.key_filter = KeyFilter(budget.state_bytes // 16)
        self.share = MemoryShare(budget)
        self.countdown = self.share.rows_to_next_check  # Members subtract what they add.
        self._is_paused = False
        self.on_too_large: Callable[[str, int], None] = self._fail  # Takes an owner and a size.
        self.on_large_load: Callable[[int], None] = lambda size: None
        self._left_bytes = 0  # What was still in use at the last eviction.

    def note(self, count: int) -> None:
        """Count entries that were added or changed."""
        self.countdown -= count
        if self.countdown < 0:
            self.check()

    def note_loaded(self, size: int) -> None:
        """Count a value that was read from disk, where it had this many bytes."""
        if size > _LARGE_VALUE_BYTES:
            self.on_large_load(size)
        self.note(1 + size // _BYTES_PER_ENTRY)

    def note_written(self, size: int) -> None:
        """Values can grow while their number does not, and that shows when they are written."""
        self.countdown -= size // _BYTES_PER_ENTRY

    def check(self) -> None:
        if self._is_paused:
            return
        with self.paused():
            self._evict_if_full()
        self.countdown = self.share.rows_to_next_check + self._spacing()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Evict nothing meanwhile. Writing one map can change another."""
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused

    def close(self) -> None:
        self.share.close()

    def _spacing(self) -> int:
        """A check looks at every member, so checks are rarer if there are many."""
        return len(self.members) if self.budget.state_bytes else 0

    def _evict_if_full(self) -> None:
        share = self.share
        share.bytes = self._measure()
        self._left_bytes = min(self._left_bytes, share.bytes)
        if not share.is_too_large or share.bytes - self._left_bytes < share.bytes // 4:
            return
        for is_read_often in (False, True):
            for member in [each for each in self.members if each.is_read_often == is_read_often]:
                member.evict()
            self._left_bytes = share.bytes = self._measure()
            if share.bytes < self.budget.state_bytes * 3 // 4 and not share.is_too_large:
                self._left_bytes = 0
                return

    def _measure(self) -> int:
        families: dict[tuple[str, ...], list[dict[Any, Any]]] = {}
        for member in self.members:
            families.setdefault(member.address[:3], []).extend(member.dictionaries())
        total = 0
        for (owner, *_), dictionaries in families.items():
            size, largest = dictionary_bytes(dictionaries)
            total += size
            if largest > self.budget.key_bytes:
                self.on_too_large(owner, largest)
        return total

    def _fail(self, owner: str, size: int) -> None:
        raise self.budget.refusal(size)
