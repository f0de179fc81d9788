"""The OVER clause, and ORDER BY. They are given the function that reads an expression."""

from collections.abc import Callable
from typing import Any, Literal

from tailrace.model.errors import ParseError
from tailrace.sql.cursor import Cursor
from tailrace.sql.expressions import Expression, Frame, SortItem
from tailrace.sql.literals import count, duration_ms, interval
from tailrace.sql.tokens import UNIT_MS

ReadExpression = Callable[[Cursor], Expression]


def order_by(cursor: Cursor, read: ReadExpression) -> tuple[SortItem, ...]:
    def item(cursor: Cursor) -> SortItem:
        first, value = cursor.token, read(cursor)
        descending = not cursor.accept("ASC") and cursor.accept("DESC")
        nulls_first = cursor.accept("NULLS") and cursor.choose(("FIRST", "LAST")) == "FIRST"
        return SortItem(value, descending, nulls_first, span=cursor.since(first))

    return cursor.separated(item) if cursor.begin("ORDER BY") else ()


def over_clause(cursor: Cursor, read: ReadExpression) -> dict[str, Any]:
    """Read OVER, if it comes next, and return the fields that it gives a function call."""
    following = cursor.peek(1)
    if not (cursor.at("OVER") and (following.key == "(" or following.is_name)):
        return {}
    cursor.advance()
    if cursor.at("("):
        return window_definition(cursor, read)
    if not cursor.takes_window_names:
        cause = "A window's name can follow OVER only in the SELECT list and QUALIFY."
        raise cursor.error(cause, "Write OVER (PARTITION BY ... ORDER BY ...) here.")
    cursor.has_window_names = True
    return {"window_name": cursor.name()}


def window_definition(cursor: Cursor, read: ReadExpression) -> dict[str, Any]:
    cursor.expect("(")
    if cursor.token.is_name and cursor.peek(1).key in (")", "ORDER", "ROWS", "RANGE"):
        fix = "Write OVER name with no parentheses, or write the whole window here."
        raise cursor.error("A named window cannot be extended.", fix)
    fields: dict[str, Any] = {
        "over": cursor.separated(read) if cursor.begin("PARTITION BY") else (),
        "order_by": order_by(cursor, read),
        "frame": _frame(cursor),
    }
    if fields["order_by"] and cursor.begin("GRACE PERIOD"):
        fields["grace_ms"] = duration_ms(cursor)
        if cursor.begin("IDLE TIMEOUT"):
            fields["idle_timeout_ms"] = max(duration_ms(cursor), 1)
    cursor.expect(")")
    return fields


def _frame(cursor: Cursor) -> Frame | None:
    first = cursor.token
    unit: Literal["ROWS", "RANGE"] = "ROWS" if cursor.accept("ROWS") else "RANGE"
    if unit == "RANGE" and not cursor.accept("RANGE"):
        return None
    has_end = cursor.accept("BETWEEN")
    start, is_time = _bound(cursor, unit, "PRECEDING")
    end: int | None = 0
    if has_end:
        cursor.expect("AND")
        end, ends_by_time = _bound(cursor, unit, "FOLLOWING")
        is_time |= ends_by_time
    if start is not None and end is not None and start > end:
        fix = "Write the earlier bound first, as in ROWS BETWEEN 9 PRECEDING AND CURRENT ROW."
        raise ParseError("This frame starts after its end.", span=cursor.since(first), fix=fix)
    return Frame(unit, start, end, is_time, span=cursor.since(first))


def _bound(cursor: Cursor, unit: str, unbounded: str) -> tuple[int | None, bool]:
    """Return a bound, and whether it is a length of time."""
    if cursor.begin(f"UNBOUNDED {unbounded}"):
        return None, False
    if cursor.begin("CURRENT ROW"):
        return 0, False
    is_time = unit == "RANGE" and (cursor.sees("INTERVAL") or cursor.peek(1).key in UNIT_MS)
    distance = (
        _length_ms(cursor) if is_time else count(cursor, "a number, CURRENT ROW or UNBOUNDED")
    )
    is_before = cursor.choose(("PRECEDING", "FOLLOWING")) == "PRECEDING"
    return -distance if is_before else distance, is_time


def _length_ms(cursor: Cursor) -> int:
    if not cursor.at("INTERVAL"):
        return duration_ms(cursor)
    length = interval(cursor)
    if length.months or length.length_ms < 0:
        cause = "A frame's interval must have a fixed length that is not negative."
        raise ParseError(cause, span=length.span, fix="Write, for example, INTERVAL '30' DAY.")
    return length.length_ms
