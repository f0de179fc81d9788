"""The entries of a data folder's maps. A commit that changes many writes them to a journal first.

A row in a B-tree takes ten times as long to write as a change in a journal, and often it is wasted:
the key changes again in the next commit, or its window closes. Changes are moved to the B-tree when
the journals take too much memory, or when a map is no longer busy. That goes a few at a time and in
the order of the keys, so a commit writes few pages of the tree however random the keys are.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from sqlite3 import Connection
from typing import Any

from tailrace.model.memory import MemoryBudget, MemoryShare
from tailrace.state.entries import Pair
from tailrace.state.journal import Changes, Journal
from tailrace.state.packed_entries import PackedEntries

_MANY_CHANGES = 128
_BUSY_COMMITS = 32  # A map counts as busy for so many commits after one with many changes.
_CHANGES_PER_MOVE = 2048
_FEWEST_TO_PACK = 512  # In a commit. One that adds loose entries packs more, to keep up.
_MOST_JOURNALS = 256
_SHORT_BYTES = 2**22


class JournaledEntries(PackedEntries):
    def __init__(self, sql: Connection, budget: MemoryBudget) -> None:
        """The journals take up to a third of the budget for state, and the caches get the rest."""
        super().__init__(sql)
        self._share = MemoryShare(budget)
        self._added = 0  # The changes that the open commit has added to journals.

    @cached_property
    def _journals(self) -> dict[int, Journal]:
        query = "SELECT map, sum(count), sum(length(changes)) FROM journal GROUP BY map"
        return {row[0]: Journal(self._sql, *row) for row in self._sql.execute(query)}

    def for_snapshot(self, sql: Connection, owner: str) -> "JournaledEntries":
        """Return an owner's entries for a reader of the last commit, sharing our journals."""
        ids = self._sql.execute(
            "SELECT DISTINCT map FROM journal JOIN maps ON map = maps.id WHERE owner = ?", [owner]
        )
        copy = JournaledEntries(sql, self._share.budget)
        copy._journals = {map_id: Journal(sql, map_id) for (map_id,) in ids.fetchall()}
        for map_id, journal in copy._journals.items():
            journal.changes = self._journals[map_id].changes.copy()
        return copy

    def end_short_journals(self) -> None:
        for journal in list(self._journals.values()):
            if journal.memory_bytes < _SHORT_BYTES:
                self._end(journal)

    def get(self, map_id: int, key: bytes) -> bytes | None:
        if (journal := self._journals.get(map_id)) and key in journal.changes:
            return journal.changes[key]
        return super().get(map_id, key)

    def put(self, map_id: int, keys: list[bytes], values: list[bytes]) -> None:
        if not self._add(map_id, keys, values):
            super().put(map_id, keys, values)

    def put_through(self, map_id: int, keys: list[bytes], values: list[bytes]) -> None:
        put = self.put if map_id in self._journals else super().put
        put(map_id, keys, values)

    def delete(self, map_id: int, keys: list[bytes]) -> None:
        if not self._add(map_id, keys, [None] * len(keys)):
            super().delete(map_id, keys)

    def drop(self, map_id: int) -> None:
        if journal := self._journals.pop(map_id, None):
            journal.erase()
        super().drop(map_id)

    def close(self) -> None:
        self._share.close()
        vars(self).pop("_journals", None)

    def settle(self) -> None:
        self._commits += 1
        idle = [j for j in self._journals.values() if j.busy_at < self._commits - _BUSY_COMMITS]
        allowed, self._added = max(self._added, _CHANGES_PER_MOVE), 0
        while idle and allowed > 0:
            allowed -= self._move(idle[-1])
            if not idle[-1].changes:
                idle.pop()
        self.pack(max(2 * self._newly_loose, _FEWEST_TO_PACK))
        self._newly_loose = 0
        self._measure()

    def pages(self, map_id: int) -> Iterator[list[Pair]]:
        journal, pages = self._remaining(map_id), super().pages(map_id)
        return filter(None, _with_changes(pages, journal.changes.copy())) if journal else pages

    def keys(self, map_id: int) -> Iterator[bytes]:
        if self._remaining(map_id) is None:
            return super().keys(map_id)
        return (key for key, _ in chain.from_iterable(self.pages(map_id)))

    def count(self, map_id: int) -> int:
        journal = self._journals.get(map_id)
        return super().count(map_id) + (self._gain(journal) if journal else 0)

    def counts(self) -> dict[str, int]:
        counts = super().counts()
        for map_id, journal in self._journals.items():
            [owner] = self._sql.execute("SELECT owner FROM maps WHERE id = ?", [map_id]).fetchone()
            counts[owner] = counts.get(owner, 0) + self._gain(journal)
        return counts

    def stored_bytes(self, owner: str) -> int:
        query = (
            "SELECT total(length(changes)) FROM maps JOIN journal ON map = maps.id WHERE owner = ?"
        )
        return super().stored_bytes(owner) + int(self._sql.execute(query, [owner]).fetchone()[0])

    def _add(self, map_id: int, keys: list[bytes], values: Sequence[bytes | None]) -> bool:
        """Write changes to a map's journal, and say so, if it has one or is to get one."""
        journals, are_many = self._journals, len(keys) >= _MANY_CHANGES
        if (journal := journals.get(map_id)) is None:
            if not are_many or len(journals) >= _MOST_JOURNALS:
                return False
            journal = journals[map_id] = Journal(self._sql, map_id)
        journal.add(keys, values)
        self._added += len(keys)
        if are_many:
            journal.busy_at = self._commits
        while self._measure() > self._share.budget.state_bytes // 3:
            self._move(max(journals.values(), key=lambda each: each.memory_bytes))
        return True

    def _measure(self) -> int:
        if size := sum(each.memory_bytes for each in self._journals.values()):
            self._share.bytes = size
        else:
            self._share.close()
        return size

    def _remaining(self, map_id: int) -> Journal | None:
        """Return the journal of a map that is about to be read in order, unless it can be ended.

        Sorting it each time could take far longer. But opening a folder must write nothing.
        """
        if (journal := self._journals.get(map_id)) and (self._commits or self._added):
            self._end(journal)
        return self._journals.get(map_id)

    def _read(self, query: str, map_id: int, *parameters: object) -> list[Any]:
        self._remaining(map_id)  # A journal may have begun since the last page.
        return super()._read(query, map_id, *parameters)

    def _pack_some(self, map_id: int) -> int:
        journal = self._journals.get(map_id)
        return self._move(journal) if journal else super()._pack_some(map_id)

    def _end(self, journal: Journal) -> None:
        while journal.changes:
            self._move(journal)

    def _move(self, journal: Journal) -> int:
        """Move some changes to the B-tree, and return how many."""
        keys, values = journal.take(_CHANGES_PER_MOVE)
        count, present = len(keys), list(filter(None, values))
        if len(present) < count:
            pairs = list(zip(keys, values, strict=True))
            super().delete(journal.map_id, [key for key, value in pairs if value is None])
            keys = [key for key, value in pairs if value is not None]
        super().put(journal.map_id, keys, present)
        journal.shorten()
        if not journal.changes:
            del self._journals[journal.map_id]
        return count

    def _gain(self, journal: Journal) -> int:
        """Return how many more entries a map has than the B-tree holds of it."""
        gain = len(journal.changes) - list(journal.changes.values()).count(None)
        return gain - self._count_stored(journal.map_id, list(journal.changes))


def _with_changes(pages: Iterator[list[Pair]], changes: Changes) -> Iterator[list[Pair]]:
    """Yield the entries that result from some changes, still in the order of their keys."""
    keys, taken = sorted(changes), 0

    def up_to(stop: int) -> list[Pair]:
        return [(key, value) for key in keys[taken:stop] if (value := changes[key]) is not None]

    for page in pages:
        stop = bisect_right(keys, page[-1][0], taken)
        merged = sorted([pair for pair in page if pair[0] not in changes] + up_to(stop))
        for start in range(0, len(merged), _CHANGES_PER_MOVE):
            yield merged[start : start + _CHANGES_PER_MOVE]
        taken = stop
    while taken < len(keys):
        yield up_to(taken + _CHANGES_PER_MOVE)
        taken += _CHANGES_PER_MOVE
