"""What an aggregate's result remembers about a group from one window to the next."""

from collections.abc import Iterable

from tailrace.operators.base import Operator
from tailrace.operators.state_store import StateStore


class Notes(Operator):
    """A note for each group of one aggregate. Its function decides what a note holds."""

    def __init__(self, store: StateStore) -> None:
        self.by_key = store.map("notes", in_place=False)
        store.write_through(self.by_key)  # A note seldom changes.

    def snapshot(self) -> Iterable[object]:
        return self.by_key.items()
