"""Whether a stream that is joined to a table finds the row that held at its own time."""

from tailrace.model.errors import AnalysisError
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.queries.relations import Relations, Side
from tailrace.plan.steps import Aggregate, LookupJoin, Scan, Step, Versions, inputs, scans
from tailrace.plan.terms import Member, Slot, Term, free_slots
from tailrace.sql.expressions import Expression
from tailrace.sql.statements import Join


def has_event_time(step: Step) -> bool:
    """Say whether a step's rows have the time that a TIMESTAMP property gave them.

    An aggregate's row has not: it is a running result, which changes in the order of arrival.
    """
    if isinstance(step, Scan):
        return step.source.time is not None or step.source.inherits_time
    if isinstance(step, LookupJoin):
        return has_event_time(step.left)
    return not isinstance(step, Aggregate) and all(map(has_event_time, inputs(step)))


def plan_versions(
    join: Join, left: Step, right: Side, relations: Relations, binder: Binder
) -> Versions | None:
    """Return how a join uses its table's versions, or None if it does not."""
    is_lookup = right.step.is_table and not left.is_table
    if (written := join.relation.as_of) is None:
        by_time = is_lookup and has_event_time(left) and has_event_time(right.step)
        return Versions(_keep_ms(left)) if by_time else None
    if not is_lookup:
        raise AnalysisError(
            "FOR SYSTEM_TIME AS OF is for a table that a stream is joined to.",
            span=written.span,
            fix="Remove it, or write FROM stream s JOIN table FOR SYSTEM_TIME AS OF s.ROWTIME.",
        )
    return Versions(_keep_ms(left), _read_as_of(written, right, relations, binder))


def _keep_ms(stream: Step) -> int | None:
    """Versions are kept for as long as any of the joined streams keeps its records."""
    spans = [scan.source.keep_ms for scan in scans(stream) if not scan.is_table]
    return None if None in spans else max(span_ms or 0 for span_ms in spans)


def _read_as_of(written: Expression, table: Side, relations: Relations, binder: Binder) -> Slot:
    term = binder.bind(written)
    owners = [relations.owner(slot) for slot in free_slots(term)]
    for side in relations.sides[: relations.sides.index(table)]:
        if side in owners and not side.step.is_table and _is_time(term, side):
            return side.step.time
    raise AnalysisError(
        "FOR SYSTEM_TIME AS OF needs the time of a stream that comes before the table: its "
        "ROWTIME, or the column that its TIMESTAMP names.",
        span=written.span,
        fix=f"Write FOR SYSTEM_TIME AS OF {relations.sides[0].alias}.ROWTIME.",
    )


def _is_time(term: Term, side: Side) -> bool:
    if term is side.step.time:
        return True
    rule = side.step.source.time if isinstance(side.step, Scan) else None
    fields: list[str] = []
    while isinstance(term, Member):
        fields.insert(0, term.name)
        term = term.base
    is_whole = rule is not None and not rule.more
    return is_whole and isinstance(term, Slot) and (term.name, *fields) == (rule and rule.path)
