"""A task's stream joins keep their rows in memory while those fit, as that is twice as fast."""

from typing import Any, cast

from tailrace.dataflow.dataflow import Dataflow
from tailrace.model.memory import MemoryBudget, MemoryShare
from tailrace.operators.stream_joins import StreamJoiner
from tailrace.state.backend import StateBackend
from tailrace.state.footprint import dictionary_bytes

_IN_MEMORY_PER_STORED = 12  # A row takes about this many times more in memory than on disk.


def fits_in_memory(state: StateBackend) -> bool:
    """Say whether a task's stored state could be loaded whole."""
    budget = state.cache.budget
    free_bytes = budget.state_bytes - sum(budget.shares.values())
    (stored_bytes,) = state.sql.execute("SELECT total(length(value)) FROM entries").fetchone()
    return int(stored_bytes) * _IN_MEMORY_PER_STORED < free_bytes // 2


class JoinMemory:
    """Counts the rows of a task's joins against the budget, and moves them to disk past it."""

    def __init__(self, dataflow: Dataflow, joins: list[StreamJoiner], budget: MemoryBudget) -> None:
        sides = (side for join in joins for side in (join.left, join.right))
        self._sides = [side for side in sides if side.stored is None]
        self._dataflow, self._share = dataflow, MemoryShare(budget)

    def check(self) -> None:
        """Call it between turns."""
        if not self._sides:
            return
        self._share.bytes = sum(
            dictionary_bytes([cast("Any", rows.index)])[0] + rows.packed.size_bytes
            for rows in (side.recent for side in self._sides)
        )
        if self._share.is_too_large:
            while self._sides:
                self._sides.pop().leave_memory()
            self._share.bytes = 0
            self._dataflow.regenerate()
