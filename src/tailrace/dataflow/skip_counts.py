"""How many records of each topic have been skipped. The counts are stored with the records.

The processing log has an entry for each query that skips a record. Here that record counts once,
also if the second query reads it much later. For that, each count remembers the numbers of the
records that it has counted, as ranges. Only the newest ranges are kept, and a record that comes
before all of them is taken to be counted already. So a count is never too high.
"""

from bisect import bisect_right
from collections.abc import Iterable, MutableMapping
from typing import Any

from msgspec import Struct, convert, to_builtins

from tailrace.model.records import Skip

_MOST_RANGES = 1000
_EXAMPLE_CHARACTERS = 500

# Tells a record from all others of its topic: the name of a sequence, and its number in that.
RecordId = tuple[str, int]


class Count(Struct):
    """A number of distinct records."""

    records: int = 0
    # For each sequence: a range's first number, the number after its last, and so on, in order.
    counted: dict[str, list[int]] = {}

    def add(self, record_id: RecordId | None) -> None:
        """A record has no id if it is never read again, such as a line that is unreadable."""
        if record_id is None or _add(self.counted.setdefault(record_id[0], []), record_id[1]):
            self.records += 1


class TopicSkips(Struct):
    """What has been skipped of one topic."""

    since_ms: int  # When its first entry was logged. Earlier ones are of a topic that was dropped.
    total: Count
    by_reason: dict[str, Count] = {}
    newest: dict[str, str] = {}  # The latest message of each reason.


class SkipCounts:
    """Keeps the counts in a backend's metadata, so that they are committed with it."""

    def __init__(self, metadata: MutableMapping[Any, Any]) -> None:
        self._metadata = metadata

    def of(self, topic: str) -> TopicSkips | None:
        stored = self._metadata.get(("skips of", topic))
        return None if stored is None else convert(stored, TopicSkips)

    def add(self, entries: Iterable[tuple[Skip, RecordId | None]], now_ms: int) -> None:
        changed: dict[str, TopicSkips] = {}
        for entry, record_id in entries:
            if (skips := changed.get(entry.topic)) is None:
                skips = changed[entry.topic] = self.of(entry.topic) or TopicSkips(now_ms, Count())
            if (count := skips.by_reason.get(entry.reason)) is None:
                count = skips.by_reason[entry.reason] = Count()
            skips.total.add(record_id)
            count.add(record_id)
            skips.newest[entry.reason] = entry.message[:_EXAMPLE_CHARACTERS]
        changed.pop("", None)  # These entries are not about a record.
        for topic, skips in changed.items():
            self._metadata["skips of", topic] = to_builtins(skips)

    def forget(self, topic: str) -> None:
        self._metadata.pop(("skips of", topic), None)


def of_query(query_id: str) -> str:
    """Return what stands for a topic in the counts of one query. No topic's name has a space."""
    return f"query {query_id}"


def _add(edges: list[int], number: int) -> bool:
    """Put a number into some ranges. Return False if it is in them already."""
    at = bisect_right(edges, number)
    if at % 2:
        return False
    extends_earlier = at > 0 and edges[at - 1] == number
    extends_later = at < len(edges) and edges[at] == number + 1
    new = [number, number + 1][extends_earlier : 2 - extends_later]
    edges[at - extends_earlier : at + extends_later] = new
    if len(edges) > 2 * _MOST_RANGES:
        edges[:3] = [0]  # The two oldest ranges become one, which starts at the beginning.
    return True
