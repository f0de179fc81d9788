"""Rollups over windows that still change: an update replaces what the child gave before.

A group keeps one state for each child, and merges them when its result is wanted. That works for
every aggregate, also for those that cannot retract.
"""

from collections.abc import Callable
from typing import Any

from tailrace.operators.base import Cells

_CHUNK = 32


def put_child(children: Cells, child: Any, cells: Cells | None) -> None:
    """Set or remove a child's state in a group, which is `[places, chunks, chunk totals]`."""
    places, chunks, totals = children
    place = places.get(child)
    if cells is None:
        if place is not None:
            del places[child], chunks[place][child]
            totals[place] = None
        return
    if place is None:
        if not chunks or len(chunks[-1]) >= _CHUNK:
            chunks.append({})
            totals.append(None)
        place = places[child] = len(chunks) - 1
    chunks[place][child] = cells
    totals[place] = None


def merge_children(
    children: Cells, new: Callable[[], Cells], merge: Callable[[Cells, Cells], None]
) -> Cells | None:
    """Return a group's state, or None if it has no children. Unchanged chunks are not redone."""
    places, chunks, totals = children
    if not places:
        return None
    total = new()
    for place, chunk in enumerate(chunks):
        if totals[place] is None:
            totals[place] = new()
            for cells in chunk.values():
                merge(totals[place], cells)
        merge(total, totals[place])
    return total
