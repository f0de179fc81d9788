"""Which times and windows a pull query's WHERE can match. The query's own filter still applies."""

from functools import reduce

from tailrace.model.types import BIGINT, INTEGER_RANGES, TIMESTAMP
from tailrace.model.windows import DAY_MS, Range, WindowRange
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.operands import Operand
from tailrace.plan.expressions.predicates import beside
from tailrace.plan.steps import Scan
from tailrace.plan.terms import Slot, Value
from tailrace.sql.expressions import Between, ColumnName, Comparison, Expression, In, Logical

_ANY: Range = INTEGER_RANGES[BIGINT]
_MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def time_range(where: Expression, scan: Scan, binder: Binder) -> Range | None:
    """Return the range that WHERE allows for ROWTIME, or for a column that has the same value."""
    slots, rule = [scan.time], scan.source.time
    if rule is not None and not rule.more:
        types = (TIMESTAMP, BIGINT) if rule.unit in (None, "MILLISECONDS") else (TIMESTAMP,)
        slots += [slot for slot in scan.columns if (slot.name,) == rule.path and slot.type in types]
    times = reduce(_both, (_range(where, slot, binder) for slot in slots))
    return None if times == _ANY else times


def window_range(where: Expression, scan: Scan, binder: Binder) -> WindowRange | None:
    """Return the range of windows that WHERE can match.

    A table's state is ordered by either the start or the end of its windows. So a limit on one
    bound is also turned into a limit on the other.
    """
    window = scan.source.window
    if window is None or scan.bounds is None:
        return None
    starts, ends = (_range(where, slot, binder) for slot in scan.bounds)
    # That needs windows of a known, fixed size. The writer of a declared table can choose any
    # bounds, and a local day is not always 24 hours.
    is_sized = scan.source.derived and window.kind != "SESSION"
    longest_ms = window.size_ms + DAY_MS * bool(window.timezone) if is_sized else 2**64
    return WindowRange(
        _both(starts, (ends[0] - longest_ms, ends[1])),
        _both(ends, (starts[0], starts[1] + longest_ms)),
    )


def _range(condition: Expression, slot: Slot, binder: Binder) -> Range:
    def compared(left: Expression, operator: str, right: Expression) -> Range:
        if not isinstance(left, ColumnName) or binder.bind(left) is not slot:
            return _ANY
        term = beside(Operand(binder.bind(right), right.span), slot).term
        if not (
            isinstance(term, Value) and (term.type in INTEGER_RANGES or term.type == slot.type)
        ):
            return _ANY
        return _around(operator, term.value) if isinstance(term.value, int) else _ANY

    match condition:
        case Comparison(operator, left, right) if operator in _MIRRORED:
            return _both(
                compared(left, operator, right), compared(right, _MIRRORED[operator], left)
            )
        case Between(operand, low, high):
            return _both(compared(operand, ">=", low), compared(operand, "<=", high))
        case In(operand, items):
            return reduce(_either, (compared(operand, "=", item) for item in items))
        case Logical(operator, operands):
            ranges = (_range(part, slot, binder) for part in operands)
            return reduce(_both if operator == "AND" else _either, ranges)
    return _ANY


def _around(operator: str, ms: int) -> Range:
    low = {"=": ms, ">=": ms, ">": ms + 1}.get(operator, _ANY[0])
    return low, {"=": ms, "<=": ms, "<": ms - 1}.get(operator, _ANY[1])


def _both(a: Range, b: Range) -> Range:
    return max(a[0], b[0]), min(a[1], b[1])


def _either(a: Range, b: Range) -> Range:
    return min(a[0], b[0]), max(a[1], b[1])
