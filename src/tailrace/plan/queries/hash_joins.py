"""Joins of a pull query that do not go by time. Both sides end, so any columns can be matched."""

from tailrace.model.errors import AnalysisError
from tailrace.model.widening import common_type
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.queries.relations import Relations
from tailrace.plan.steps import HashJoin, Step
from tailrace.plan.terms import Term, free_slots
from tailrace.sql.expressions import Comparison, Expression, Logical
from tailrace.sql.statements import Join


def plan_hash_join(
    join: Join, left: Step, place: int, relations: Relations, binder: Binder
) -> HashJoin:
    """Plan the join of `left` with the relation at `place`."""
    side = relations.sides[place]
    condition = binder.condition(join.condition, "ON")
    if not _places(condition, relations) <= set(range(place + 1)):
        cause = "This ON reads a source that is only joined later."
        raise AnalysisError(cause, span=join.condition.span, fix="Move that part to the later ON.")
    parts = _conjuncts(join.condition)
    pairs = [pair for part in parts if (pair := _equality(part, place, relations, binder))]
    if not pairs:
        raise AnalysisError(
            f"ON needs an equality between {side.alias} and a source before it.",
            span=join.condition.span,
            fix="Write ON left.column = right.column. Other conditions can follow with AND.",
        )
    is_table = left.is_table and side.step.is_table and join.kind in ("INNER", "LEFT")
    return HashJoin(
        is_table=is_table,
        key=left.key if is_table else (),
        bounds=left.bounds if is_table else None,
        kind=join.kind,
        left=left,
        right=side.step,
        left_on=pairs[0][0],
        right_on=pairs[0][1],
        also_on=tuple(pairs[1:]),
        condition=condition if len(pairs) < len(parts) else None,
    )


def _conjuncts(condition: Expression) -> list[Expression]:
    if isinstance(condition, Logical) and condition.operator == "AND":
        return [part for operand in condition.operands for part in _conjuncts(operand)]
    return [condition]


def _places(term: Term, relations: Relations) -> set[int]:
    """Return the places of the relations that a term reads."""
    owners = map(relations.owner, free_slots(term))
    return {relations.sides.index(owner) for owner in owners if owner}


def _equality(
    part: Expression, place: int, relations: Relations, binder: Binder
) -> tuple[Term, Term] | None:
    """Return the earlier sources' term and the new source's, if this part equates the two."""
    if not (isinstance(part, Comparison) and part.operator == "="):
        return None
    terms = binder.bind(part.left), binder.bind(part.right)
    for earlier, new in (terms, terms[::-1]):
        before = _places(earlier, relations)
        is_across = before and place not in before and _places(new, relations) == {place}
        if is_across and (type_ := common_type(earlier.type, new.type)):
            return binder.coerce(earlier, type_, part.span), binder.coerce(new, type_, part.span)
    return None
