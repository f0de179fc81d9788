"""Rollups over windows that still change: an update replaces what that window gave before.

A *child* is one row of the windowed table that is rolled up, such as one minute of an hour. A group
keeps an accumulator for each child, and merges them when its result is needed. That works for every
aggregate, even one that cannot retract. Children are kept in chunks with a cached total each, so an
update merges only one chunk again.
"""

from collections.abc import Callable, Iterator
from typing import Any

from tailrace.operators.base import Accumulator

_CHUNK = 32


def put_child(children: Accumulator, child: Any, acc: Accumulator | None) -> None:
    """Set or remove a child's accumulator in a group.

    The group is a list of three: each child's chunk number, the chunks, and the chunks' totals.
    """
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


def has_children(children: Accumulator) -> bool:
    return bool(children[0])


def each_child(children: Accumulator) -> Iterator[tuple[Any, Accumulator]]:
    """Yield a group's children with their accumulators, which the caller may change."""
    _, chunks, totals = children
    totals[:] = [None] * len(totals)
    return (entry for chunk in chunks for entry in chunk.items())


def merge_children(
    children: Accumulator,
    new: Callable[[], Accumulator],
    merge: Callable[[Accumulator, Accumulator], None],
) -> Accumulator | None:
    """Return the merged accumulator of a group's children, or None if it has none."""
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
