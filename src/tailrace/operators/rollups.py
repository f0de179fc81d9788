"""Rollups over windows that still change: an update replaces what the child gave before.

A group keeps one state for each child, and merges them when its result is wanted. That works for
every aggregate, also for those that cannot retract.
"""

from collections.abc import Callable
from typing import Any

from tailrace.operators.base import Accumulator

_CHUNK = 32


def put_child(children: Accumulator, child: Any, acc: Accumulator | None) -> None:
    """Set or remove a child's state in a group, which is `[places, chunks, chunk totals]`."""
    places, chunks, totals = children
    place = places.get(child)
    if acc is None:
        if place is not None:
            del places[child], chunks[place][child]
            totals[place] = None
        return
    if place is None:
        if not chunks or len(chunks[-1]) >= _CHUNK:
            chunks.append({})
            totals.append(None)
        place = places[child] = len(chunks) - 1
    chunks[place][child] = acc
    totals[place] = None


def merge_children(
    children: Accumulator,
    new: Callable[[], Accumulator],
    merge: Callable[[Accumulator, Accumulator], None],
) -> Accumulator | None:
    """Return a group's state, or None if it has no children. Unchanged chunks are not redone."""
    places, chunks, totals = children
    if not places:
        return None
    total = new()
    for place, chunk in enumerate(chunks):
        if totals[place] is None:
            totals[place] = new()
            for acc in chunk.values():
                merge(totals[place], acc)
        merge(total, totals[place])
    return total
