"""Gives each group of a running query the accumulator that its new list of aggregates needs."""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

from tailrace.compile.accumulators import accumulator_maker
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.upgrades.comparison import call_identity
from tailrace.operators.base import Accumulator, Place
from tailrace.plan.steps import Aggregate


def accumulators(running: RunningQuery, step: Aggregate) -> Iterator[tuple[Place, Accumulator]]:
    return (each for operator in running.operators_of(step) for each in operator.accumulators())


class Regrouping:
    """Keeps the fields of the aggregates that stay, and takes the others from a rebuilt group."""

    def __init__(self, old: RunningQuery, was: Aggregate, now: Aggregate) -> None:
        self.was, self.now, self._old = was, now, old
        self._old_fields, self._new_fields = _fields(was), _fields(now)
        known = {call_identity(call): index for index, call in enumerate(was.calls)}
        # For each new call, the index of the old call that it continues, or None.
        self._origins = [known.get(call_identity(call)) for call in now.calls]
        self._makers = [accumulator_maker(call.function) for call in now.calls]
        self.added = [c for c, at in zip(now.calls, self._origins, strict=True) if at is None]
        self.gaps = [i for i, at in enumerate(self._origins) if at is None or at in old.gaps]
        self.unknown = 0  # How many groups have no value for the added aggregates.

    def apply(self, rebuilt: Callable[[Place, list[Any]], Accumulator | None]) -> None:
        """`rebuilt` takes a group's place and its last fields, which belong to no aggregate."""
        width, unknown = sum(len(call.function.init) for call in self.was.calls), set()
        for place, acc in accumulators(self._old, self.was):
            other, fields = rebuilt(place, acc[width:]), []
            if other is not None and not self._agree(acc, other):
                other = None
            for at, new, make in zip(self._origins, self._new_fields, self._makers, strict=True):
                if at is not None:
                    fields += acc[self._old_fields[at]]
                else:
                    fields += [*make(), True] if other is None else [*other[new], False]
            acc[:width] = fields
            if other is None and self.added:
                unknown.add(place[:2])
        self.unknown = len(unknown)

    def _agree(self, acc: Accumulator, other: Accumulator) -> bool:
        """Say whether the aggregates that stay have come out the same in the rebuilt group.

        If not, it was made from other rows, as when an earlier replacement changed the WHERE.
        """
        for call, at, new in zip(self.now.calls, self._origins, self._new_fields, strict=True):
            if at is None or "{seq}" in call.function.add:  # Those numbers differ in each run.
                continue
            fields = acc[self._old_fields[at]]
            if at in self._old.gaps and fields.pop():
                continue
            if not is_same(fields, other[new]):
                return False
        return True


def is_same(one: object, other: object) -> bool:
    return one == other or repr(one) == repr(other)  # NaN does not equal itself.


def _fields(step: Aggregate) -> list[slice]:
    ends = accumulate((len(call.function.init) for call in step.calls), initial=0)
    return [slice(start, stop) for start, stop in pairwise(ends)]
