"""What each scan of a pull query needs: the columns it reads, and the records that WHERE allows."""

from collections.abc import Iterable, Mapping
from itertools import product
from math import prod

from tailrace.model.keys import freeze
from tailrace.model.scans import ScanRequest
from tailrace.model.types import DOUBLE, INTEGER_RANGES
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.queries.window_ranges import time_range, window_range
from tailrace.plan.steps import LookupJoin, Project, Query, Scan, Step, all_steps, scans, terms_of
from tailrace.plan.terms import Slot, Term, Value, free_slots
from tailrace.sql.expressions import Comparison, Expression, In, Logical

# IN lists on several key columns give a key for each combination. Past this many keys, a scan costs
# less than the lookups.
_MAX_LOOKUPS = 100_000

_Pins = dict[Slot, list[object]]  # For each column, the values that WHERE allows.


def slots_read(query: Query) -> set[Slot]:
    """Return the slots that a query needs. A subquery's column is computed only if it is read."""
    read = {slot for output in query.outputs for slot in free_slots(output.term)}
    for step in reversed(all_steps(query.root)):
        terms: Iterable[Term] = terms_of(step)
        if isinstance(step, Project):
            pairs = zip(step.columns, step.terms, strict=True)
            terms = [term for slot, term in pairs if slot in read or slot in step.key]
        read.update(slot for term in terms for slot in free_slots(term))
    return read


def versioned_steps(query: Query) -> list[Step]:
    """Return the steps that pass on every version of a table's rows, and not only the last."""
    joins = (step for step in all_steps(query.root) if isinstance(step, LookupJoin))
    return [step for join in joins if join.versions for step in all_steps(join.right)]


def scan_requests(
    query: Query, wheres: Mapping[int, tuple[Expression, Binder]]
) -> tuple[ScanRequest, ...]:
    """Return a request for each scan, from left to right.

    `wheres` has the WHERE of the SELECT that names a scan, by the scan's `id()`. Only comparisons
    with constants narrow a scan. They are never true of NULL, so they may narrow either side of an
    outer join too.
    """
    read, versioned = slots_read(query), versioned_steps(query)

    def request(scan: Scan) -> ScanRequest:
        needed = read.union(scan.key) if scan.is_table else read
        columns = frozenset(place for place, slot in enumerate(scan.columns) if slot in needed)
        where = wheres.get(id(scan))
        keys = _keys(_pins(*where), scan) if where else None
        if any(scan is table for table in versioned):
            return ScanRequest(scan.source, columns, keys=keys, wants_versions=True)
        if where is None:
            return ScanRequest(scan.source, columns, wants_offsets=False)
        condition, binder = where
        times, windows = time_range(condition, scan, binder), window_range(condition, scan, binder)
        return ScanRequest(scan.source, columns, times, windows, keys, wants_offsets=False)

    return tuple(map(request, scans(query.root)))


def _keys(pins: _Pins, scan: Scan) -> tuple[tuple[object, ...], ...] | None:
    if not scan.key or not all(slot in pins for slot in scan.key):
        return None
    choices = [{freeze(value): value for value in pins[slot]}.values() for slot in scan.key]
    is_few = prod(map(len, choices)) <= _MAX_LOOKUPS
    return tuple(product(*choices)) if is_few else None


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
