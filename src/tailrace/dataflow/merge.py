"""The merge by event time, for files, Kafka partitions and the channels of a repartition topic.

Each input keeps its own order. A row's *watermark* is the highest time in its input up to that row,
and rows leave in the order of their watermarks. Ties go to the earlier input. So a row that is in
time in its own input is in time after the merge, however far another input has run ahead.

For example, an input with the times 1, 5, 3 has the watermarks 1, 5, 5. Merged with an input that
has 2, 6, it gives 1, 2, 5, 3, 6.

The order does not depend on how the rows were batched, because a row waits until no input can
still bring one that comes before it.
"""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from tailrace.operators.base import FOREVER

Rows = TypeVar("Rows", covariant=True)


class MergeInput(Protocol[Rows]):
    """An input with some rows waiting."""

    @property
    def bound_ms(self) -> int:
        """No row that has yet to arrive has a lower watermark. FOREVER holds nothing back."""

    def take(self, limit_ms: int) -> Rows:
        """Give up the waiting rows whose watermark is at most the limit."""


def take_ready(
    inputs: Sequence[MergeInput[Rows]], limit_ms: int = FOREVER
) -> tuple[list[Rows], int]:
    """Take from each input the rows that may leave, up to a limit. Also return the lowest bound."""
    bounds = [each.bound_ms for each in inputs]
    lowest_ms = min(bounds, default=FOREVER)
    limit_ms = min(limit_ms, lowest_ms)
    taken = []
    for each, bound_ms in zip(inputs, bounds, strict=True):
        taken.append(each.take(limit_ms))
        if bound_ms == lowest_ms < FOREVER:  # It may bring more of this time, and those come first.
            limit_ms = min(limit_ms, lowest_ms - 1)
    return taken, lowest_ms


def merged_order(watermarks: Sequence[int]) -> list[int]:
    """Return the order of rows that were taken together, and are listed input after input."""
    return sorted(range(len(watermarks)), key=watermarks.__getitem__)
