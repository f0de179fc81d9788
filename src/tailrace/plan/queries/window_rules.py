"""Which WINDOW clauses have a meaning, and the limits that keep a row's work bounded."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from math import gcd

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.model.instants import find_zone
from tailrace.model.windows import DAY_MS, Window, duration_text
from tailrace.operators.base import FOREVER
from tailrace.plan.analysis import delay_ms, passed_on
from tailrace.plan.queries.relations import Side
from tailrace.plan.steps import Step, window_of
from tailrace.plan.terms import Term
from tailrace.sql.statements import WindowClause

MAX_WINDOWS_PER_RECORD = 10_000
MAX_PANES_PER_WINDOW = 100_000
MAX_FILLED_WINDOWS = 100_000

# Mid-January and mid-July of these years show every offset that a zone has in our time.
_SAMPLED_YEARS = range(2020, 2038)

_Faults = Iterator[tuple[str, str]]  # Each is a cause and its fix.


def check_window(clause: WindowClause, over: Side | None, *, emit_final: bool) -> None:
    """Check a WINDOW clause. `over` is the table it reads, if it does not read a stream."""
    for cause, fix in _faults(clause.window, over, emit_final):
        raise AnalysisError(cause, span=clause.span, fix=fix)


def window_over(window: Window, step: Step) -> Window:
    """Return a window with what it inherits from the rows that it reads."""
    if step.is_table and (child := window_of(step)) and child.revise_ms:
        window = replace(window, revise_ms=max(window.revise_ms or 0, child.revisable_ms))
    return replace(window, delay_ms=delay_ms(step))


def window_for_each_start(table: Step, groups: Sequence[Term]) -> Window | None:
    """Return the rollup that a GROUP BY of a table's WINDOWSTART or WINDOWEND stands for.

    Each of its windows holds the start of exactly one window of the table. So a group is final, and
    is forgotten, when that window closes.
    """
    child, bounds = window_of(table), table.bounds or ()
    if child is None or child.kind not in ("TUMBLING", "HOPPING"):
        return None
    if not any(passed_on(term, table) in bounds for term in groups):
        return None
    own = {"grace_ms": None, "idle_timeout_ms": None, "fill_for_ms": None, "revise_ms": None}
    size_ms = child.advance_ms if child.kind == "HOPPING" else child.size_ms
    return window_over(replace(child, kind="TUMBLING", size_ms=size_ms, **own), table)


def until_the_end(window: Window) -> Window:
    """Return a pull query's window, which stays open until the end. So no row is late for it."""
    return replace(
        window,
        grace_ms=FOREVER,
        delay_ms=0,
        retention_ms=None,
        idle_timeout_ms=None,
        revise_ms=None,
        time_per_key=False,
    )


def _faults(window: Window, over: Side | None, emit_final: bool) -> _Faults:
    yield from _length_faults(window)
    if window.kind in ("SESSION", "SLIDING"):
        yield from _unaligned_faults(window, emit_final)
    else:
        yield from _count_faults(window)
        yield from _zone_faults(window)
    if window.revise_ms is not None and not emit_final:
        yield (
            "REVISE FOR has no meaning under EMIT CHANGES, which emits a row for every record.",
            "Use EMIT FINAL or EMIT CHANGES EVERY, or add the time to the GRACE PERIOD.",
        )
    if over is not None:
        yield from _rollup_faults(window, over)


def _length_faults(window: Window) -> _Faults:
    lengths = {
        "A session's gap" if window.kind == "SESSION" else "SIZE": window.size_ms,
        "ADVANCE BY": window.advance_ms,
        "IDLE TIMEOUT": window.idle_timeout_ms,
        "REVISE FOR": window.revise_ms,
        "FILL EMPTY FOR": window.fill_for_ms,
    }
    for name, length_ms in lengths.items():
        if length_ms is not None and length_ms <= 0:
            yield f"{name} must be longer than zero.", "Write at least 1 MILLISECOND."
    if window.advance_ms > window.size_ms:
        yield (
            "ADVANCE BY is longer than SIZE, so some records would be in no window.",
            "Advance by at most the window's size.",
        )
    needed_ms = window.size_ms + (window.grace_ms or 0)
    if window.retention_ms is not None and window.retention_ms < needed_ms:
        yield (
            "RETENTION is shorter than the window and its grace period together.",
            f"Keep windows for at least {duration_text(needed_ms)}.",
        )


def _unaligned_faults(window: Window, emit_final: bool) -> _Faults:
    options = {
        "FILL EMPTY": window.fill_for_ms is not None,
        "REVISE FOR": window.revise_ms is not None,
        "TIMEZONE": window.timezone is not None,
        "OFFSET": window.offset_ms != 0,
    }
    for name in filter(options.get, options):
        yield (
            f"{name} has no meaning for a {window.kind} window, whose bounds come from its rows.",
            f"Remove {name}, or use a TUMBLING or HOPPING window.",
        )
    if window.kind == "SLIDING" and window.idle_timeout_ms is not None and not emit_final:
        yield (
            "IDLE TIMEOUT has no meaning for a SLIDING window that emits each row at once.",
            "Remove IDLE TIMEOUT, or use EMIT FINAL.",
        )


def _count_faults(window: Window) -> _Faults:
    size_ms, advance_ms = window.size_ms, window.advance_ms
    if size_ms > MAX_WINDOWS_PER_RECORD * advance_ms:
        yield (
            f"Each record would be in {-(-size_ms // advance_ms):,} windows; "
            f"the limit is {MAX_WINDOWS_PER_RECORD:,}.",
            "Use a longer ADVANCE BY, or WINDOW SLIDING for one result per record.",
        )
    if (panes := size_ms // gcd(size_ms, advance_ms)) > MAX_PANES_PER_WINDOW:
        yield (
            f"SIZE and ADVANCE BY would cut each window into {panes:,} panes; "
            f"the limit is {MAX_PANES_PER_WINDOW:,}.",
            "Make SIZE a multiple of ADVANCE BY.",
        )
    if (fill_ms := window.fill_for_ms or 0) > MAX_FILLED_WINDOWS * advance_ms:
        yield (
            f"FILL EMPTY would give {fill_ms // advance_ms:,} rows for a key that falls silent; "
            f"the limit is {MAX_FILLED_WINDOWS:,}.",
            f"Write FILL EMPTY FOR {duration_text(MAX_FILLED_WINDOWS * advance_ms)}, or shorter.",
        )


def _zone_faults(window: Window) -> _Faults:
    if window.timezone is None:
        return
    try:
        find_zone(window.timezone)
    except ValueError:
        yield f"There is no time zone '{window.timezone}'.", "Use a name like 'Asia/Seoul'."
    if any(DAY_MS % ms and ms % DAY_MS for ms in (window.size_ms, window.advance_ms)):
        yield (
            "With TIMEZONE, a window's size and advance must divide a day, or be whole days.",
            "Use a length such as 15 MINUTES, 8 HOURS or 7 DAYS, or remove TIMEZONE.",
        )


def _rollup_faults(parent: Window, table: Side) -> _Faults:
    if (child := table.window) is None:
        yield (
            f"WINDOW needs a stream or a windowed table, and {table.name} is a plain table.",
            "Remove WINDOW, or declare a stream over the table's topic and read that.",
        )
    elif parent.kind in ("SESSION", "SLIDING"):
        yield (
            f"A {parent.kind} window cannot roll up the windowed table {table.name}.",
            "Use a TUMBLING or HOPPING window.",
        )
    elif parent.idle_timeout_ms is not None and table.is_derived:
        yield (
            f"IDLE TIMEOUT has no effect on a rollup, whose windows close after those of "
            f"{table.name}.",
            f"Put IDLE TIMEOUT in the WINDOW of {table.name}.",
        )
    elif child.months and not _has_whole_months(parent, child):
        yield (
            f"These windows would cut through the months of {table.name}.",
            "Make SIZE a multiple of those months, with the same TIMEZONE and OFFSET.",
        )
    elif (
        child.kind == "TUMBLING"
        and not child.months
        and any(ms % child.size_ms for ms in _edges(parent, child))
    ):
        yield (
            f"These windows would cut through the windows of {table.name}.",
            f"Make SIZE, ADVANCE BY and OFFSET multiples of its {duration_text(child.size_ms)}, "
            "and give both the same TIMEZONE.",
        )


def _edges(parent: Window, child: Window) -> set[int]:
    """Return the lengths that must be multiples of the child window's size.

    If they are, every bound of a parent window is also a bound of a child window.
    """
    shifts = {0}
    if parent.timezone != child.timezone:
        zones = zip(_utc_offsets(parent.timezone), _utc_offsets(child.timezone), strict=True)
        shifts = {ours - theirs for ours, theirs in zones}
    offsets = {parent.offset_ms - child.offset_ms - shift for shift in shifts}
    return {DAY_MS, *offsets} if parent.months else {parent.size_ms, parent.advance_ms, *offsets}


def _has_whole_months(parent: Window, child: Window) -> bool:
    is_aligned = (parent.timezone, parent.offset_ms) == (child.timezone, child.offset_ms)
    return is_aligned and parent.months > 0 and parent.months % child.months == 0


def _utc_offsets(name: str | None) -> list[int]:
    zone = find_zone(name) if name else UTC
    days = (datetime(year, month, 15, tzinfo=zone) for year in _SAMPLED_YEARS for month in (1, 7))
    return [round((day.replace(tzinfo=UTC) - day).total_seconds() * 1000) for day in days]
