"""Terms: expressions with their names resolved, their types known and their casts written out.

For example, `watts * 2` is an `Apply` of the multiplication routine to a `Slot` and a `Value`.
Equal terms compute the same value, which is how SELECT is matched with GROUP BY.
"""

from collections.abc import Iterator

from msgspec import Struct

from tailrace.functions.routines import Routine
from tailrace.model.types import SqlType


class Term(Struct, frozen=True):
    """An expression whose SQL type is known."""

    type: SqlType


class Slot(Term, frozen=True, eq=False):
    """A variable, such as a column, that a step, lambda or `Let` fills. It equals only itself."""

    name: str
    is_epoch_ms: bool = False  # It is a source's TIMESTAMP column, in milliseconds.

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


class Value(Term, frozen=True):
    """A constant. It may be a list or dict, so do not count on hashing a term."""

    value: object


class Member(Term, frozen=True):
    """A field of a struct; NULL if the struct is."""

    base: Term
    name: str


class Apply(Term, frozen=True):
    """A call of a function or an operator."""

    routine: Routine
    arguments: tuple[Term, ...]


class Junction(Term, frozen=True):
    """AND or OR, which stop at the first operand that decides them. A NULL operand is unknown."""

    is_and: bool
    operands: tuple[Term, ...]


class Choice(Term, frozen=True):
    """CASE: the result of the first branch whose condition is true."""

    branches: tuple[tuple[Term, Term], ...]
    default: Term


class Let(Term, frozen=True):
    """Fills slots in order, then evaluates the body. It keeps long chains of operators shallow."""

    bindings: tuple[tuple[Slot, Term], ...]
    body: Term


class Closure(Term, frozen=True):
    """A lambda, which a routine receives as a Python callable. Its type is its body's."""

    variables: tuple[Slot, ...]
    body: Term


class Contained(Term, frozen=True):
    """Evaluates `inner`. If that fails, the failure is logged and only this part becomes NULL."""

    inner: Term


def parts(term: Term) -> tuple[Term, ...]:
    """Return the terms directly inside this one."""
    match term:
        case Member(base=inner) | Contained(inner=inner) | Closure(body=inner):
            return (inner,)
        case Apply(arguments=terms) | Junction(operands=terms):
            return terms
        case Choice():
            return (*(part for branch in term.branches for part in branch), term.default)
        case Let():
            return (*(bound for _, bound in term.bindings), term.body)
    return ()


def walk(term: Term) -> Iterator[Term]:
    """Yield this term and all inside it, outermost first."""
    pending = [term]
    while pending:
        yield (current := pending.pop())
        pending.extend(reversed(parts(current)))


def free_slots(term: Term) -> list[Slot]:
    """Return the slots that a term reads and does not itself provide, each once."""
    read: dict[Slot, None] = {}
    provided: set[Slot] = set()
    for part in walk(term):
        if isinstance(part, Slot):
            read[part] = None
        elif isinstance(part, Closure):
            provided.update(part.variables)
        elif isinstance(part, Let):
            provided.update(slot for slot, _ in part.bindings)
    return [slot for slot in read if slot not in provided]


def and_operands(condition: Term) -> tuple[Term, ...]:
    """Return the conditions that must all be true for this one to be."""
    if isinstance(condition, Junction) and condition.is_and:
        return tuple(part for each in condition.operands for part in and_operands(each))
    return (condition,)


def is_volatile(term: Term) -> bool:
    """Say whether a term may give another result for the same row."""
    return any(isinstance(part, Apply) and part.routine.volatile for part in walk(term))
