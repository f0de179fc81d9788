"""Which BIGINT columns of a query are times, whatever they are called.

ROWTIME, WINDOWSTART and WINDOWEND are epoch milliseconds, as is a TIMESTAMP column in that unit.
So is a column that only passes one of them on, through subqueries and other queries too.
"""

from collections.abc import Callable

from tailrace.model.types import BIGINT
from tailrace.plan.steps import Aggregate, Project, Query, Scan, Step, Union, all_steps
from tailrace.plan.terms import Contained, Slot, Term

# Returns the query that fills a stream or table, if one does.
Producer = Callable[[str], Query | None]

_PICK_A_VALUE = ("MIN", "MAX", "EARLIEST_BY_OFFSET", "LATEST_BY_OFFSET")


def time_columns(query: Query, producer: Producer) -> list[str]:
    """Return the names of the outputs that are epoch milliseconds."""
    times: set[Slot] = set()
    for step in all_steps(query.root):
        times.update(_new_times(step, times, producer))
    return [output.name for output in query.outputs if _is_time(output.term, times)]


def _new_times(step: Step, times: set[Slot], producer: Producer) -> list[Slot]:
    bounds = list(step.bounds or ())
    match step:
        case Scan(source=source):
            feeding = producer(source.name)
            names = time_columns(feeding, producer) if feeding else []
            own = (slot for slot in step.columns if slot.is_epoch_ms or slot.name in names)
            return [*bounds, step.time, *own]
        case Project():
            bounds.append(step.time)
    return bounds + [slot for slot, term in copied_columns(step) if _is_time(term, times)]


def copied_columns(step: Step) -> list[tuple[Slot, Term]]:
    """Return each column of a step that takes a term's value as it is, with that term."""
    match step:
        case Project():
            return list(zip(step.columns, step.terms, strict=True))
        case Union():
            return [pair for terms in step.terms for pair in zip(step.columns, terms, strict=True)]
        case Aggregate():
            calls = (each for each in step.calls if each.function.label in _PICK_A_VALUE)
            picked = [(each.slot, each.arguments[0]) for each in calls]
            return [*picked, *zip(step.key, step.groups, strict=False)]
    return []


def _is_time(term: Term, times: set[Slot]) -> bool:
    if isinstance(term, Contained):
        return _is_time(term.inner, times)
    return term.type == BIGINT and isinstance(term, Slot) and term in times
