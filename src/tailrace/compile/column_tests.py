"""Compiles the part of a pull query's WHERE that a block can try on its columns alone.

Making records costs more than testing them, so a filter that few rows pass is much quicker this
way. The query's own filter still runs on the rows that pass.
"""

from collections.abc import Sequence
from decimal import localcontext
from typing import Any

from msgspec.structs import replace

from tailrace.compile.code import Module
from tailrace.compile.expressions import Code, Expressions
from tailrace.model.scans import ColumnTest, ScanRequest
from tailrace.model.types import BOOLEAN, EXACT
from tailrace.plan.actions import PullQuery
from tailrace.plan.steps import Filter, Scan, all_steps, scans
from tailrace.plan.terms import Junction, Term, and_operands, free_slots, is_volatile


def tested_requests(action: PullQuery) -> list[ScanRequest]:
    """Return a query's requests, with a test for each scan that goes straight into a filter."""
    root = action.query.root
    filters = {id(step.input): step for step in all_steps(root) if isinstance(step, Filter)}
    return [
        replace(request, test=_test(scan, filters[id(scan)].condition))
        if id(scan) in filters and request.keys is None and not request.wants_versions
        else request
        for scan, request in zip(scans(root), action.requests, strict=True)
    ]


def _test(scan: Scan, condition: Term) -> ColumnTest | None:
    usable = tuple(each for each in and_operands(condition) if _is_usable(each, scan))
    if not usable:
        return None
    term = usable[0] if len(usable) == 1 else Junction(BOOLEAN, True, usable)
    module, slots = Module(), free_slots(term)
    scope: dict[Term, Code] = {slot: Code(module.name("value")) for slot in slots}
    code, names = Expressions(module, _fail).test(term, scope), [c.text for c in scope.values()]
    out = module.function("test", ["columns"])
    out.write(f"values = {'zip(*columns)' if len(slots) > 1 else 'columns[0]'}")
    out.write(f"return [{code.text} for {', '.join(names)} in values]")
    module.load()

    def passes(*columns: Sequence[Any]) -> Sequence[object]:
        try:
            with localcontext(EXACT):
                passed: Sequence[object] = module.globals[out.name](columns)
        except Exception:  # The query's own filter will meet the failure, and log it.
            return [True] * len(columns[0])
        return passed

    return ColumnTest(tuple(map(scan.columns.index, slots)), passes)


def _is_usable(term: Term, scan: Scan) -> bool:
    """It must read columns only, and give the same result when the query runs it again."""
    slots = free_slots(term)
    return bool(slots) and all(slot in scan.columns for slot in slots) and not is_volatile(term)


def _fail(term: Term, error: Exception) -> None:
    raise error
