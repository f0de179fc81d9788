"""Whether a stream that is joined to a table finds the row that held at its own time."""

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.plan.analysis import passed_on
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.queries.relations import Relations, Side
from tailrace.plan.queries.time_bounds import NAME_THE_TIME, is_row_time
from tailrace.plan.steps import (
    Aggregate,
    Distinct,
    Filter,
    LookupJoin,
    Project,
    Scan,
    Step,
    TopN,
    Union,
    Versions,
    all_steps,
    inputs,
    scans,
    with_inputs,
)
from tailrace.plan.steps import Join as JoinStep
from tailrace.plan.terms import Slot, free_slots
from tailrace.sql.expressions import Expression
from tailrace.sql.statements import Join


def has_event_time(step: Step) -> bool:
    """Say whether a step's rows have the time that a TIMESTAMP property gave them.

    An aggregate's row has not: it is a running result, which changes in the order of arrival.
    """
    if isinstance(step, Scan):
        return step.source.has_event_time or step.source.inherits_time
    if isinstance(step, LookupJoin):
        return has_event_time(step.left)
    if isinstance(step, TopN) and not (step.keeps_one and step.newest_wins):
        return False
    is_grouped = isinstance(step, Aggregate) or (isinstance(step, Distinct) and step.is_table)
    return not is_grouped and all(map(has_event_time, inputs(step)))


def plan_versions(
    join: Join, left: Step, right: Side, relations: Relations, binder: Binder
) -> Versions | None:
    """Return how a join uses its table's versions, or None if it does not."""
    is_lookup = right.step.is_table and not right.window and (not left.is_table or left.bounds)
    if (written := join.relation.as_of) is None:
        by_time = (
            is_lookup and not left.is_table and has_event_time(left) and has_event_time(right.step)
        )
        return Versions(_keep_ms(left)) if by_time else None
    if not is_lookup:
        raise AnalysisError(
            "FOR SYSTEM_TIME AS OF is for a table that a stream or a windowed table is joined to.",
            span=written.span,
            fix="Remove it, or write FROM stream s JOIN table FOR SYSTEM_TIME AS OF s.ROWTIME.",
        )
    return Versions(_keep_ms(left), _read_as_of(written, right, relations, binder))


def passing_steps(table: Step) -> list[Step]:
    """Return the steps of a table that can pass on versions, from its root down to any other.

    An aggregate cannot, for one: what it writes depends on all the rows that came before.
    """
    kinds = Scan | Filter | Project | Union | JoinStep
    if not (table.is_table and isinstance(table, kinds)):
        return []
    return [table, *(step for each in inputs(table) for step in passing_steps(each))]


def is_made_of_versions(table: Step) -> bool:
    """Say whether a table's versions can be worked out from those of the tables that it scans."""
    return len(passing_steps(table)) == len(all_steps(table))


def keeps_newest(top: TopN) -> bool:
    """Say whether a Top-N is a table of the newest record of each key of a stream."""
    is_by_time_alone = top.newest_wins and len(top.by) == 1
    return top.keeps_one and is_by_time_alone and not (top.input.is_table or top.bounds)


def as_versions(table: Step) -> Step:
    """Return the table of a join by time, with its filters made to pass on every deletion."""
    if not passing_steps(table):
        return table
    table = with_inputs(table, list(map(as_versions, inputs(table))))
    return replace(table, reads_versions=True) if isinstance(table, Filter) else table


def keeping_all_versions(step: Step) -> Step:
    """A pull query reads the whole table before the stream, so it may drop none of its versions."""
    if isinstance(step, Filter):
        return replace(step, input=keeping_all_versions(step.input))
    if isinstance(step, LookupJoin) and step.versions:
        return replace(step, versions=replace(step.versions, keep_ms=None))
    return step


def _keep_ms(stream: Step) -> int | None:
    """Versions are kept for as long as any of the joined streams keeps its records."""
    spans = [scan.source.keep_ms for scan in scans(stream) if not scan.is_table]
    return None if None in spans or not spans else max(span_ms or 0 for span_ms in spans)


def _read_as_of(written: Expression, table: Side, relations: Relations, binder: Binder) -> Slot:
    term = binder.bind(written)
    owners = [relations.owner(slot) for slot in free_slots(term)]
    for side in relations.sides[: relations.sides.index(table)]:
        if side in owners and not side.step.is_table and is_row_time(term, side.step):
            return side.step.time
        for bound in (side.step.bounds or ()) if side.step.is_table else ():
            if passed_on(term, side.step) is bound:
                return bound
    raise AnalysisError(
        "FOR SYSTEM_TIME AS OF needs the time of a stream that comes before the table: its "
        "ROWTIME, or the column that its TIMESTAMP names. A window has WINDOWSTART and WINDOWEND.",
        span=written.span,
        fix=f"Write FOR SYSTEM_TIME AS OF {relations.sides[0].alias}.ROWTIME. {NAME_THE_TIME}",
    )
