"""A script's INSERT ... VALUES into a table is a setting, such as a limit, and not an event.

So it is carried out whenever it differs from the previous run's, even if an earlier run had it. For
each key, the history names the statement that came last for it. A key is written when the scripts
now end in another statement for it. Other keys keep what they hold, which a client may have set.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import sha256

from tailrace.engine.backend import CatalogStore
from tailrace.model.records import Record
from tailrace.model.sources import Source

_KEYS, _LAST = "script keys of", "last insert of"


class TableRows:
    """Call `expect` for each INSERT in order, then `claim` for each, then `forget_others`."""

    def __init__(self, store: CatalogStore) -> None:
        self._store = store
        self._last: dict[str, dict[str, str]] = defaultdict(dict)  # By table, and by key.

    def expect(self, statement: str, table: Source, records: Sequence[Record]) -> None:
        self._last[table.name] |= {_name(table, record): statement for record in records}

    def claim(
        self, statement: str, table: Source, records: Sequence[Record], *, was_done: bool
    ) -> list[Record]:
        """Return the records that have to be written, and note that they are."""
        history, last = self._store.script_history, self._last[table.name]
        names = [_name(table, record) for record in records]
        stale = {name for name in names if history.get((_LAST, name)) != last[name]}
        history.update({(_LAST, name): statement for name in stale if last[name] == statement})
        if was_done and (_KEYS, table.name) not in history:  # Format 1 knew only that much.
            return []
        return [record for record, name in zip(records, names, strict=True) if name in stale]

    def release(self, table: Source, records: Sequence[Record]) -> None:
        self._forget(_name(table, record) for record in records)

    def forget_others(self, tables: Iterable[str]) -> None:
        """Forget the keys that these tables' INSERTs no longer have, in case they come back."""
        history = self._store.script_history
        for table in {*tables, *self._last}:
            before, now = history.get((_KEYS, table), []), sorted(self._last.get(table, ()))
            if list(before) != now:
                self._forget(set(before).difference(now))
                history[_KEYS, table] = now

    def forget_table(self, table: str) -> None:
        """A table that is created anew has none of its rows."""
        self._forget(self._store.script_history.get((_KEYS, table), ()))

    def _forget(self, names: Iterable[str]) -> None:
        self._store.script_history.update({(_LAST, name): None for name in names})


def _name(table: Source, record: Record) -> str:
    pairs = zip(table.columns, record.values, strict=True)
    key = [value for column, value in pairs if column.role == "key"]
    return sha256(ascii((table.name, key, record.window)).encode()).hexdigest()[:32]
