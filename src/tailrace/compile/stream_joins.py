"""The generated code for joins of two streams. The rules are in `operators.stream_joins`."""

from functools import partial

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.joins import JoinInput, halves
from tailrace.compile.paths import identity
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.model.windows import DAY_MS
from tailrace.operators.base import FOREVER
from tailrace.operators.guard import delayed
from tailrace.operators.state_store import StateStore
from tailrace.operators.stream_joins import Side, StreamJoiner
from tailrace.plan import analysis
from tailrace.plan.steps import StreamJoin


def stream_consumers(
    w: Writer, running: QueryState, name: str, step: StreamJoin, consumer: Consumer
) -> list[Consumer]:
    left, right = halves(w, step, consumer)
    joiner = running.operator(name, partial(_stream_joiner, w, running, name, step))
    holds = step.kind != "INNER"
    sides = {left: joiner.left, right: joiner.right}
    for half, side in sides.items():
        if holds and half.outer:
            filled = identity(step) if step.fills_key else []
            half.kept += [slot for slot in filled if slot in consumer.paths]
            w.call(
                w.hook(side, "pad", ["entry"]),
                consumer,
                CurrentRow(half.values("entry"), "entry.time_ms"),
            )

    def write(half: JoinInput, other: JoinInput, out: Function, row: CurrentRow) -> None:
        if row.deleted:
            return
        row, value, key = half.matched(out, w.timed(out, replace(row, direct=False, instant=None)))
        side, time = w.constant(sides[half], "side"), row.time
        with out.block(f"if {value.text} is None"):
            if half.outer:
                w.call(out, consumer, row)
            else:
                out.write(half.unmatched())
        reached = w.name("reached")  # The row's time, capped at the clock.
        is_usual = f"({reached} := {time}) <= {side}.due_ms"
        with out.block(f"elif {is_usual} or ({reached} := {side}.admit({key}, {time})) >= 0"):
            if holds:
                operator = w.constant(joiner, "joiner")
                if joiner.idle_timeout_ms is not None:
                    context = w.constant(w.graph.context, "context")
                    out.write(f"{operator}.seen_at_ms = {context}.steady_ms")
                now = reached
                if step.goes_by_slower_side:
                    now = w.local(out, "now", f"min({reached}, {side}.partner.newest_ms)")
                with out.block(f"if {now} > {operator}.time_ms"):
                    out.write(f"{operator}.time_ms = {now}")
                    out.write(f"if {now} > {operator}.due_ms: {operator}.release({now})")
            entry = w.local(out, "entry", half.entry(row))
            unmatched = w.local(out, "unmatched", "(True)") if half.outer else ""
            missed = w.local(out, "missed", "(False)") if step.holds_rows and other.outer else ""
            probe(half, other, out, row, key, unmatched, missed)
            if half.outer:
                with out.block(f"if {unmatched}"):
                    hold = f"{operator}.hold({side}, {key}, {entry})"
                    if step.holds_rows or step.waits:
                        out.write(hold)
                    else:
                        is_live = f"{w.constant(w.graph.context, 'context')}.is_live"
                        with out.when(is_live, hold):
                            w.call(out, consumer, row)
            _write_storing(w, out, sides[half], key, entry, time, reached, missed)

    def probe(
        half: JoinInput,
        other: JoinInput,
        out: Function,
        row: CurrentRow,
        key: str,
        unmatched: str,
        missed: str,
    ) -> None:
        """Send a row for each match. `missed` is set for a match that has already closed."""
        mine, theirs, time = sides[half], sides[other], row.time
        side, other_side = w.constant(mine, "side"), w.constant(theirs, "side")
        found, match = w.name("found"), w.name("match")
        near = f"{side}.near({found}, {time}) if {found}.__class__ is list else ({found},)"
        back, forward = w.constant(-mine.back_ms, "back"), w.constant(mine.forward_ms, "forward")
        keep = w.constant(theirs.keep_ms, "keep")
        kept = f"{other_side}.{_time_of(theirs)} - {match}.time_ms <= {keep}"
        if theirs.stored is None:
            out.write(f"{found} = {w.constant(theirs.rows, 'rows')}.get({key})")
        else:
            around = f"{w.constant(theirs.stored, 'stored')}.around"
            out.write(f"{found} = {around}({key}, {time} + {back}, {time} + {forward})")
        with (
            out.block(f"if {found} is not None"),
            out.block(f"for {match} in {near}"),
            out.block(f"if {back} <= {match}.time_ms - {time} <= {forward} and {kept}"),
        ):
            w.checkpoint(out)
            later = f"({time} if {time} > {match}.time_ms else {match}.time_ms)"
            joined = CurrentRow({**other.values(match), **row.values}, later)
            if satisfies := half.satisfies(out, joined):
                out.write(f"if not ({satisfies}): continue")
            if missed:
                age = f"{w.constant(joiner, 'joiner')}.time_ms - {match}.time_ms"
                wait = w.constant(theirs.forward_ms + joiner.grace_ms, "wait")
                with out.block(f"if {age} > {wait}"):
                    out.write(f"{missed} = True")
                    out.write(f"if not {other_side}.is_overdue({key}, {match}): continue")
            if holds and other.outer and satisfies:
                out.write(f"{other_side}.stop_waiting({key}, {match})")
            elif holds and other.outer:
                out.write(f"{other_side}.waiting.pop(({key}, {match}.time_ms), None)")
            if unmatched:
                out.write(f"{unmatched} = False")
            w.send(out, consumer, joined)

    return [left.consumer(partial(write, left, right)), right.consumer(partial(write, right, left))]


def _time_of(side: Side) -> str:
    """Return the attribute that `Side.time_ms` would read, which saves a call for most joins."""
    return "time_ms" if side.partner else "newest_ms"


def _write_storing(
    w: Writer,
    out: Function,
    operator: Side,
    key: str,
    entry: str,
    time: str,
    reached: str,
    missed: str,
) -> None:
    side, rows = w.constant(operator, "side"), w.constant(operator.rows, "rows")
    keep = w.constant(operator.keep_ms, "keep")
    out.write(f"if {reached} > {side}.newest_ms: {side}.newest_ms = {reached}")
    is_forgotten = f"{side}.{_time_of(operator)} - {time} > {keep}"
    if missed:
        out.write(f"elif {is_forgotten}: {missed} = True")
        out.write(f"if {missed}: {side}.late({time})")
    else:
        out.write(f"elif {is_forgotten}: {side}.late({time})")
    if operator.journal:
        out.write(f"{w.constant(operator.journal.added, 'journal')}.append(({key}, {entry}))")
    if operator.stored is not None:
        out.write(f"{w.constant(operator.stored, 'stored')}.add({key}, {entry})")
        return
    own = w.name("own")
    with out.block(f"if ({own} := {rows}.setdefault({key}, {entry})) is not {entry}"):
        is_newest = f"{own}.__class__ is list and {own}[-1].time_ms <= {time}"
        out.write(f"if {is_newest}: {own}.append({entry})")
        out.write(f"else: {side}.add({key}, {entry})")
    if operator.keep_ms < FOREVER:
        out.write(f"{w.constant(operator.recent, 'recent')}.append({key})")


def _stream_joiner(
    w: Writer, running: QueryState, name: str, step: StreamJoin, store: StateStore
) -> StreamJoiner:
    grace_ms = step.grace_ms
    held_ms = max(analysis.delay_ms(step.left), analysis.delay_ms(step.right))
    if step.is_unbounded:
        grace_ms = FOREVER
    elif (
        grace_ms is None
        and w.graph.is_in_time_order(step.left)
        and w.graph.is_in_time_order(step.right)
    ):
        grace_ms = 0  # No row is late, so the join need not keep every row to the end.
    elif grace_ms is None:
        grace_ms = FOREVER if w.graph.bounded else max(DAY_MS - step.before_ms - step.after_ms, 0)
    else:  # It waits for the rows that earlier outer joins hold back.
        grace_ms += held_ms
    if step.goes_by_slower_side and step.grace_ms is None and grace_ms < FOREVER:
        are_windows = all(map(analysis.closed_windows_read, (step.left, step.right)))
        grace_ms = held_ms + (0 if are_windows else grace_ms)  # Windows close in order.
    delay_ms = max(w.graph.file_delay_ms(step.left), w.graph.file_delay_ms(step.right))
    left = Side(
        step.before_ms,
        step.after_ms,
        grace_ms,
        delayed(w.graph.guard_of(step.left), delay_ms, grace_ms),
        running.stores(f"{name}:left"),
    )
    right = Side(
        step.after_ms,
        step.before_ms,
        grace_ms,
        delayed(w.graph.guard_of(step.right), delay_ms, grace_ms),
        running.stores(f"{name}:right"),
    )
    if step.goes_by_slower_side:
        left.partner, right.partner = right, left
    is_timed = step.holds_rows and not w.graph.bounded
    # Files are put in time order, so their rows need no grace. A later run may bring more of them.
    wait_ms = grace_ms
    if step.holds_file_rows and not w.graph.bounded:
        wait_ms = held_ms if step.waits else 0
    return StreamJoiner(left, right, wait_ms, step.idle_timeout_ms if is_timed else None, store)
