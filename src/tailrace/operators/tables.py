"""State that is kept by a table's key, and for a windowed table by window too."""

from collections.abc import Iterable, Iterator
from typing import Any

from tailrace.operators.agenda import Agenda
from tailrace.operators.base import FOREVER, Operator


class Keyed(Operator):
    """A plain dictionary that the loop reads and writes itself."""

    def __init__(self) -> None:
        self.entries: dict[Any, Any] = {}

    def snapshot(self) -> Iterable[object]:
        return self.entries.items()


class ByWindow(Operator):
    """A dictionary for each window start, dropped some time after the window has closed."""

    def __init__(self, keep_ms: int = 0) -> None:
        self.keep_ms = keep_ms
        self.windows: dict[int, dict[Any, Any]] = {}
        self._starts: Agenda[None] = Agenda()

    def at(self, start_ms: int) -> dict[Any, Any]:
        entries = self.windows.get(start_ms)
        if entries is None:
            entries = self.windows[start_ms] = {}
            self._starts.add(start_ms, None)
        return entries

    def in_order(self) -> list[dict[Any, Any]]:
        return [self.windows[start_ms] for start_ms in sorted(self.windows)]

    def forget(self, before_ms: int) -> None:
        for start_ms, _ in self._starts.before(before_ms - self.keep_ms):
            del self.windows[start_ms]

    def snapshot(self) -> Iterator[object]:
        for start_ms, entries in self.windows.items():
            for entry in entries.items():
                yield start_ms, entry

    @property
    def memory_ms(self) -> int:
        return FOREVER if self.keep_ms else 0
