"""Terms as dictionary keys, so that finding an equal term is a lookup and not a search."""

from collections.abc import Hashable

from tailrace.plan.terms import Apply, Closure, Junction, Member, Slot, Term, Value, parts, walk


def fingerprint(term: Term) -> Hashable:
    """Return a key that is equal for equal terms, even if they hold lists or maps."""
    return tuple((type(part), part.type, len(parts(part)), _detail(part)) for part in walk(term))


def _detail(term: Term) -> Hashable:
    match term:
        case Slot():
            return term
        case Value():
            return repr(term.value)
        case Member():
            return term.name
        case Apply():
            return term.routine
        case Junction():
            return term.is_and
        case Closure():
            return term.variables
    return None
