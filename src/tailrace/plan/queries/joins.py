"""Joins, from left to right: which kind each one is, and which columns stand for its key."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.model.widening import common_type
from tailrace.operators.base import FOREVER
from tailrace.plan.builders import new_bounds
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.queries.hash_joins import plan_hash_join
from tailrace.plan.queries.join_rules import check_join, check_partitions
from tailrace.plan.queries.names import unused_name
from tailrace.plan.queries.relations import Relations, Side
from tailrace.plan.queries.versions import plan_versions
from tailrace.plan.steps import (
    ForeignKeyJoin,
    HashJoin,
    LookupJoin,
    Step,
    StreamJoin,
    TableJoin,
    Versions,
)
from tailrace.plan.terms import Slot, Term, free_slots
from tailrace.sql.expressions import Comparison, Expression, Logical
from tailrace.sql.statements import Join


class Joined(Struct, frozen=True):
    """The joins that have been planned so far, and the terms known to equal their key."""

    step: Step
    # The terms that ON has equated with a key of one column, leftmost first.
    equated: tuple[Term, ...] = ()
    # The terms of `equated` that no outer join can leave NULL.
    certain: tuple[Term, ...] = ()
    # The key columns of tables that a FULL join has merged. Any of them may be NULL, so none can be
    # selected as the key. In a later ON each still stands for the key, because a table cannot be
    # given a new one.
    merged: tuple[Term, ...] = ()

    @property
    def key_columns(self) -> list[Slot]:
        """The columns, any one of which a persistent query may select as the key."""
        return [term for term in self.equated if isinstance(term, Slot)]

    def is_key(self, term: Term) -> bool:
        return term in self.equated or term in self.merged


def plan_joins(
    joins: tuple[Join, ...], relations: Relations, binder: Binder, *, is_pull: bool
) -> Joined:
    joined = _unjoined(relations.sides[0].step)
    for place, join in enumerate(joins, start=1):
        if is_pull and not _goes_by_time(join, joined.step, place, relations, binder):
            joined = Joined(plan_hash_join(join, joined.step, place, relations, binder))
            continue
        if is_pull and join.within:  # No row is late, and an unmatched one waits for the end.
            within = replace(join.within, grace_ms=FOREVER, idle_timeout_ms=None)
            join = replace(join, within=within)
        joined = _add_join(joined, join, place, relations, binder)
        if not (is_pull or isinstance(joined.step, ForeignKeyJoin)):
            check_partitions(relations.sides[:place], relations.sides[place])
        if is_pull and isinstance(step := joined.step, LookupJoin) and step.versions:
            # The whole table is read before the stream, so none of its versions may be dropped.
            versions = replace(step.versions, keep_ms=None)
            joined = replace(joined, step=replace(step, versions=versions))
    if joins and not joined.key_columns and not isinstance(joined.step, ForeignKeyJoin | HashJoin):
        relations.synthetic_key = joined.step.key[0]
    return joined


def _goes_by_time(join: Join, left: Step, place: int, relations: Relations, binder: Binder) -> bool:
    """Say whether a join has WITHIN, or finds the version of a table's row at a record's time."""
    side = relations.sides[place]
    if join.within or join.relation.as_of:
        return True
    if side.window or not plan_versions(join, left, side, relations, binder):
        return False
    plain = plan_hash_join(join, left, place, relations, binder)
    on = (plain.right_on, *(term for _, term in plain.also_on))
    return any(side.step.key == tuple(free_slots(term)) for term in on)


def _unjoined(step: Step) -> Joined:
    key = step.key if len(step.key) == 1 else ()
    return Joined(step, key, key)


def _add_join(left: Joined, join: Join, place: int, relations: Relations, binder: Binder) -> Joined:
    first, side = relations.sides[0], relations.sides[place]
    left_term, right_term = _read_condition(join, place, relations, binder)
    on_left_key = left.is_key(left_term)
    on_right_key = side.step.key == (right_term,)
    check_join(join, left.step, first, side, on_left_key=on_left_key, on_right_key=on_right_key)
    # If the term equals the key, read the key instead, because a deletion has only that.
    left_on = left.step.key[0] if on_left_key else left_term
    if (type_ := common_type(left_on.type, right_term.type)) is None:
        raise AnalysisError(
            f"The two sides of ON are {left_term.type} and {right_term.type}, which never match.",
            span=join.condition.span,
            fix="CAST one side to the type of the other.",
        )
    versions = plan_versions(join, left.step, side, relations, binder)
    span = join.condition.span
    shared: dict[str, Any] = {
        "is_table": left.step.is_table,
        "kind": join.kind,
        "left": left.step,
        "right": side.step,
        "left_on": binder.coerce(left_on, type_, span),
        "right_on": binder.coerce(right_term, type_, span),
    }
    if left.step.is_table and not on_left_key:
        return _unjoined(ForeignKeyJoin(key=left.step.key, **shared))
    name = unused_name("ROWKEY", lambda name: bool(relations.having(name)))
    step = _keyed_join(join, Slot(type_, name), left.step, shared, versions)
    before = left if on_left_key else Joined(left.step, (left_term,), (left_term,))
    if left_term not in before.equated:
        before = replace(before, equated=(*before.equated, left_term))
    return _equate(step, join, before, right_term)


def _equate(step: Step, join: Join, before: Joined, right: Term) -> Joined:
    if join.kind == "FULL":
        merged = (*before.merged, *before.equated, right)
        return Joined(step, merged=merged if step.is_table else ())
    kept_left = before.certain if join.kind != "RIGHT" else ()
    kept_right = (right,) if join.kind != "LEFT" else ()
    return Joined(step, (*before.equated, right), (*kept_left, *kept_right), before.merged)


def _keyed_join(
    join: Join, key: Slot, left: Step, shared: dict[str, Any], versions: Versions | None
) -> Step:
    if left.is_table:
        return TableJoin(key=(key,), **shared)
    if join.within is None:
        return LookupJoin(key=(key,), versions=versions, **shared)
    return StreamJoin(
        key=(key,),
        bounds=new_bounds() if left.bounds else None,
        before_ms=join.within.before_ms,
        after_ms=join.within.after_ms,
        grace_ms=join.within.grace_ms,
        idle_timeout_ms=join.within.idle_timeout_ms,
        **shared,
    )


def _read_condition(
    join: Join, place: int, relations: Relations, binder: Binder
) -> tuple[Term, Term]:
    """Return the term over an earlier source and the one over the new source."""
    condition = join.condition
    if not isinstance(condition, Comparison) or condition.operator != "=":
        is_and = isinstance(condition, Logical) and condition.operator == "AND"
        raise AnalysisError(
            "ON must be a single equality.",
            span=condition.span,
            fix="Move all but one equality to WHERE, or compare two STRUCTs of the columns."
            if is_and
            else "Write ON left.column = right.column, and put other conditions in WHERE.",
        )
    operands = [_operand(part, relations, binder) for part in (condition.left, condition.right)]
    operands.sort(key=lambda operand: relations.sides.index(operand[0]))
    (earlier, left), (later, right) = operands
    new = relations.sides[place]
    if later is not new or earlier is new:
        raise AnalysisError(
            f"This ON must compare {new.alias} with a source before it, "
            f"but it compares {earlier.alias} with {later.alias}.",
            span=condition.span,
            fix=f"Put a column of {new.alias} on exactly one side of the =.",
        )
    return left, right


def _operand(expression: Expression, relations: Relations, binder: Binder) -> tuple[Side, Term]:
    term = binder.bind(expression)
    owners = {relations.owner(slot) for slot in free_slots(term)}
    if len(owners) == 1 and (owner := owners.pop()):
        return owner, term
    raise AnalysisError(
        "Each side of a join's = must read columns of exactly one source.",
        span=expression.span,
        fix="Write ON left.column = right.column, and put other conditions in WHERE.",
    )
