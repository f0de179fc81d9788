"""What an operator offers if its state can be made in parts: by workers, or when memory is full."""

from collections.abc import Iterator, Mapping
from typing import Any

from tailrace.operators.base import Operator
from tailrace.operators.state_store import Map, StateStore


class PartialAggregate(Operator):
    """An aggregate or a Top-N that can be computed over parts of the input, which are then merged.

    That works only if it emits nothing before the input ends, which `is_mergeable` tells.
    """

    __slots__ = ()

    store: StateStore

    @property
    def is_mergeable(self) -> bool:
        raise NotImplementedError

    @property
    def takes_runs(self) -> bool:
        """Whether it is mergeable, reads its groups by `last_pages`, and rounds nothing in a merge.

        Then its results are the same however many parts there are.
        """
        raise NotImplementedError

    def parts(self) -> Mapping[int, Map]:
        """Return the groups, by the start of their window."""
        raise NotImplementedError

    def part_at(self, start_ms: int) -> Map:
        """Return the groups of one window, and open it if need be."""
        return self.parts()[start_ms]

    def merge_group(self, own: Any, later: Any) -> None:
        """Add to a group's state that of rows which all came after its own."""
        raise NotImplementedError

    def merge_part(self, start_ms: int, later: Iterator[tuple[Any, Any]]) -> None:
        """Merge in groups, each with another key, whose rows all came after this one's."""
        groups, merge = self.part_at(start_ms), self.merge_group
        if type(groups) is dict and not groups:
            groups.update(later)
        for key, state in later:
            if (own := groups.setdefault(key, state)) is not state:
                merge(own, state)
