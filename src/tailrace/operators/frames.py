"""Frames: the rows of a partition that an aggregate with OVER reads for the current row.

Both ends of a frame only move forward, so each row enters once and leaves once. How a row leaves
depends on the aggregate, and each way is a class here.
"""

from collections import deque
from collections.abc import Callable
from itertools import pairwise
from math import inf
from typing import Any

from tailrace.operators.base import Accumulator

# A row as frames see it: its number in the partition, the number of its group of peers (rows that
# ORDER BY does not tell apart), its value for RANGE, its rank, its time, and its arguments.
Item = tuple[Any, ...]
ROW, GROUP, VALUE, RANK, TIME = range(5)

# One partition's state: the items that have yet to enter, those inside, their accumulator, and
# what else the kind of frame needs.
State = list[Any]


class Frame:
    """A frame that starts at the partition's first row, so that no row ever leaves."""

    # Generated functions. `add` and `retract` take an accumulator, the partition and an item.
    new: Callable[[Any], Accumulator]
    add: Callable[[Accumulator, Any, Item], None]
    retract: Callable[[Accumulator, Any, Item], None]
    merge: Callable[[Accumulator, Accumulator], None]
    combine: Callable[[Accumulator, Accumulator], Accumulator]
    results: Callable[[Accumulator, Any], tuple[Any, ...]]

    def __init__(self, unit: int, start: int | None, end: int | None) -> None:
        """`unit` is ROW, GROUP or VALUE, and the bounds are distances from the current row."""
        self.unit, self.start, self.end = unit, start, end

    def new_state(self, key: Any) -> State:
        return [deque(), deque(), self.new(key), []]

    def move_to(self, state: State, key: Any, current: Item) -> tuple[Any, ...]:
        """Move the frame to a row, and return its aggregates."""
        unit, ahead = self.unit, state[0]
        last = inf if self.end is None else current[unit] + self.end
        while ahead and ahead[0][unit] <= last:
            self.enter(state, key, ahead.popleft())
        if self.start is None:
            return self.results(state[2], key)
        return self.results(self.leave(state, key, current[unit] + self.start), key)

    def enter(self, state: State, key: Any, item: Item) -> None:
        self.add(state[2], key, item)
        if self.start is not None:
            state[1].append(item)

    def leave(self, state: State, key: Any, first: Any) -> Accumulator:
        """Take out the rows before a position, and return the accumulator of those that stay."""
        raise NotImplementedError


class RetractingFrame(Frame):
    """For aggregates that can take a row back exactly, such as COUNT and COUNT_DISTINCT."""

    def leave(self, state: State, key: Any, first: Any) -> Accumulator:
        inside, unit = state[1], self.unit
        acc: Accumulator = state[2]
        while inside and inside[0][unit] < first:
            self.retract(acc, key, inside.popleft())
        return acc


class MergingFrame(Frame):
    """For any aggregate that has a small state, at a constant cost for each row on average.

    The frame has an older and a newer part. The newer has one accumulator. The older is a stack
    with, for each row, the accumulator of that row and all later ones in the stack. When the stack
    runs out, the newer part becomes the older.
    """

    def leave(self, state: State, key: Any, first: Any) -> Accumulator:
        _, newer, acc, older = state
        while older and older[-1][0] < first:
            older.pop()
        if older:
            return self.combine(older[-1][1], acc)
        if not newer or newer[0][self.unit] >= first:
            return acc  # type: ignore[no-any-return]
        for item in newer:
            if item[self.unit] >= first:
                self.add(own := self.new(key), key, item)
                older.append((item[self.unit], own))
        older.reverse()
        for (_, later), (_, own) in pairwise(older):
            self.merge(own, later)
        newer.clear()
        state[2] = empty = self.new(key)
        return older[-1][1] if older else empty


class RebuildingFrame(Frame):
    """Adds all of its rows anew. It is for a frame of one row, or a result that lists them all."""

    def enter(self, state: State, key: Any, item: Item) -> None:
        state[1].append(item)

    def leave(self, state: State, key: Any, first: Any) -> Accumulator:
        inside, acc = state[1], self.new(key)
        while inside and inside[0][self.unit] < first:
            inside.popleft()
        for item in inside:
            self.add(acc, key, item)
        return acc
