"""State that is kept by a table's key, and for a windowed table by window too."""

from collections.abc import Iterable, Iterator

from tailrace.operators.agenda import Agenda
from tailrace.operators.base import FOREVER, Operator
from tailrace.operators.shelves import Map, Packing, Shelf


class Keyed(Operator):
    """A plain dictionary that the loop reads and writes itself."""

    def __init__(
        self, shelf: Shelf, *, in_place: bool = False, packing: Packing | None = None
    ) -> None:
        self.entries = shelf.map("entries", in_place=in_place, packing=packing)

    def in_order(self) -> list[Map]:
        return [self.entries]

    def snapshot(self) -> Iterable[object]:
        return self.entries.items()


class ByWindow(Operator):
    """A dictionary for each window start, dropped some time after the window has closed."""

    def __init__(self, shelf: Shelf, keep_ms: int = 0, packing: Packing | None = None) -> None:
        self.keep_ms = keep_ms
        self.windows: dict[int, Map] = {}
        self._shelf = shelf
        self._packing = packing
        self._starts: Agenda[None] = Agenda()
        for start_ms in shelf.numbers("window"):
            self.at(start_ms)

    def at(self, start_ms: int) -> Map:
        entries = self.windows.get(start_ms)
        if entries is None:
            entries = self._shelf.map("window", start_ms, in_place=False, packing=self._packing)
            self.windows[start_ms] = entries
            self._starts.add(start_ms, None)
        return entries

    def in_order(self) -> list[Map]:
        return [self.windows[start_ms] for start_ms in sorted(self.windows)]

    def forget(self, before_ms: int) -> None:
        for start_ms, _ in self._starts.before(before_ms - self.keep_ms):
            self._shelf.drop(self.windows.pop(start_ms))

    def snapshot(self) -> Iterator[object]:
        for start_ms, entries in self.windows.items():
            for entry in entries.items():
                yield start_ms, entry

    @property
    def memory_ms(self) -> int:
        return FOREVER if self.keep_ms else 0
