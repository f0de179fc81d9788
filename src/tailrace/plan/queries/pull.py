"""Pull queries: what they may read, and which keys their WHERE lets them look up."""

from itertools import product
from math import prod

from tailrace.model.errors import AnalysisError
from tailrace.model.keys import freeze
from tailrace.model.types import DOUBLE, INTEGER_RANGES
from tailrace.plan.actions import PullQuery
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.queries.scopes import Context
from tailrace.plan.queries.select import Selection, plan_select
from tailrace.plan.queries.window_ranges import window_range
from tailrace.plan.steps import Scan, all_steps, scans, terms_of
from tailrace.plan.terms import Slot, Term, Value, free_slots
from tailrace.sql.expressions import Comparison, Expression, In, Logical
from tailrace.sql.statements import Select

# IN lists on several key columns give a key for each combination. Past this many keys, a scan costs
# less than the lookups.
_MAX_LOOKUPS = 100_000

_Pins = dict[Slot, list[object]]  # For each column, the values that WHERE allows.


def plan_pull(select: Select, context: Context) -> PullQuery:
    _check_clauses(select)
    selection = plan_select(select, context, persistent=False)
    scan = scans(selection.root)[0]
    _check_readable(scan, selection)
    if select.where is None or not scan.key:
        return PullQuery(selection.query())
    binder = selection.rows.binder("WHERE")
    keys = _keys(_pins(select.where, binder), scan)
    return PullQuery(selection.query(), keys, window_range(select.where, scan, binder))


def _keys(pins: _Pins, scan: Scan) -> tuple[tuple[object, ...], ...] | None:
    if not all(slot in pins for slot in scan.key):
        return None
    choices = [{freeze(value): value for value in pins[slot]}.values() for slot in scan.key]
    is_few = prod(map(len, choices)) <= _MAX_LOOKUPS
    return tuple(product(*choices)) if is_few else None


def _check_clauses(select: Select) -> None:
    clauses = {
        "WINDOW": (select.window,) if select.window else (),
        "GROUP BY": select.group_by,
        "JOIN": select.joins,
        "PARTITION BY": select.partition_by,
    }
    for name, nodes in clauses.items():
        if nodes:
            final = ", or EMIT FINAL for one row per closed window" if select.window else ""
            raise AnalysisError(
                f"A SELECT without EMIT reads stored rows, so it cannot have {name}.",
                span=nodes[0].span,
                fix=f"End it with EMIT CHANGES{final}.",
            )


def _check_readable(scan: Scan, selection: Selection) -> None:
    source, select = scan.source, selection.select
    if source.is_table and not (source.derived or source.read_only):
        raise AnalysisError(
            f"The rows of table {source.name} are not stored, so a pull query cannot read them.",
            span=select.relation.span,
            fix="Declare it with CREATE SOURCE TABLE, or end the query with EMIT CHANGES.",
        )
    terms = [term for step in all_steps(selection.root) for term in terms_of(step)]
    terms += (column.term for column in selection.columns)
    for slot in (slot for term in terms for slot in free_slots(term)):
        if slot in (scan.partition, scan.offset):
            raise AnalysisError(
                f"A pull query cannot read {slot.name}.",
                span=select.span,
                fix="End the query with EMIT CHANGES, or store it as a column under another name.",
            )


def _pins(condition: Expression, binder: Binder) -> _Pins:
    match condition:
        case Comparison(operator="="):
            left, right = binder.bind(condition.left), binder.bind(condition.right)
            return _pin(left, [right]) or _pin(right, [left])
        case In():
            return _pin(binder.bind(condition.operand), list(map(binder.bind, condition.items)))
        case Logical(operator="AND"):
            return {s: v for part in condition.operands for s, v in _pins(part, binder).items()}
        case Logical():
            each = [_pins(part, binder) for part in condition.operands]
            shared = [slot for slot in each[0] if all(slot in pins for pins in each)]
            return {slot: [value for pins in each for value in pins[slot]] for slot in shared}
    return {}


def _pin(column: Term, terms: list[Term]) -> _Pins:
    if not isinstance(column, Slot):
        return {}
    values: list[object] = []
    for term in terms:
        if not isinstance(term, Value):
            return {}
        is_whole = term.type in INTEGER_RANGES
        if term.type == column.type or (is_whole and column.type in INTEGER_RANGES):
            values.append(term.value)
        elif is_whole and column.type == DOUBLE and isinstance(term.value, int):
            values.append(float(term.value))
        else:
            return {}
    return {column: values}
