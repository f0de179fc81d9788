"""The changes of a database table that say too little to be applied by themselves.

An update can leave out the values that it did not change, and a TRUNCATE names no keys. Both are
completed from the table's current rows as they enter it. So logs and queries see only whole rows
and deletions.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.model.keys import key_of
from tailrace.model.records import PartialChange, Record

_NO_ROWS = (
    "It depends on the table's rows, which an insert on Kafka cannot see. "
    "Send the event to the topic itself."
)


class PartialChanges:
    """Completes changes for one table."""

    def __init__(self, node: TopicNode, take: Callable[[Record], object]) -> None:
        """`take` takes a record into the table."""
        self._node, self._take, self._context = node, take, node.guard.context
        columns = node.source.columns
        self._places = {column.name: place for place, column in enumerate(columns)}
        self._key_places = [place for place, column in enumerate(columns) if column.role == "key"]

    def apply(self, change: PartialChange) -> bool:
        """Take in a change. Return False if it was left out."""
        if change.truncates:
            return self.truncate(change.time_ms)
        values = self.completed(change.values, change.unchanged)
        return values is not None and bool(self._take(Record(values, change.time_ms)))

    def completed(self, values: Sequence[Any], unchanged: Sequence[str]) -> Sequence[Any] | None:
        """Return a row with the named columns as the table has them, or None to leave it out."""
        if self._node.table is None:
            self._context.skip("bad", _NO_ROWS)
            return None
        earlier = self._node.table.find(key_of([values[at] for at in self._key_places]), None)
        whole = list(values)
        for name in filter(self._places.__contains__, unchanged):
            if earlier is None:
                self._context.nulled(
                    f"Column {name} is NULL: the event leaves out its unchanged value, and the "
                    "table has no row with this key. Set REPLICA IDENTITY FULL in the database."
                )
            else:
                whole[self._places[name]] = earlier.values[self._places[name]]
        return whole

    def truncate(self, time_ms: int) -> bool:
        """Delete every row. They are sorted, because memory and disk list them in other orders."""
        if self._node.table is None:
            self._context.skip("bad", _NO_ROWS)
            return False
        keys = [[row.values[at] for at in self._key_places] for row in self._node.table.values()]
        for key in sorted(keys, key=repr):
            values = [None] * len(self._places)
            for place, value in zip(self._key_places, key, strict=True):
                values[place] = value
            self._take(Record(values, time_ms, deleted=True))
        return True
