"""Joins of a pull query that do not go by time. Both sides end, so any columns can be matched."""

from tailrace.plan.queries.join_conditions import On
from tailrace.plan.steps import HashJoin, Step


def plan_hash_join(on: On, left: Step) -> HashJoin:
    on.require_equality()
    right = on.side.step
    is_table = left.is_table and right.is_table and on.join.kind in ("INNER", "LEFT")
    return HashJoin(
        is_table=is_table,
        key=left.key if is_table else (),
        bounds=left.bounds if is_table else None,
        left=left,
        right=right,
        **on.fields(on.equalities),
    )
