"""How far apart in time ON lets two rows be. That tells a join how long to keep them.

`r.ts BETWEEN l.ts AND l.ts + INTERVAL '5' SECOND` is such a bound, if each `ts` is its row's time.
So is a comparison with a window's start or end, because a window's row is dated within it.
"""

from collections.abc import Iterator

from msgspec import Struct

from tailrace.model.types import BIGINT, TIMESTAMP
from tailrace.model.windows import DAY_MS
from tailrace.plan import steps
from tailrace.plan.analysis import passed_on
from tailrace.plan.queries.join_conditions import On
from tailrace.plan.steps import UNBOUNDED_MS, Step
from tailrace.plan.terms import Apply, Member, Slot, Term
from tailrace.sql.expressions import Arithmetic, Between, Comparison, Constant, Expression, Interval

_SAME_INSTANT = ("FROM_UNIXTIME", "UNIX_TIMESTAMP")

# It ends the fix of each error that a column which is not its row's time can cause.
NAME_THE_TIME = (
    "A column such as ts is a stream's time only if the stream is created WITH (timestamp='ts'), "
    "or if all its rows are copies from such a stream and keep their times."
)


class Offset(Struct, frozen=True):
    """A value is from `low_ms` to `high_ms` after its row's time."""

    low_ms: int = 0
    high_ms: int = 0
    is_exact: bool = True  # It is always one same distance away, and never NULL.

    def plus(self, low_ms: int, high_ms: int, *, is_exact: bool) -> "Offset":
        return Offset(self.low_ms + low_ms, self.high_ms + high_ms, self.is_exact and is_exact)


class TimeBounds(Struct):
    """The right row is at most `before_ms` before the left, and `after_ms` after it."""

    before_ms: int = UNBOUNDED_MS
    after_ms: int = UNBOUNDED_MS
    settled: list[Expression] = []  # The parts of ON that ask for no more than this.


def time_bounds(on: On, left: Step, right: Step) -> TimeBounds:
    bounds = TimeBounds()

    def narrow(earlier: Expression, later: Expression, gap_ms: int) -> bool:
        """Take in that `earlier + gap <= later`. Say whether the bounds now ensure it."""
        for name, first, second in (("before_ms", left, right), ("after_ms", right, left)):
            low, high = _shifted(earlier, first, on), _shifted(later, second, on)
            if low and high:
                limit_ms = high.high_ms - low.low_ms - gap_ms
                setattr(bounds, name, min(getattr(bounds, name), max(limit_ms, 0)))
                return low.is_exact and high.is_exact and limit_ms >= 0
        return False

    for part in on.parts:
        ensured = [narrow(*ordering) for ordering in _orderings(part)]
        if ensured and all(ensured):
            bounds.settled.append(part)
    return bounds


def _orderings(part: Expression) -> Iterator[tuple[Expression, Expression, int]]:
    match part:
        case Between(operand, low, high):
            yield from ((low, operand, 0), (operand, high, 0))
        case Comparison(operator, left, right):
            if operator in ("<", "<=", "="):
                yield left, right, int(operator == "<")
            if operator in (">", ">=", "="):
                yield right, left, int(operator == ">")


def _shifted(expression: Expression, step: Step, on: On) -> Offset | None:
    """Read a time with constant lengths added to it or taken from it."""
    if not isinstance(expression, Arithmetic):
        return offset_of(on.binder.bind(expression), step)
    shift_ms = 0
    for operator, operand in expression.rest:
        match operand:
            case Interval(length_ms, months=0) | Constant(int(length_ms)) if operator in ("+", "-"):
                shift_ms += length_ms if operator == "+" else -length_ms
            case _:
                return None
    if isinstance(expression.first, Interval):
        return None
    offset = _shifted(expression.first, step, on)
    return offset and offset.plus(shift_ms, shift_ms, is_exact=True)


def offset_of(term: Term, step: Step) -> Offset | None:
    """Return how far a term is from the time of a step's rows, if that is known."""
    if isinstance(term, Apply):
        is_same = term.routine.label in _SAME_INSTANT and len(term.arguments) == 1
        return offset_of(term.arguments[0], step) if is_same else None
    match step:
        case steps.Scan():
            is_time = is_row_time(term, step) and not step.is_table
            return Offset() if is_time and (term is step.time or _counts_ms(term, step)) else None
        case steps.Project() if term is step.time:
            return Offset()
        case steps.Project() if term in step.columns:
            return offset_of(step.terms[step.columns.index(term)], step.input)
        case steps.Union():
            if term not in step.columns:
                return None
            own = (terms[step.columns.index(term)] for terms in step.terms)
            offsets = set(map(offset_of, own, step.branches))
            return offsets.pop() if len(offsets) == 1 else None
        case steps.Aggregate():
            return _in_window(term, step)
        case steps.StreamJoin() if not step.is_unbounded:  # Its rows have the later side's time.
            sides = ((step.left, step.after_ms), (step.right, step.before_ms))
            found = ((offset_of(term, side), reach_ms) for side, reach_ms in sides)
            return next((it.plus(-ms, 0, is_exact=False) for it, ms in found if it), None)
        case steps.LookupJoin():
            return offset_of(term, step.left)
        case steps.Filter() | steps.Project() | steps.Rekey() | steps.Explode() | steps.Distinct():
            return offset_of(term, step.input)
        case steps.Lag() | steps.Over():
            return offset_of(term, step.input)
    return None


def is_row_time(term: Term, step: steps.Scan | steps.Project) -> bool:
    """Say whether a term is ROWTIME, the column that a TIMESTAMP names, or a copy of either."""
    if term is step.time:
        return True
    if isinstance(step, steps.Project):
        return term in step.columns and offset_of(term, step) == Offset()
    if isinstance(term, Slot) and term.name in step.source.time_columns:
        return term in step.columns
    rule, fields = step.source.time, list[str]()
    while isinstance(term, Member):
        fields.insert(0, term.name)
        term = term.base
    if rule is None or not isinstance(term, Slot):
        return False
    return term in step.columns and (term.name, *fields) == rule.path


def _counts_ms(column: Term, scan: steps.Scan) -> bool:
    rule = scan.source.time
    if rule is None:
        return isinstance(column, Slot) and column.name in scan.source.ms_columns
    is_ms = column.type == TIMESTAMP or (
        column.type == BIGINT and rule.unit in (None, "MILLISECONDS")
    )
    return is_ms and not scan.source.append_time


def _in_window(term: Term, step: steps.Aggregate) -> Offset | None:
    window = step.window
    if window is None or window.kind not in ("TUMBLING", "HOPPING"):
        return None
    size_ms = window.size_ms + DAY_MS * bool(window.timezone)
    if step.bounds and term in step.bounds:
        return Offset(-size_ms, 0, False) if term is step.bounds[0] else Offset(0, size_ms, False)
    # A rollup's row has the time of a child's start, which is within one window of its bounds.
    child = steps.window_of(step.input)
    if term in step.key and child and step.input.is_table:
        group = passed_on(step.groups[step.key.index(term)], step.input)
        if group in (step.input.bounds or ()) and child.kind in ("TUMBLING", "HOPPING"):
            return Offset(0, child.size_ms + DAY_MS * bool(child.timezone), False)
    return None
