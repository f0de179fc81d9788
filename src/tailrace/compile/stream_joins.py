"""The generated code for joins of two streams. The rules are in `operators.stream_joins`."""

from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.joins import JoinInput, halves
from tailrace.compile.paths import identity, paths_read
from tailrace.compile.stream_joiners import stream_joiner
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.operators.base import FOREVER
from tailrace.operators.join_sides import Side
from tailrace.operators.stream_joins import JoinerInMemory
from tailrace.plan.steps import StreamJoin
from tailrace.plan.terms import and_operands, is_volatile


def stream_consumers(
    w: Writer, running: QueryState, name: str, step: StreamJoin, consumer: Consumer
) -> list[Consumer]:
    left, right = halves(w, step, consumer)
    joiner = running.operator(name, partial(stream_joiner, w, running, name, step, left, right))
    holds, is_in_memory = step.kind != "INNER", isinstance(joiner, JoinerInMemory)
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
        with out.block(f"elif {is_usual} or ({reached} := {side}.admit({time})) >= 0"):
            if holds:
                operator = w.constant(joiner, "joiner")
                if joiner.idle_timeout_ms is not None:
                    context = w.constant(w.graph.context, "context")
                    out.write(f"{operator}.seen_at_ms = {context}.steady_ms")
                with out.block(f"if {reached} > {operator}.time_ms"):
                    out.write(f"{operator}.time_ms = {reached}")
                    out.write(f"if {reached} > {operator}.due_ms: {operator}.release({reached})")
            newest = f"{w.constant(sides[other], 'side')}.newest_ms"
            is_behind = f"{newest} - {time} > {side}.slack_ms and {side}.unpack_matches({time})"
            if sides[other].keep_ms >= sides[half].back_ms:  # The slack is then never negative.
                is_behind = f"{newest} > {time} and {is_behind}"
            missed = w.local(out, "missed", is_behind)
            with out.when(_may_pass(w, step, half, other, consumer, row)):
                match_and_store(half, other, out, row, key, missed)
            _write_passing_time(w, out, sides[half], time, reached, missed)

    def match_and_store(
        half: JoinInput, other: JoinInput, out: Function, row: CurrentRow, key: str, missed: str
    ) -> None:
        mine = sides[half]
        # Equal texts are shared to save memory, which does not pay for rows that are soon packed.
        entry = w.local(out, "entry", half.entry(row, shares_texts=mine.recent.unpacked_ms > 0))
        unmatched = w.local(out, "unmatched", "(True)") if half.outer else ""
        probe(half, other, out, row, key, unmatched, missed)
        if half.outer:
            with out.block(f"if {unmatched}"):
                side = w.constant(mine, "side")
                hold = f"{w.constant(joiner, 'joiner')}.hold({side}, {key}, {entry})"
                if is_in_memory:
                    held = f"{w.constant(mine.unmatched, 'unmatched')}[{entry}] = {key}"
                    hold = f"if {row.time} >= {side}.unhurried_ms: {held}\nelse: {hold}"
                if step.holds_rows or step.waits:
                    out.write(hold)
                else:
                    is_live = f"{w.constant(w.graph.context, 'context')}.is_live"
                    with out.when(is_live, hold):
                        w.call(out, consumer, row)
        _write_storing(w, out, mine, key, entry, row.time)

    def probe(
        half: JoinInput,
        other: JoinInput,
        out: Function,
        row: CurrentRow,
        key: str,
        unmatched: str,
        missed: str,
    ) -> None:
        """Send a row for each match. `missed` is true if one may be forgotten, or has closed."""
        mine, theirs, time = sides[half], sides[other], row.time
        side, other_side = w.constant(mine, "side"), w.constant(theirs, "side")
        found, match = w.name("found"), w.name("match")
        back, forward = w.constant(-mine.back_ms, "back"), w.constant(mine.forward_ms, "forward")
        if theirs.stored is None:
            lookup = f"{w.constant(theirs.recent.index, 'rows')}.get({key})"
            if theirs.recent.log:
                low = w.name("low")
                is_later = f"({low} := {time} + {back}) > {other_side}.newest_ms"
                search = f"None if {is_later} else {other_side}.search_log({key}, {low})"
                lookup += f" if {w.constant(theirs.recent, 'recent')}.log is None else {search}"
            out.write(f"{found} = {lookup}")
        else:
            around = f"{w.constant(theirs.stored, 'stored')}.around"
            out.write(f"{found} = {around}({key}, {time} + {back}, {time} + {forward})")
        pair = partial(write_pair, half, other, out, row, key, unmatched, missed)
        with out.block(f"if {found} is not None"):
            # Most keys have a single row, and a loop over it would take a twentieth of the time.
            near = f"{side}.near({found}, {time})"
            with out.block(f"if type({found}) is list"), out.block(f"for {match} in {near}"):
                w.checkpoint(out)
                pair(match)
            if theirs.stored is None:
                with out.block(f"elif {back} <= {found}.time_ms - {time} <= {forward}"):
                    pair(found)

    def write_pair(
        half: JoinInput,
        other: JoinInput,
        out: Function,
        row: CurrentRow,
        key: str,
        unmatched: str,
        missed: str,
        match: str,
    ) -> None:
        """Send the row of two that are near enough in time, if the rest of ON allows it."""
        theirs, time = sides[other], row.time
        other_side, keep = w.constant(theirs, "side"), w.constant(theirs.keep_ms, "keep")
        later = f"({time} if {time} > {match}.time_ms else {match}.time_ms)"
        joined = CurrentRow({**other.values(match), **row.values}, later)
        with ExitStack() as tests:
            is_kept = f"not {missed} or {other_side}.newest_ms - {match}.time_ms <= {keep}"
            tests.enter_context(out.when(is_kept))
            tests.enter_context(out.when(satisfies := half.satisfies(out, joined)))
            if (step.holds_rows or step.waits) and other.outer:
                age = f"{w.constant(joiner, 'joiner')}.time_ms - {match}.time_ms"
                wait = w.constant(theirs.forward_ms + joiner.grace_ms, "wait")
                is_closed = w.local(out, "is_closed", f"{age} > {wait}")
                out.write(f"if {is_closed}: {missed} = True")
                is_overdue = f"not {is_closed} or {other_side}.is_overdue({key}, {match})"
                tests.enter_context(out.when(is_overdue if step.holds_rows else ""))
            if other.outer and is_in_memory:
                out.write(f"{w.constant(theirs.unmatched, 'unmatched')}.pop({match}, None)")
            elif other.outer and satisfies:
                out.write(f"{other_side}.stop_waiting({key}, {match})")
            elif other.outer:
                out.write(f"{other_side}.waiting.pop(({key}, {match}.time_ms), None)")
            if unmatched:
                out.write(f"{unmatched} = False")
            w.send(out, consumer, joined)

    return [left.consumer(partial(write, left, right)), right.consumer(partial(write, right, left))]


def _may_pass(
    w: Writer,
    step: StreamJoin,
    half: JoinInput,
    other: JoinInput,
    consumer: Consumer,
    row: CurrentRow,
) -> str:
    """Return the code for those parts of the WHERE after an inner join that read only this side.

    A row that fails them gives no result, so it is neither matched nor stored. It still moves time.
    """
    where = consumer.only_passing
    if where is None or where.input is not step or step.kind != "INNER":
        return ""
    own = set(half.kept) - set(other.kept)
    terms = (term for term in and_operands(where.condition) if not is_volatile(term))
    codes = (w.expressions.test(t, row.values) for t in terms if own.issuperset(paths_read([t])))
    return " and ".join(code.text for code in codes if not code.can_fail)


def _write_passing_time(
    w: Writer, out: Function, operator: Side, time: str, reached: str, missed: str
) -> None:
    side = w.constant(operator, "side")
    keep = w.constant(operator.keep_ms, "keep")
    out.write(f"if {reached} > {side}.newest_ms: {side}.newest_ms = {reached}")
    is_forgotten = f"{side}.newest_ms - {time} > {keep}"
    out.write(f"elif {is_forgotten}: {missed} = True")
    out.write(f"if {missed}: {side}.late({time})")


def _write_storing(
    w: Writer, out: Function, operator: Side, key: str, entry: str, time: str
) -> None:
    if operator.journal:
        out.write(f"{w.constant(operator.journal.added, 'journal')}.append(({key}, {entry}))")
    if operator.stored is not None:
        out.write(f"{w.constant(operator.stored, 'stored')}.add({key}, {entry})")
        return
    own, recent = w.name("own"), operator.recent
    rows = w.constant(recent.index, "rows")
    if recent.log:
        log = w.name("log")
        with out.block(f"if ({log} := {w.constant(recent, 'recent')}.log) is not None"):
            out.write(f"{log}.keys.append({key}); {log}.entries.append({entry})")
    test = "elif" if recent.log else "if"
    with out.block(f"{test} ({own} := {rows}.setdefault({key}, {entry})) is not {entry}"):
        is_newest = f"type({own}) is list and {own}[-1].time_ms <= {time}"
        out.write(f"if {is_newest}: {own}.append({entry})")
        out.write(f"else: {w.constant(recent, 'recent')}.add({key}, {entry})")
    if operator.keep_ms < FOREVER:
        out.write(f"else: {w.constant(recent.new_keys, 'new_keys')}.append({key})")
