"""Which steps of a plan need the rows of a file in the order of event time.

A step that goes by event time gives the same rows for a file in any order, because the file is
sorted for it. A new kind of step joins in with one `case` in `needs_time_order`.
"""

from tailrace.functions.routines import AggregateFunction
from tailrace.operators.base import FOREVER
from tailrace.plan.steps import (
    Aggregate,
    Alert,
    Distinct,
    Lag,
    LookupJoin,
    Over,
    Step,
    StreamJoin,
    TopN,
)


def needs_time_order(step: Step, *, is_bounded: bool, is_final: bool) -> bool:
    """Say whether a step's rows depend on whether its input is in time order.

    If the input `is_bounded`, no window closes before its end. If the step `is_final`, only the
    last version of each of its rows is read.
    """
    match step:
        case Alert() | Distinct() | Lag() | StreamJoin() | LookupJoin():
            return True
        case Over():
            return not step.is_sorted
        case TopN():  # Its last rows are the same in any order, but not the updates on the way.
            return not (is_final or step.input.is_table)
        case Aggregate() if not step.input.is_table:
            return _aggregate_needs_order(step, is_bounded, is_final)
    return False


def writes_grace(step: Step) -> bool:
    """Say whether a step has a GRACE PERIOD, and so judges each record by when it arrived."""
    if isinstance(step, Aggregate) and step.window is not None:
        return step.window.grace_ms not in (None, FOREVER)
    return isinstance(step, StreamJoin | Over) and step.grace_ms not in (None, FOREVER)


def goes_by_arrival(function: AggregateFunction) -> bool:
    """Say whether an aggregate's result follows the order of arrival, as COLLECT_LIST does."""
    return function.ordered or ("{seq}" in function.add and "{time}" not in function.add)


def _aggregate_needs_order(step: Aggregate, is_bounded: bool, is_final: bool) -> bool:
    functions = [call.function for call in step.calls]
    if any(function.history for function in functions):
        return True
    if step.window is not None and not is_bounded:  # A row that is out of order could be late.
        return True
    # Each group's last row is now the same in any order. Only the updates on the way to it differ.
    if step.emit_final or is_final or any(map(goes_by_arrival, functions)):
        return False
    return step.window is not None or any("{time}" in function.add for function in functions)
