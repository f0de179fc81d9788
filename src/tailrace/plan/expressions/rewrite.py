"""Swapping parts of a term for others."""

from collections.abc import Callable

from tailrace.plan.terms import Apply, Choice, Closure, Contained, Junction, Let, Member, Term


def replace(term: Term, replacement: Callable[[Term], Term | None]) -> Term:
    """Return a term in which each part is swapped for what `replacement` gives, if not None.

    Parts are visited outermost first, and a replacement is not searched further.
    """

    def visit(part: Term) -> Term:
        new = replacement(part)
        return _rebuild(part, visit) if new is None else new

    return visit(term)


def _rebuild(term: Term, visit: Callable[[Term], Term]) -> Term:
    match term:
        case Member():
            return Member(term.type, visit(term.base), term.name)
        case Apply():
            return Apply(term.type, term.routine, tuple(map(visit, term.arguments)))
        case Junction():
            return Junction(term.type, term.is_and, tuple(map(visit, term.operands)))
        case Choice():
            branches = tuple((visit(test), visit(result)) for test, result in term.branches)
            return Choice(term.type, branches, visit(term.default))
        case Let():
            bindings = tuple((slot, visit(bound)) for slot, bound in term.bindings)
            return Let(term.type, bindings, visit(term.body))
        case Closure():
            return Closure(term.type, term.variables, visit(term.body))
        case Contained():
            return Contained(term.type, visit(term.inner))
    return term
