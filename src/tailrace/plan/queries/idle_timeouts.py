"""Gives a step's IDLE TIMEOUT to the earlier steps of its query that hold rows back.

Otherwise silence would close a window, or write a NULL row, while such a step still held a row that
belongs there.
"""

from msgspec.structs import replace

from tailrace.plan.analysis import delay_ms, holds_back, idle_timeout_of
from tailrace.plan.steps import Aggregate, Query, Step, all_steps, inputs, with_inputs


def with_shared_idle_timeouts(query: Query) -> Query:
    if not any(map(idle_timeout_of, all_steps(query.root))):
        return query
    return replace(query, root=_sharing(query.root, None))


def _sharing(step: Step, later_ms: int | None) -> Step:
    timeout_ms = idle_timeout_of(step) or later_ms
    step = with_inputs(step, [_sharing(each, timeout_ms) for each in inputs(step)])
    if not isinstance(step, Aggregate):
        return replace(step, idle_timeout_ms=timeout_ms) if holds_back(step) else step
    if step.window is None or step.input.is_table:
        return step
    window = replace(step.window, delay_ms=delay_ms(step.input))
    if step.emit_final:
        window = replace(window, idle_timeout_ms=timeout_ms)
    return replace(step, window=window)
