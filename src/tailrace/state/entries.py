"""Reading and writing many rows of `entries`, the table that has the entries of all maps."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from operator import itemgetter
from sqlite3 import Connection
from typing import Any

from tailrace.state.values import pack_all

_PAGE_ROWS = 1024
_PAGE_BYTES = 2**20
_ROWS_PER_STATEMENT = 256  # One statement of many rows takes half the time of one for each.
_PUT_ONE = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?)"
_PUT_MANY = "INSERT OR REPLACE INTO entries VALUES " + ", ".join(
    ["(?1, ?, ?)"] * _ROWS_PER_STATEMENT
)


def write_entries(
    sql: Connection, map_id: int, entries: Mapping[Any, Any], plain: Callable[[Any], Any] | None
) -> int:
    """Return the values' bytes. They go in the table's order, so each page is visited once."""
    keys, values, data = pack_all(list(entries)), iter(entries.values()), []
    while some := list(islice(values, _PAGE_ROWS)):  # In their own order, which is that in memory.
        data += pack_all(list(map(plain, some)) if plain else some)
    order = sorted(range(len(keys)), key=keys.__getitem__)
    parameters: list[Any] = [map_id] * (1 + 2 * _ROWS_PER_STATEMENT)
    whole = len(order) - len(order) % _ROWS_PER_STATEMENT
    for start in range(0, whole, _ROWS_PER_STATEMENT):
        pick = itemgetter(*order[start : start + _ROWS_PER_STATEMENT])
        # `sqlite3` looks for an adapter for each `bytes`, but not for a `bytearray`.
        parameters[1::2], parameters[2::2] = map(bytearray, pick(keys)), map(bytearray, pick(data))
        sql.execute(_PUT_MANY, parameters)
    sql.executemany(_PUT_ONE, [(map_id, keys[at], data[at]) for at in order[whole:]])
    return sum(map(len, data))


def delete_entries(sql: Connection, map_id: int | None, keys: list[Any]) -> None:
    rows = ((map_id, key) for key in sorted(pack_all(keys)))
    sql.executemany("DELETE FROM entries WHERE map = ? AND key = ?", rows)


def read_entries(sql: Connection, map_id: int | None) -> Iterator[list[tuple[bytes, bytes]]]:
    """Yield pages of keys and values. The table may change between two pages."""
    query = "SELECT key, value FROM entries WHERE map = ? AND key > ? ORDER BY key LIMIT ?"
    last, count = b"", 8
    while page := sql.execute(query, (map_id, last, count)).fetchall():
        yield page
        if len(page) < count:
            return
        last, size = page[-1][0], sum(len(data) for _, data in page)
        count = max(1, min(16 * count, _PAGE_ROWS, count * _PAGE_BYTES // size))


def read_keys(sql: Connection, map_id: int | None) -> Iterator[bytes]:
    query = f"SELECT key FROM entries WHERE map = ? AND key > ? ORDER BY key LIMIT {_PAGE_ROWS}"
    last = b""
    while page := sql.execute(query, (map_id, last)).fetchall():
        yield from (key for (key,) in page)
        last = page[-1][0]
