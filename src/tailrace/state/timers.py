"""Timers of which only the newest are in memory. The others are in sorted runs on disk."""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count, repeat
from typing import Any

from tailrace.model.keys import are_simple, in_order
from tailrace.operators.base import FOREVER
from tailrace.operators.timers import Timers
from tailrace.state.cache import StateCache
from tailrace.state.sorted_runs import Pair, Run, merged, paged
from tailrace.state.temporary import TemporaryDatabase

# Each run keeps a page in memory, so a short run would save nothing.
FEWEST_PER_RUN = 4096


class StoredTimers(Timers[Any]):
    """The items of one time come in the order of keys, and in several lists if they are many."""

    is_read_often = False

    def __init__(
        self, place: tuple[str, str], cache: StateCache, database: TemporaryDatabase
    ) -> None:
        super().__init__()
        self.address = (*place, f"timers {id(self)}", 0)
        self._cache, self._database = cache, database
        self._runs: list[tuple[int, int, Run]] = []  # A heap, by each run's next time.
        self._numbers = count()
        self._last_ms = -FOREVER  # Of the runs.

    @property
    def next_ms(self) -> int:
        """It can be past FOREVER, for a row that waits until the input ends."""
        if not self._runs:
            return super().next_ms
        return min(self.times[0], self._runs[0][0]) if self.times else self._runs[0][0]

    @property
    def last_ms(self) -> int:
        return max(super().last_ms, self._last_ms if self._runs else -FOREVER)

    def add(self, time_ms: int, item: Any) -> None:
        if time_ms in self.items:
            self.items[time_ms].append(item)
        else:
            if not self.times:
                self._cache.members.add(self)
            self.items[time_ms] = [item]
            heappush(self.times, time_ms)
        self._cache.note(1)

    def before(self, limit_ms: int) -> Iterator[tuple[int, list[Any]]]:
        times, runs = self.times, self._runs
        while (times or runs) and (time_ms := self.next_ms) < limit_ms:
            keys = self.items.pop(heappop(times)) if times and times[0] == time_ms else []
            keys = in_order(keys) if len(keys) > 1 else keys
            if runs and runs[0][0] == time_ms:
                yield from zip(repeat(time_ms), paged(self._with_runs(time_ms, keys)))
            else:
                yield time_ms, keys

    def dictionaries(self) -> list[dict[Any, Any]]:
        return [self.items]

    def evict(self) -> None:
        if not self.items or sum(map(len, self.items.values())) < FEWEST_PER_RUN:
            return
        keys: list[Any] = []
        times: list[int] = []
        for time_ms in sorted(self.times):
            keys += in_order(alike := self.items.pop(time_ms))
            times += repeat(time_ms, len(alike))
        self.times.clear()
        self.items.clear()
        self._last_ms = max(self._last_ms if self._runs else -FOREVER, times[-1])
        heappush(self._runs, (times[0], next(self._numbers), Run(self._database, keys, times)))

    def _with_runs(self, time_ms: int, keys: list[Any]) -> Iterator[Any]:
        runs = []
        while self._runs and self._runs[0][0] == time_ms:
            runs.append(heappop(self._runs)[2])
        inputs = [self._due(run, time_ms) for run in runs]
        if len(inputs) == 1 and not keys:
            return (key for key, _ in inputs[0])
        is_simple = are_simple(keys) and all(run.is_simple for run in runs)
        pairs = merged([*inputs, zip(keys, repeat(time_ms))], is_simple=is_simple)
        return (key for key, _ in pairs)

    def _due(self, run: Run, time_ms: int) -> Iterator[Pair]:
        while (page := run.page()) and page[0][1] == time_ms:
            yield page.popleft()
        if page:
            heappush(self._runs, (page[0][1], next(self._numbers), run))
