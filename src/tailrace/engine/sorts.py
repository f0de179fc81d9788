"""The sort that the engine gives to operators, which have no IO of their own."""

from tailrace.model.memory import MemoryBudget
from tailrace.operators.base import RowSort

# No other thread can run while Python sorts a list, so only this much is sorted at once.
_SORT_BYTES = 4 * 2**20


def new_sort(budget: MemoryBudget) -> RowSort:
    from tailrace.state.spill import ExternalSort, Spill  # Few queries need it.

    return ExternalSort(Spill(), min(budget.sort_bytes, _SORT_BYTES))
