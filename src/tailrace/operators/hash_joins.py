"""The join of a pull query. The whole right side comes first, and each left row looks it up."""

from collections.abc import Callable, Iterator
from typing import Any

from tailrace.operators.base import BlockingOperator
from tailrace.operators.state_store import StateStore


class HashJoiner(BlockingOperator):
    """An entry is a list: a row's time, its values, and last whether it has been matched."""

    pad: Callable[[list[Any]], None] | None = None  # Set if unmatched right rows are results.

    def __init__(self, store: StateStore) -> None:
        self.rows = store.map("rows")  # For each key, a list of entries.

    def drain(self) -> Iterator[None]:
        if self.pad is None:
            return
        for entries in self.rows.values():
            for entry in entries:
                if not entry[-1]:
                    self.pad(entry)
                    yield
