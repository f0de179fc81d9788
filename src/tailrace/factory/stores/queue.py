"""The queue of rows for the SQL streams. Its items are packed, so a commit writes little of it."""

from collections.abc import Callable, Mapping

from tailrace.factory.stores.interfaces import Deferral, Item, Table

_QUEUE, _ROWS = "STREAMS", "ROWS#"


class EmbeddedQueue:
    def __init__(
        self,
        table: Table,
        trim: Callable[[str, str, str], None],
        deferral: Deferral,
        committed: Callable[[], Table],
    ) -> None:
        """`committed` gives the table through a second connection, which sees only commits."""
        self._table, self._trim, self._deferral, self._committed = table, trim, deferral, committed

    def add(self, bodies: Mapping[int, bytes]) -> None:
        self._table.put([Item(_QUEUE, _ROWS + _digits(n), body) for n, body in bodies.items()])

    def read(self, after: int, limit: int) -> dict[int, bytes]:
        items = self._committed().query(_QUEUE, _ROWS, _digits(after + 1), limit=limit)
        return {_number(item): item.body for item in items}

    def last_number(self) -> int:
        items = self._table.query(_QUEUE, _ROWS, descending=True, limit=1)
        return max(map(_number, items), default=-1)

    def discard(self, through: int) -> None:
        with self._deferral.deferred():
            self._trim(_QUEUE, _ROWS, _ROWS + _digits(through))


def _digits(number: int) -> str:
    return f"{number:016}"


def _number(item: Item) -> int:
    return int(item.sk.removeprefix(_ROWS))
