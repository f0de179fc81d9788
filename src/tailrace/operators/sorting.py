"""ORDER BY and DISTINCT."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter
from sys import maxsize
from typing import Any

from tailrace.operators.base import BlockingOperator, Context, Operator, RowSort
from tailrace.operators.state_store import StateStore

_KEY = itemgetter(0)
_SPARE_ROWS = 1024
_MAX_TOP_ROWS = 5000  # With a higher limit, all rows are sorted.
# UTF-8 has no byte above 0xF4, so 0xFF is free to mark the end of a text.
_INVERTED = bytes(max(0xFE - byte, 0) for byte in range(256))


def reversed_text(text: str) -> bytes:
    """Return a stand-in for a text, such that stand-ins sort in the opposite order."""
    return text.encode(errors="surrogatepass").translate(_INVERTED) + b"\xff"


class Sorter(BlockingOperator):
    """The loop appends each row, a tuple that starts with its sort key, to `rows`.

    Rows with equal keys keep their order. With a low limit, the rows beyond it are dropped now and
    then, and `last_key` tells the loop which rows it need not append at all. Otherwise
    they are passed to an external sort.
    """

    emit: Callable[..., None]

    def __init__(self, limit: int | None, offset: int, context: Context, store: StateStore) -> None:
        self.rows: list[Any] = []
        self.last_key: Any = None
        self._limit, self._offset, self._context = limit, offset, context
        self._top = limit if limit is not None and limit <= _MAX_TOP_ROWS else None
        self.room = _SPARE_ROWS + (self._top or 0)  # The loop calls `make_room` past this.
        self._external: RowSort | None = None

    def make_room(self) -> None:
        self._context.checkpoint()
        if self._top is None:
            self._external = self._external or self._context.new_sort()
            self._external.add(self.rows)
            self.rows.clear()
        else:
            self.rows.sort(key=_KEY)
            self.last_key = self.rows[self._top][0]
            del self.rows[self._top :]

    def drain(self) -> Iterator[None]:
        if self._external is None:
            rows = iter(sorted(self.rows, key=_KEY))
        else:
            self._external.add(self.rows)
            for _ in self._external.finish():
                self._context.checkpoint()
            rows = chain.from_iterable(self._external.merged())
        self.rows.clear()
        self._external = None
        stop = None if self._limit is None else min(self._limit, maxsize)
        for row in islice(rows, self._offset, stop):
            self.emit(*row)
            yield


class Seen(Operator):
    """The rows that DISTINCT has let through."""

    def __init__(self, store: StateStore) -> None:
        self.rows = store.map("rows", in_place=False)

    def snapshot(self) -> Iterable[object]:
        return self.rows.items()


class DistinctRows(Operator):
    """DISTINCT over a table: the values of each row, and how many rows have those values."""

    delete: Callable[[Any, int], None]  # Takes the values that no row has any more, and the time.

    def __init__(self, store: StateStore) -> None:
        self._rows = store.map("rows", in_place=False)
        self._counts = store.map("counts", in_place=False)

    def put(self, key: Any, values: Any, time_ms: int) -> bool:
        """Set a row, and say whether its values are new."""
        if self._rows.get(key) == (values,):
            return False
        self.remove(key, time_ms)
        self._rows[key] = (values,)  # The values may be a lone NULL.
        self._counts[values] = count = int(self._counts.get(values, 0)) + 1
        return count == 1

    def remove(self, key: Any, time_ms: int) -> None:
        for values in self._rows.pop(key, ()):
            if count := self._counts.pop(values) - 1:
                self._counts[values] = count
            else:
                self.delete(values, time_ms)

    def snapshot(self) -> Iterable[object]:
        return self._rows.items()
