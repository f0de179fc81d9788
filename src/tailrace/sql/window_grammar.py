"""The WINDOW clause. Which options suit which window is for the planner to say."""

from collections.abc import Callable
from typing import Any, get_args

from tailrace.model.errors import ParseError
from tailrace.model.windows import DAY_MS, LONGEST_MONTH_MS, UNITS_MONTHS, Window, WindowKind
from tailrace.sql.cursor import Cursor
from tailrace.sql.literals import count, duration_ms, months
from tailrace.sql.statements import WindowClause

_KINDS = get_args(WindowKind)


def window_clause(cursor: Cursor) -> WindowClause | None:
    first = cursor.token
    if not cursor.accept("WINDOW"):
        return None
    if cursor.token.is_name and cursor.peek(1).key in _KINDS:
        cursor.advance()  # ksqlDB lets a window have a name, though nothing can refer to it.
    kind = cursor.choose(_KINDS)
    cursor.expect("(" if kind == "SESSION" else "( SIZE")
    size_months = _months(cursor, kind)
    what = "gap" if kind == "SESSION" else "size"
    size_ms = advance_ms = size_months * LONGEST_MONTH_MS or _length_ms(cursor, what)
    if kind == "HOPPING":
        cursor.accept(",")
        cursor.expect("ADVANCE BY", "Say how often a window starts, as in ADVANCE BY 1 MINUTE.")
        advance_ms = _length_ms(cursor, "advance")
    fields = {"kind": kind, "size_ms": size_ms, "advance_ms": advance_ms, **_options(cursor)}
    return WindowClause(Window(months=size_months, **fields), span=cursor.since(first))


def join_idle_timeout_ms(cursor: Cursor, *, has_grace: bool) -> int | None:
    """Read the IDLE TIMEOUT that may follow a join's GRACE PERIOD."""
    first = cursor.token
    if not cursor.begin("IDLE TIMEOUT"):
        return None
    timeout_ms = duration_ms(cursor)
    if not has_grace:
        cause = "IDLE TIMEOUT follows a grace period, and this has no GRACE PERIOD."
        fix = "Write GRACE PERIOD ... IDLE TIMEOUT ..., in that order."
    elif not timeout_ms:
        cause, fix = "IDLE TIMEOUT must be longer than zero.", "Write at least 1 MILLISECOND."
    else:
        return timeout_ms
    raise ParseError(cause, span=cursor.since(first), fix=fix)


def _months(cursor: Cursor, kind: str) -> int:
    """Read a size in calendar months, if one comes next."""
    first, unit = cursor.token, cursor.peek(1).key.removesuffix("S")
    if unit not in UNITS_MONTHS:
        return 0
    if kind != "TUMBLING":
        raise cursor.error("Only a TUMBLING window can go by months.", "Give its size in days.")
    amount = count(cursor, "a number of months")
    cursor.advance()
    if not amount:
        span = cursor.since(first)
        raise ParseError("A window's size cannot be zero.", span=span, fix="Write SIZE 1 MONTH.")
    return months(cursor.since(first), amount, unit)


def _length_ms(cursor: Cursor, what: str) -> int:
    first = cursor.token
    if length_ms := duration_ms(cursor):
        return length_ms
    cause = f"A window's {what} cannot be zero."
    raise ParseError(cause, span=cursor.since(first), fix="Make it at least 1 MILLISECOND.")


def _options(cursor: Cursor) -> dict[str, Any]:
    options: dict[str, Any] = {}
    while not cursor.accept(")"):
        cursor.accept(",")
        first = cursor.token
        phrase = cursor.choose(_OPTIONS)
        field, read = _OPTIONS[phrase]
        if field in options:
            cause = f"This window has {phrase} twice."
            raise ParseError(cause, span=cursor.since(first), fix="Remove one of them.")
        options[field] = read(cursor)
    return options


def _fill_for_ms(cursor: Cursor) -> int:
    return duration_ms(cursor) if cursor.accept("FOR") else DAY_MS


def _offset_ms(cursor: Cursor) -> int:
    if cursor.accept("-"):
        return -duration_ms(cursor)
    cursor.accept("+")
    return duration_ms(cursor)


_OPTIONS: dict[str, tuple[str, Callable[[Cursor], object]]] = {
    "RETENTION": ("retention_ms", duration_ms),
    "GRACE PERIOD": ("grace_ms", duration_ms),
    "IDLE TIMEOUT": ("idle_timeout_ms", duration_ms),
    "REVISE FOR": ("revise_ms", duration_ms),
    "FILL EMPTY": ("fill_for_ms", _fill_for_ms),
    "TIME PER KEY": ("time_per_key", lambda _: True),
    "TIMEZONE": ("timezone", lambda cursor: cursor.string("a time zone such as 'Asia/Seoul'")),
    "OFFSET": ("offset_ms", _offset_ms),
}
