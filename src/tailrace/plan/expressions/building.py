"""Putting terms together: constants are folded, and no operand is evaluated twice.

Binding an expression twice must give equal terms, and a slot equals only itself. So the slots of
lambdas and of `Let` come from a cache, `local_slot`, in which the same name and type give the same
slot.
"""

from collections.abc import Callable, Sequence
from decimal import localcontext
from functools import lru_cache

from tailrace.functions.casts import cast, conversion
from tailrace.functions.comparisons import NOT
from tailrace.functions.operators import ARITHMETIC
from tailrace.functions.routines import Routine
from tailrace.model.types import EXACT, SqlType
from tailrace.plan.terms import (
    Apply,
    Choice,
    Closure,
    Contained,
    Junction,
    Let,
    Slot,
    Term,
    Value,
    parts,
)


def apply(routine: Routine, *arguments: Term) -> Term:
    """Apply an operator, and compute the result now if all operands are constants.

    If that fails, the term is kept, so that the failure is logged for each row.
    """
    values = [argument.value for argument in arguments if isinstance(argument, Value)]
    is_null = any(value is None for value in values) and routine.label in ARITHMETIC
    # NULL arithmetic stays as it is, so that `may_be_unknown` can still see it.
    if len(values) == len(arguments) and not is_null:
        try:
            return Value(routine.type, _run(routine, values))
        except (ArithmeticError, TypeError, ValueError):
            pass
    return Apply(routine.type, routine, arguments)


def _run(routine: Routine, values: Sequence[object]) -> object:
    if any(values[position] is None for position in routine.strict):
        return routine.on_null
    names = {name: f"constant_{name}" for name in routine.constants}
    source = routine.template.format(*(f"values[{n}]" for n in range(len(values))), t="t", **names)
    namespace = {names[name]: value for name, value in routine.constants.items()}
    with localcontext(EXACT):
        return eval(source, {"values": values, **namespace})


def widen(term: Term, type_: SqlType) -> Term:
    """Convert a term to a type that its own is known to widen to."""
    if term.type == type_:
        return term
    if isinstance(term, Closure):
        return Closure(type_, term.variables, widen(term.body, type_))
    if isinstance(term, Value):
        convert = conversion(term.type, type_)
        assert convert is not None, (term.type, type_)
        return Value(type_, convert(term.value))
    routine = cast(term.type, type_)
    assert routine is not None, (term.type, type_)
    return Apply(type_, routine, (term,))


def contain(term: Term) -> Term:
    return term if isinstance(term, Slot | Value | Contained) else Contained(term.type, term)


def may_be_null(term: Term) -> bool:
    match term:
        case Value():
            return term.value is None
        case Apply(routine=routine):
            strict = (term.arguments[position] for position in routine.strict)
            return routine.nullable or (routine.on_null is None and any(map(may_be_null, strict)))
        case Let():
            return may_be_null(term.body)
        case Junction():
            return any(map(may_be_null, term.operands))
    return True


def may_be_unknown(term: Term) -> bool:
    """Tell whether a term can pass on the NULL that arithmetic, AND, OR or NOT gives."""
    match term:
        case Apply(routine=routine):
            is_origin = routine.label in ARITHMETIC or routine == NOT
            passes_on = routine.nullable or routine.on_null is None
            if is_origin or not passes_on:
                return may_be_null(term)
            return any(map(may_be_unknown, term.arguments))
        case Junction():
            return may_be_null(term)
        case Choice():
            results = [*(result for _, result in term.branches), term.default]
            return any(map(may_be_unknown, results))
        case Let():
            return may_be_unknown(term.body)
    return any(map(may_be_unknown, parts(term)))


@lru_cache(maxsize=65_536)
def local_slot(name: str, type_: SqlType) -> Slot:
    return Slot(type_, name)


def height(terms: Sequence[Term]) -> int:
    """Return the depth of these terms.

    A `Let` around them puts the depth in its slots' names, so they differ from those of any `Let`
    inside it.
    """
    levels = 0
    while terms:
        terms = [part for term in terms for part in parts(term)]
        levels += 1
    return levels


def share(term: Term, beside: Sequence[Term], body: Callable[[Term], Term]) -> Term:
    """Return `body(term)`, in which `term` is computed only once.

    `beside` lists the other terms in the body, whose slots the new one must differ from.
    """
    if isinstance(term, Slot | Value):
        return body(term)
    slot = local_slot(f"${height([term, *beside])}", term.type)
    result = body(slot)
    return Let(result.type, ((slot, term),), result)
