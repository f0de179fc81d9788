"""Recognising that two terms compute the same value, by a lookup instead of a search."""

from collections.abc import Hashable

from tailrace.plan.terms import (
    Apply,
    Closure,
    Junction,
    Let,
    Member,
    Slot,
    Term,
    Value,
    parts,
    walk,
)


def fingerprint(term: Term) -> Hashable:
    """Return a key that is equal for equal terms, whatever slots their lambdas and lets made."""
    local: dict[Slot, int] = {}
    return tuple(
        (type(part), part.type, len(parts(part)), _detail(part, local)) for part in walk(term)
    )


def _detail(term: Term, local: dict[Slot, int]) -> Hashable:
    match term:
        case Slot():
            return local.get(term, term)
        case Value():
            return repr(term.value)
        case Member():
            return term.name
        case Apply():
            return term.routine
        case Junction():
            return term.is_and
        case Closure():
            return tuple(local.setdefault(slot, len(local)) for slot in term.variables)
        case Let():
            return tuple(local.setdefault(slot, len(local)) for slot, _ in term.bindings)
    return None
