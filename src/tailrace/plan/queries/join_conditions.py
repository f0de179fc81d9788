"""Reading ON: its equalities between the two sides, and whatever else it asks for."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tailrace.model.errors import AnalysisError, Span
from tailrace.model.types import BOOLEAN
from tailrace.model.widening import common_type
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.queries.relations import Relations
from tailrace.plan.terms import Junction, Term, Value, free_slots
from tailrace.sql.expressions import Comparison, Expression, Logical
from tailrace.sql.statements import Join


class Equality(Struct, frozen=True):
    """A term over the earlier sources, and one over the new source. Their types may differ."""

    left: Term
    right: Term
    written: Expression | None  # None if ON only implies it.


class On:
    """The ON of the join that adds the relation at `place`, split at each AND."""

    def __init__(self, join: Join, place: int, relations: Relations, binder: Binder) -> None:
        self.join, self.relations, self.binder = join, relations, binder
        self.side = relations.sides[place]
        self._place = place
        self.parts = _conjuncts(join.condition)
        self.equalities = [found for part in self.parts if (found := self._equality(part))]
        if max(self.places(binder.condition(join.condition, "ON")), default=0) > place:
            cause = "This ON reads a source that is only joined later."
            raise AnalysisError(cause, span=self.span, fix="Move that part to the later ON.")

    @property
    def span(self) -> Span:
        return self.join.condition.span

    def places(self, term: Term) -> set[int]:
        """Return the places of the relations that a term reads."""
        owners = map(self.relations.owner, free_slots(term))
        return {self.relations.sides.index(owner) for owner in owners if owner}

    def require_equality(self) -> None:
        """Any row could match any other without one. A table with no key has only one row."""
        table = self.side.step
        if not self.equalities and not (table.is_table and not table.key):
            raise AnalysisError(
                f"ON needs an equality between {self.side.alias} and a source before it.",
                span=self.span,
                fix="Write ON left.column = right.column. Other conditions can follow with AND.",
            )

    def fields(
        self, matched: Sequence[Equality], settled: Sequence[Expression] = ()
    ) -> dict[str, Any]:
        """Return the fields of a join step that finds rows by some equalities.

        Its condition has all other parts of ON, but for those that are `settled` in another way.
        """
        always = Value(BOOLEAN, True)
        pairs = list(map(self._coerced, matched)) or [(always, always)]
        done = [*(each.written for each in matched), *settled]
        others = [part for part in self.parts if not any(part is each for each in done)]
        tests = tuple(self.binder.condition(part, "ON") for part in others)
        return {
            "kind": self.join.kind,
            "left_on": pairs[0][0],
            "right_on": pairs[0][1],
            "also_on": tuple(pairs[1:]),
            "condition": Junction(BOOLEAN, True, tests) if tests[1:] else next(iter(tests), None),
        }

    def _coerced(self, equality: Equality) -> tuple[Term, Term]:
        type_, coerce = common_type(equality.left.type, equality.right.type), self.binder.coerce
        assert type_ is not None
        return coerce(equality.left, type_, self.span), coerce(equality.right, type_, self.span)

    def _equality(self, part: Expression) -> Equality | None:
        if not (isinstance(part, Comparison) and part.operator == "="):
            return None
        terms = self.binder.bind(part.left), self.binder.bind(part.right)
        for earlier, new in (terms, terms[::-1]):
            before = self.places(earlier)
            is_across = before and self._place not in before and self.places(new) == {self._place}
            if is_across and common_type(earlier.type, new.type):
                return Equality(earlier, new, part)
        return None


def _conjuncts(condition: Expression) -> list[Expression]:
    if isinstance(condition, Logical) and condition.operator == "AND":
        return [part for operand in condition.operands for part in _conjuncts(operand)]
    return [condition]
