"""The rows that wait for each target, and which of them go next.

A target has one notification under way at a time, which is sent again unchanged until it is taken
or refused for good. The next is of the most severe rows, and live ones go before past ones. All the
waiting rows of an episode go by the same rank, so they keep their order.
"""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct

from tailrace.model.alerts import SEVERITIES, AlertRow
from tailrace.operators.state_store import StateStore, serde_of

MOST_WAITING = 10_000  # For each target.

Rank = tuple[bool, int]  # Whether a row is live, and its severity. The highest goes first.


class Entry(Struct):
    target: str
    row: AlertRow
    rank: Rank
    is_under_way: bool = False


class TargetState(Struct):
    failures: int = 0  # Of the notification that is under way.
    due_ms: int = 0  # When it is tried again, by the system's clock.
    cause: str | None = None  # Of the last failure.
    lost: dict[
        str, int
    ] = {}  # The rows that it will never get, by alert, until that is acknowledged.


class Queue:
    def __init__(self, store: StateStore) -> None:
        self._entries = store.map("queue", in_place=False, resident=True, serde=serde_of(Entry))
        self._states = store.map("targets", in_place=False, serde=serde_of(TargetState))
        self._next = max(self._entries, default=0) + 1
        # For each target, the numbers of its entries, by episode.
        self._numbers: dict[str, dict[str, list[int]]] = {}
        self._counts: Counter[str] = Counter()
        for number in sorted(self._entries):
            self._index(number)

    def targets(self) -> list[str]:
        return sorted({*self._states, *(name for name, count in self._counts.items() if count)})

    def state(self, target: str) -> TargetState:
        return self._states.get(target) or TargetState()

    def waiting(self, target: str) -> dict[int, Entry]:
        numbers = (n for each in self._numbers.get(target, {}).values() for n in each)
        return {number: self._entries[number] for number in sorted(numbers)}

    def add(self, target: str, row: AlertRow) -> None:
        earlier = self._numbers.get(target, {}).get(row.episode_id, [])
        rank = not row.is_past, SEVERITIES.index(row.severity)
        rank = max([rank, *(self._entries[number].rank for number in earlier[-1:])])
        for number in earlier if earlier and self._entries[earlier[-1]].rank < rank else ():
            (entry := self._entries[number]).rank = rank
            self._entries[number] = entry
        self._entries[self._next] = Entry(target, row, rank)
        self._index(self._next)
        self._next += 1
        if self._counts[target] > MOST_WAITING * 1.1:
            self._make_room(target)

    def next_for(
        self, entries: dict[int, Entry], rows_now: Callable[[Rank, int], int]
    ) -> dict[int, Entry]:
        """Choose the entries of a target's next notification, and mark them as under way."""
        if under_way := {number: each for number, each in entries.items() if each.is_under_way}:
            return under_way
        for rank in sorted({entry.rank for entry in entries.values()}, reverse=True):
            alike = [(number, entry) for number, entry in entries.items() if entry.rank == rank]
            if chosen := dict(alike[: rows_now(rank, len(alike))]):
                for number, entry in chosen.items():
                    entry.is_under_way = True
                    self._entries[number] = entry
                return chosen
        return {}

    def delivered(self, target: str, numbers: Iterable[int]) -> None:
        self.remove(numbers)
        if (old := self._states.pop(target, None)) and old.lost:
            self._states[target] = TargetState(cause=old.cause, lost=old.lost)

    def forget_lost(self, alert: str) -> None:
        for target, state in list(self._states.items()):
            if state.lost.pop(alert, None):
                self._states[target] = state

    def failed(self, target: str, cause: str, due_ms: int) -> None:
        old = self.state(target)
        self._states[target] = TargetState(old.failures + 1, due_ms, cause, old.lost)

    def lose(self, target: str, numbers: Iterable[int], cause: str) -> None:
        lost = Counter(self.state(target).lost) + Counter(
            each.alert for each in self.remove(numbers)
        )
        self._states[target] = TargetState(0, self.state(target).due_ms, cause, dict(lost))

    def remove(self, numbers: Iterable[int]) -> list[AlertRow]:
        rows = []
        for number in numbers:
            if (entry := self._entries.pop(number, None)) is not None:
                by_episode, episode_id = self._numbers[entry.target], entry.row.episode_id
                by_episode[episode_id].remove(number)
                if not by_episode[episode_id]:
                    del by_episode[episode_id]
                self._counts[entry.target] -= 1
                rows.append(entry.row)
        return rows

    def _index(self, number: int) -> None:
        entry = self._entries[number]
        by_episode = self._numbers.setdefault(entry.target, {})
        by_episode.setdefault(entry.row.episode_id, []).append(number)
        self._counts[entry.target] += 1

    def _make_room(self, target: str) -> None:
        """The oldest of the least severe rows go."""
        entries = self.waiting(target)
        idle = [number for number, entry in entries.items() if not entry.is_under_way]
        idle.sort(key=lambda number: entries[number].rank[::-1])
        cause = f"Over {MOST_WAITING:,} rows were waiting, so the least severe were left out."
        self.lose(target, idle[: len(entries) - MOST_WAITING], cause)
