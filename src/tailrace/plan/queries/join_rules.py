"""Which streams and tables can be joined, and how."""

from collections.abc import Sequence
from itertools import product

from tailrace.model.errors import AnalysisError
from tailrace.model.windows import duration_text
from tailrace.plan.analysis import passed_on
from tailrace.plan.queries.join_conditions import On
from tailrace.plan.queries.relations import Side
from tailrace.plan.queries.time_bounds import NAME_THE_TIME, offset_of
from tailrace.plan.steps import Step, scans, window_of
from tailrace.plan.terms import Slot, free_slots

_CLOSE_WINDOWS = "Compute the windows in a subquery, and end the query with EMIT FINAL."


def check_windows_matched(on: On, left: Step) -> None:
    right, first = on.side, on.relations.sides[0]
    if any(step.bounds and not step.is_table for step in (left, right.step)):
        if _window_shape(left) != _window_shape(right.step):
            raise AnalysisError(
                f"A window is part of the join's key, but {first.alias} has {_window_shape(left)} "
                f"and {right.alias} has {_window_shape(right.step)}.",
                span=right.span,
                fix="Join sources with the same windows, or drop the windows with PARTITION BY.",
            )
        lefts, rights = [it.left for it in on.equalities], [it.right for it in on.equalities]
        if not all(slot in rights for slot in right.step.key) or (
            left is first.step and not all(slot in lefts for slot in left.key)
        ):
            raise not_on_window_keys(on)
    elif left.bounds and right.step.bounds and not on.join.within:
        read = free_slots(on.binder.bind(on.join.condition))
        if len(on.parts) == 1 and not any(_is_bound(slot, left, right.step) for slot in read):
            raise AnalysisError(
                "Both sides have windows, and ON does not say which of them match.",
                span=on.span,
                fix=f"Add AND {first.alias}.WINDOWSTART = {right.alias}.WINDOWSTART.",
            )


def not_on_window_keys(on: On) -> AnalysisError:
    return AnalysisError(
        "Windowed streams can only be joined on their keys.",
        span=on.span,
        fix="Compare the key column of one with the key column of the other.",
    )


def check_table_side(on: On, left: Step) -> None:
    """Check a join that has a table on at least one side."""
    right, within, grace = on.side, on.join.within, on.join.grace
    if not right.step.is_table:
        raise AnalysisError(
            f"A table cannot be joined with a stream, and {right.name} is a stream.",
            span=right.span,
            fix=_CLOSE_WINDOWS
            if left.bounds
            else f"Put the stream first: FROM {right.name} JOIN ...",
        )
    if within is not None:
        cause = f"WITHIN is for joins of two streams, and {right.name} is a table."
        raise AnalysisError(cause, span=within.span, fix="Remove WITHIN.")
    if grace is not None:
        cause = f"GRACE PERIOD is for joins of two streams, and {right.name} is a table."
        raise AnalysisError(cause, span=grace.span, fix="Remove GRACE PERIOD.")


def check_no_grace(on: On) -> None:
    """Check a join of two streams that has no bound in time."""
    if on.join.grace and not on.join.within:
        raise AnalysisError(
            "GRACE PERIOD has no meaning, as this join does not say how far apart rows can be.",
            span=on.join.grace.span,
            fix="Add WITHIN, or give ON a lower and an upper bound on the rows' times, as in "
            f"r.ROWTIME BETWEEN l.ROWTIME AND l.ROWTIME + INTERVAL '5' MINUTE. {NAME_THE_TIME}",
        )


def not_a_lookup(on: On, *, is_on_key: bool) -> AnalysisError:
    """Return why a stream cannot look its rows up in a table."""
    table, kind = on.side, on.join.kind
    if table.window:
        cause = (
            f"A stream cannot be joined with {table.name}, a windowed table whose rows may change."
        )
        return AnalysisError(cause, span=table.span, fix=_CLOSE_WINDOWS)
    if is_on_key:
        cause = f"A join of a stream with a table cannot be a {kind} join."
        return AnalysisError(cause, span=on.join.span, fix="Use an INNER or a LEFT join.")
    key = " and ".join(f"{table.alias}.{slot.name}" for slot in table.step.key)
    return AnalysisError(
        f"A stream can only be joined with table {table.name} on its whole primary key.",
        span=on.span,
        fix=f"Compare {key} with the stream in ON. Other conditions can follow with AND.",
    )


def check_partitions(earlier: Sequence[Side], right: Side) -> None:
    sources = [scan.source for side in earlier for scan in scans(side.step)]
    for old, new in product(sources, (scan.source for scan in scans(right.step))):
        if old.partitions_known and new.partitions_known and old.partitions != new.partitions:
            raise AnalysisError(
                f"Joined sources need the same number of partitions, but {old.name} has "
                f"{old.partitions} and {new.name} has {new.partitions}.",
                span=right.span,
                fix=f"Join a copy of {new.name} that is made WITH (PARTITIONS={old.partitions}).",
            )


def _is_bound(slot: Slot, *sides: Step) -> bool:
    """Say whether a column is a window's bound, or another time that is known to be near it."""
    return any(passed_on(slot, s) in (s.bounds or ()) or offset_of(slot, s) for s in sides)


def _window_shape(step: Step) -> str:
    if (window := window_of(step)) is None:
        return "no windows"
    return "sessions" if window.kind == "SESSION" else f"windows of {duration_text(window.size_ms)}"
