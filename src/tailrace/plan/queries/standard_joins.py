"""Joins that ksqlDB does not have. They mean what they mean in standard SQL.

    stream            stream            StreamJoin, for as long as WITHIN or ON allows
    stream, windows   table, by its key LookupJoin
    table             table             RowJoin

Windows under EMIT FINAL never change, so they are joined with each other as streams.
"""

from tailrace.functions.comparisons import IS_NOT_NULL
from tailrace.plan.analysis import closed_windows_read, is_closed_windows, passed_on
from tailrace.plan.builders import as_stream
from tailrace.plan.expressions.building import apply
from tailrace.plan.queries import join_rules
from tailrace.plan.queries.join_conditions import Equality, On
from tailrace.plan.queries.time_bounds import TimeBounds, time_bounds
from tailrace.plan.queries.versions import plan_versions
from tailrace.plan.steps import (
    UNBOUNDED_MS,
    Aggregate,
    Filter,
    LookupJoin,
    RowJoin,
    Step,
    StreamJoin,
    all_steps,
    window_of,
)
from tailrace.plan.terms import Slot, Term


def plan_standard_join(on: On, left: Step) -> Step:
    right = on.side.step
    join_rules.check_windows_matched(on, left)
    if all(not each.is_table or is_closed_windows(each) for each in (left, right)):
        return _stream_join(on, left, right)
    join_rules.check_table_side(on, left)
    by_key = _on_key(on) if right.bounds is None else None
    is_lookup = by_key is not None and on.join.kind in ("INNER", "LEFT")
    if by_key is not None and is_lookup and (left.bounds or not left.is_table):
        return _lookup(on, left, by_key)
    if not left.is_table:
        raise join_rules.not_a_lookup(on, is_on_key=by_key is not None)
    return _row_join(on, left, right)


def _stream_join(on: On, left: Step, right: Step) -> Step:
    join, equalities = on.join, list(on.equalities)
    plan_versions(join, left, on.side, on.relations, on.binder)  # It refuses AS OF.
    if left.bounds and right.bounds and not (left.is_table or right.is_table):
        named = 2 if (window := window_of(right)) and window.kind == "SESSION" else 1
        equalities += [Equality(left.bounds[n], right.bounds[n], None) for n in range(named)]
    key = _stream_key(on, left, on.equalities)
    left, right = as_stream(left), as_stream(right)
    within, grace = join.within, join.grace
    bounds = (
        TimeBounds(within.before_ms, within.after_ms) if within else time_bounds(on, left, right)
    )
    is_bounded = max(bounds.before_ms, bounds.after_ms) < UNBOUNDED_MS
    if not is_bounded:
        join_rules.check_no_grace(on)
        on.require_equality()
    return StreamJoin(
        is_table=False,
        key=key,
        left=left,
        right=right,
        before_ms=bounds.before_ms,
        after_ms=bounds.after_ms,
        grace_ms=grace.length_ms if grace else None,
        idle_timeout_ms=grace.idle_timeout_ms if grace else None,
        waits=not (within or grace) and is_bounded and join.kind != "INNER",
        has_bound_in_on=not within and min(bounds.before_ms, bounds.after_ms) < UNBOUNDED_MS,
        reads_windows=any(map(closed_windows_read, [*all_steps(left), *all_steps(right)])),
        **on.fields(equalities, bounds.settled),
    )


def _stream_key(on: On, left: Step, matched: list[Equality]) -> tuple[Slot, ...]:
    """As with one equality, a joined stream's key is the columns that it was matched on."""
    if on.join.kind == "FULL":
        return ()
    side = on.side.step if on.join.kind == "RIGHT" else left
    terms = [each.left if side is left else each.right for each in matched]
    if side.key and all(slot in terms for slot in side.key):
        return side.key
    columns = (term for term in terms if isinstance(term, Slot) and _bound(term, side) is None)
    return tuple(dict.fromkeys(columns))


def _on_key(on: On) -> list[Equality] | None:
    """Return an equality for each column of the new table's key, if ON has them all."""
    table = on.side.step
    columns = [passed_on(each.right, table) for each in on.equalities]
    key = [passed_on(slot, table) for slot in table.key]
    if not all(slot in columns for slot in key):
        return None
    found = (on.equalities[columns.index(slot)] for slot in key)
    # A deletion has only the key itself, and no copies of its columns.
    return [Equality(it.left, slot, it.written) for it, slot in zip(found, table.key, strict=True)]


def _lookup(on: On, left: Step, by_key: list[Equality]) -> Step:
    fields, table = on.fields(by_key), on.side.step
    versions = plan_versions(on.join, left, on.side, on.relations, on.binder)
    fields |= {"left": left, "right": table, "versions": versions}
    if not left.is_table:
        return LookupJoin(is_table=False, key=_stream_key(on, left, by_key), **fields)
    fields["kind"] = "LEFT"
    step = LookupJoin(is_table=True, key=left.key, bounds=left.bounds, **fields)
    if on.join.kind == "LEFT":
        return step
    # A filter deletes the row of a window whose update no longer finds a match.
    found = apply(IS_NOT_NULL, table.time)
    return Filter(is_table=True, key=left.key, bounds=left.bounds, input=step, condition=found)


def _row_join(on: On, left: Step, right: Step) -> Step:
    plan_versions(on.join, left, on.side, on.relations, on.binder)  # It refuses AS OF.
    on.require_equality()
    kind = on.join.kind
    lefts, rights = [each.left for each in on.equalities], [each.right for each in on.equalities]
    places = {(_bound(each.left, left), _bound(each.right, right)) for each in on.equalities}
    by_window = (0, 0) in places or ((1, 1) in places and _size_ms(left) == _size_ms(right))
    fields = on.fields(on.equalities)
    fields |= {"left": left, "right": right, "by_window": by_window}
    if kind in ("INNER", "LEFT") and _is_one_row(right, rights):
        return RowJoin(is_table=True, key=left.key, bounds=left.bounds, keyed_by="left", **fields)
    if kind in ("INNER", "RIGHT") and right.bounds is None and _is_one_row(left, lefts):
        return RowJoin(is_table=True, key=right.key, keyed_by="right", **fields)
    key = (slot for side in (left, right) for slot in (*side.key, *(side.bounds or ())))
    return RowJoin(is_table=True, key=tuple(key), keyed_by="both", **fields)


def _is_one_row(table: Step, terms: list[Term]) -> bool:
    """Say whether the values of some terms tell a table's rows apart."""
    columns = [passed_on(term, table) for term in terms]
    has_window = table.bounds is None or any(_bound(term, table) is not None for term in terms)
    return has_window and all(passed_on(slot, table) in columns for slot in table.key)


def _bound(term: Term, step: Step) -> int | None:
    """Return 0 if a term is the start of a row's tumbling or hopping window, and 1 for its end."""
    window, column = window_of(step), passed_on(term, step)
    if step.bounds is None or window is None or window.kind not in ("TUMBLING", "HOPPING"):
        return None
    if column in step.bounds:
        return step.bounds.index(column)
    for rollup in all_steps(step):  # GROUP BY WINDOWSTART, which has a window for each start.
        if isinstance(rollup, Aggregate) and rollup.bounds is step.bounds and column in rollup.key:
            child = window_of(rollup.input)
            is_start = _bound(rollup.groups[rollup.key.index(column)], rollup.input) == 0
            return 0 if is_start and child and child.advance_ms == window.size_ms else None
    return None


def _size_ms(step: Step) -> int | None:
    return window.size_ms if (window := window_of(step)) else None
