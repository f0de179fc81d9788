"""ORDER BY and DISTINCT."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

from tailrace.operators.base import BlockingOperator, Context, Operator
from tailrace.operators.state_store import StateStore

_KEY = itemgetter(0)
_MIN_SPARE_ROWS = 1024
# UTF-8 has no byte above 0xF4, so 0xFF is free to mark the end of a text.
_INVERTED = bytes(max(0xFE - byte, 0) for byte in range(256))


def reversed_text(text: str) -> bytes:
    """Return a stand-in for a text, such that stand-ins sort in the opposite order."""
    return text.encode(errors="surrogatepass").translate(_INVERTED) + b"\xff"


class Sorter(BlockingOperator):
    """The loop appends each row, a tuple that starts with its sort key, to `rows`.

    Rows with equal keys keep their order. With a limit, the rows beyond it are dropped now and
    then, and `last_key` tells the loop which rows it need not append at all.
    """

    emit: Callable[..., None]

    def __init__(self, limit: int | None, offset: int, context: Context, store: StateStore) -> None:
        self.rows: list[Any] = []
        self.last_key: Any = None
        self.room = _MIN_SPARE_ROWS + 2 * (limit or 0)  # The loop calls `make_room` past this.
        self._limit, self._offset, self._context = limit, offset, context

    def make_room(self) -> None:
        self._context.checkpoint()
        if self._limit is None:
            self.room += _MIN_SPARE_ROWS
            return
        self.rows.sort(key=_KEY)
        self.last_key = self.rows[self._limit][0]
        del self.rows[self._limit :]

    def drain(self) -> Iterator[None]:
        self.rows.sort(key=_KEY)
        for row in self.rows[self._offset : self._limit]:
            self.emit(*row)
            yield
        self.rows.clear()


class Seen(Operator):
    """The rows that DISTINCT has let through."""

    def __init__(self, store: StateStore) -> None:
        self.rows = store.map("rows", in_place=False)
