"""Joins, from left to right: which kind each one is, and which columns stand for its key."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.model.widening import common_type
from tailrace.operators.base import FOREVER
from tailrace.plan.analysis import top_n_of
from tailrace.plan.builders import new_bounds
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.queries.hash_joins import plan_hash_join
from tailrace.plan.queries.join_conditions import On
from tailrace.plan.queries.join_rules import (
    check_partitions,
    check_windows_matched,
    not_on_window_keys,
)
from tailrace.plan.queries.names import unused_name
from tailrace.plan.queries.relations import Relations
from tailrace.plan.queries.standard_joins import plan_standard_join
from tailrace.plan.queries.versions import (
    is_made_of_versions,
    keeping_all_versions,
    keeps_newest,
    plan_versions,
)
from tailrace.plan.steps import (
    ForeignKeyJoin,
    LookupJoin,
    Step,
    StreamJoin,
    TableJoin,
    Versions,
)
from tailrace.plan.steps import Join as JoinStep
from tailrace.plan.terms import Slot, Term
from tailrace.sql.statements import Grace, Join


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
    is_standard: bool = False  # One of the joins is of a kind that ksqlDB does not have.
    # Columns of such a join's key, each with a term that always equals it.
    copies: tuple[tuple[Slot, Term], ...] = ()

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
        if is_pull and join.within:  # No row is late, and an unmatched one waits for the end.
            join = replace(join, grace=Grace(FOREVER, span=join.span))
        on = On(join, place, relations, binder)
        if is_pull and not _goes_by_time(on, joined.step):
            joined = Joined(plan_hash_join(on, joined.step))
        elif not _is_in_ksqldb(on, joined):
            joined = _with_copies(plan_standard_join(on, joined.step), on)
        else:
            is_standard = joined.is_standard
            joined = replace(_add_join(joined, on), is_standard=is_standard)
            if not (is_pull or is_standard or isinstance(joined.step, ForeignKeyJoin)):
                check_partitions(relations.sides[:place], relations.sides[place])
        if is_pull:
            joined = replace(joined, step=keeping_all_versions(joined.step))
    if not joined.key_columns and isinstance(last := joined.step, JoinStep) and last.fills_key:
        relations.synthetic_key = last.key[0]
    return joined


def _goes_by_time(on: On, left: Step) -> bool:
    """Say whether a join has WITHIN, or finds the version of a table's row at a record's time."""
    join, side = on.join, on.side
    if side.step.is_table and not _has_stored_versions(side.step):
        if as_of := join.relation.as_of:
            cause = f"A pull query computes only the latest rows of {side.name}, not its versions."
            raise AnalysisError(cause, span=as_of.span, fix="Make a table of it with CREATE TABLE.")
        return join.within is not None
    if join.within or join.relation.as_of:
        return True
    if side.window or not plan_versions(join, left, side, on.relations, on.binder):
        return False
    matched = [each.right for each in on.equalities]
    return join.kind in ("INNER", "LEFT") and all(slot in matched for slot in side.step.key)


def _has_stored_versions(table: Step) -> bool:
    """Say whether a pull query can work out a table's versions from those that are stored."""
    from tailrace.plan.queries.joined_versions import why_no_versions  # Few runs need it.

    if top := top_n_of(table):
        return keeps_newest(top)
    return is_made_of_versions(table) and not why_no_versions(table)


def _is_in_ksqldb(on: On, left: Joined) -> bool:
    """Say whether ksqlDB has such a join. If so, it has the key that ksqlDB gives it."""
    right, step = on.side.step, left.step
    if len(on.parts) > 1 or not on.equalities or len(on.places(on.equalities[0].left)) > 1:
        return False
    if any(each.is_table and each.bounds for each in (step, right)):
        return False
    check_windows_matched(on, step)
    on_left_key = left.is_key(on.equalities[0].left)
    on_right_key = right.key == (on.equalities[0].right,)
    if right.bounds and not (on_left_key and on_right_key):
        raise not_on_window_keys(on)
    if not right.is_table:
        return not step.is_table and on.join.within is not None
    if on.join.within or on.join.grace or not on_right_key:
        return False
    if step.is_table and on_left_key:
        return True
    is_first = step is on.relations.sides[0].step
    return on.join.kind in ("INNER", "LEFT") and (is_first or not step.is_table)


def _with_copies(step: Step, on: On) -> Joined:
    pairs = [(each.left, each.right) for each in on.equalities if on.join.kind == "INNER"]
    copies = tuple(
        (key, copy)
        for pair in pairs
        for key, copy in (pair, pair[::-1])
        if isinstance(key, Slot) and key in step.key and key.type == copy.type
    )
    return replace(_unjoined(step), copies=copies, is_standard=True)


def _unjoined(step: Step) -> Joined:
    key = step.key if len(step.key) == 1 else ()
    return Joined(step, key, key)


def _add_join(left: Joined, on: On) -> Joined:
    join, side, relations, binder, span = on.join, on.side, on.relations, on.binder, on.span
    left_term, right_term = on.equalities[0].left, on.equalities[0].right
    on_left_key = left.is_key(left_term)
    # If the term equals the key, read the key instead, because a deletion has only that.
    left_on = left.step.key[0] if on_left_key else left_term
    if (type_ := common_type(left_on.type, right_term.type)) is None:
        raise AnalysisError(
            f"The two sides of ON are {left_term.type} and {right_term.type}, which never match.",
            span=span,
            fix="CAST one side to the type of the other.",
        )
    versions = plan_versions(join, left.step, side, relations, binder)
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
    step = _keyed_join(join, Slot(type_, name), left.step, shared | {"fills_key": True}, versions)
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
        grace_ms=join.grace.length_ms if join.grace else None,
        idle_timeout_ms=join.grace.idle_timeout_ms if join.grace else None,
        **shared,
    )
