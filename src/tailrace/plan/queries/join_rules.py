"""Which streams and tables can be joined, and how."""

from collections.abc import Sequence
from itertools import product

from tailrace.model.errors import AnalysisError
from tailrace.model.windows import duration_text
from tailrace.plan.queries.relations import Side
from tailrace.plan.steps import Step, scans
from tailrace.sql.statements import Join


def check_join(
    join: Join, left: Step, first: Side, right: Side, *, on_left_key: bool, on_right_key: bool
) -> None:
    """Check one join. `left` is all that comes before it, and starts with the source `first`."""
    _check_windows(join, first, right, on_keys=on_left_key and on_right_key)
    if not right.step.is_table:
        _check_joined_stream(join, left, right)
        return
    _check_joined_table(join, right, on_right_key)
    if not (left.is_table and on_left_key):
        _check_lookup(join, left, is_first=left is first.step)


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


def _check_joined_stream(join: Join, left: Step, right: Side) -> None:
    if left.is_table:
        raise AnalysisError(
            f"A table cannot be joined with a stream, and {right.name} is a stream.",
            span=right.span,
            fix=f"Put the stream first: FROM {right.name} JOIN ...",
        )
    if join.within is None:
        raise AnalysisError(
            "A join of two streams must say how far apart in time its rows may be.",
            span=right.span,
            fix="Add, for example, WITHIN 1 MINUTE GRACE PERIOD 10 SECONDS before ON.",
        )


def _check_joined_table(join: Join, right: Side, on_key: bool) -> None:
    name, key = right.name, right.step.key
    if join.within is not None:
        cause = f"WITHIN is for joins of two streams, and {name} is a table."
        raise AnalysisError(cause, span=join.within.span, fix="Remove WITHIN.")
    if not on_key:
        raise AnalysisError(
            f"Table {name} can only be joined on its whole primary key.",
            span=join.condition.span,
            fix=f"Compare with {right.alias}.{key[0].name} itself."
            if len(key) == 1
            else f"Its key has {len(key)} columns. Make a table whose key is one STRUCT of them.",
        )


def _check_lookup(join: Join, left: Step, *, is_first: bool) -> None:
    """Check a join in which only the left side's rows can give results."""
    what = "A foreign-key join" if left.is_table else "A join of a stream with a table"
    if left.is_table and not is_first:
        raise AnalysisError(
            f"{what} can only be the first join of a query, and this ON does not use the key "
            "of the joins before it.",
            span=join.condition.span,
            fix="Make a table of the earlier joins, and join that in a second query.",
        )
    if join.kind not in ("INNER", "LEFT"):
        cause = f"{what} cannot be a {join.kind} join."
        raise AnalysisError(cause, span=join.span, fix="Use an INNER or a LEFT join.")


def _check_windows(join: Join, first: Side, right: Side, *, on_keys: bool) -> None:
    for side in (first, right):
        if side.window and side.step.is_table:
            raise AnalysisError(
                f"Table {side.name} is windowed, so it cannot be joined.",
                span=side.span,
                fix="Declare a stream over its topic with WINDOW_TYPE, and join that.",
            )
    if _window_shape(first) != _window_shape(right):
        raise AnalysisError(
            f"A window is part of the join's key, but {first.alias} has {_window_shape(first)} "
            f"and {right.alias} has {_window_shape(right)}.",
            span=right.span,
            fix="Join sources with the same windows, or drop the windows with PARTITION BY.",
        )
    if right.window and not on_keys:
        raise AnalysisError(
            "Windowed sources can only be joined on their keys.",
            span=join.condition.span,
            fix="Compare the key column of one with the key column of the other.",
        )


def _window_shape(side: Side) -> str:
    if (window := side.window) is None:
        return "no windows"
    return "sessions" if window.kind == "SESSION" else f"windows of {duration_text(window.size_ms)}"
