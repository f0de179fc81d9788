"""The value of a term that reads no slot, such as an entry of VALUES."""

from decimal import localcontext

from tailrace.compile.code import Module
from tailrace.compile.expressions import Expressions, Report
from tailrace.model.types import EXACT
from tailrace.plan.terms import Term, Value


def evaluate(term: Term, now_ms: int, report: Report = lambda term, error: None) -> object:
    """Return a term's value. A failure raises, or inside `Contained` is reported and gives NULL."""
    if isinstance(term, Value):
        return term.value
    module = Module()
    out = module.function("evaluate", [])
    expressions = Expressions(module, report)
    expressions.clock = lambda: module.constant(now_ms)
    out.write(f"return {expressions.code(term, {}).text}")
    module.load()
    with localcontext(EXACT):
        return module.globals[out.name]()
