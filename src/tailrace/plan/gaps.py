"""Aggregates with *gaps*: those that CREATE OR REPLACE has added to a query with state.

Such an aggregate may lack a group's first rows. It has one more field, which says so. Its result
is then NULL, and stays NULL, also after a merge with other panes or sessions.
"""

from collections.abc import Collection

from msgspec.structs import replace

from tailrace.functions.routines import AggregateFunction
from tailrace.plan.steps import Aggregate, Query, Step, Transform


def with_gaps(query: Query, places: Collection[int]) -> Query:
    """Return a query in which the aggregates at some places in the list of calls may have gaps."""

    def changed(step: Step) -> Step:
        if not isinstance(step, Aggregate):
            assert isinstance(step, Transform)
            return replace(step, input=changed(step.input))
        calls = (
            replace(call, function=_with_gap(call.function)) if place in places else call
            for place, call in enumerate(step.calls)
        )
        return replace(step, calls=tuple(calls))

    return replace(query, root=changed(query.root)) if places else query


def _with_gap(function: AggregateFunction) -> AggregateFunction:
    own, other = (f"{{{letter}{len(function.init)}}}" for letter in "so")
    return replace(
        function,
        init=(*function.init, "False"),
        merge=f"{own} = {own} or {other}\n{function.merge}",
        result=f"None if {own} else ({function.result})",
    )
