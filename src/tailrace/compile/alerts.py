"""Alerts. The rules are in `operators.alerts`; the loop has only the usual case written out."""

from functools import partial

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.paths import paths_of, paths_read
from tailrace.compile.writer import Consumer, CurrentRow, Writer, present
from tailrace.operators.alerts import PAST_AFTER_MS, SHORTEST_LATE_GAP_MS, Alerts, Rule
from tailrace.operators.silences import Silences
from tailrace.plan.analysis import delay_ms
from tailrace.plan.expressions.describe import describe
from tailrace.plan.steps import Alert, terms_of, window_of
from tailrace.plan.terms import Term

_NULL_KEY = "A BY value is NULL, so it has no episode."


def alert_consumer(
    w: Writer, running: QueryState, name: str, step: Alert, consumer: Consumer
) -> Consumer:
    if step.silent_for is not None:
        return _silence_consumer(w, running, name, step, consumer)
    operator = running.operator(name, partial(Alerts, w.graph.context))
    condition = describe(step.when) if step.when else ""
    rule = Rule(step.for_ms, step.when is None, PAST_AFTER_MS + _usual_delay_ms(step), condition)
    operator.follow(rule, w.graph.guard_of(step))
    alerts, context = w.constant(operator, "alerts"), w.constant(w.graph.context, "context")
    _write_emit(w, w.hook(operator, "emit", ["key", "change"]), step, consumer)
    # A deletion ends an episode only if the row was all there is to its key.
    ends_with_row = step.input.is_table and set(step.partition) == set(step.input.key)

    def write(out: Function, row: CurrentRow) -> None:
        if row.deleted and (step.input.bounds or not ends_with_row):
            return
        row = w.timed(out, row)
        is_due = f"{row.time} >= {alerts}.due_ms and not {context}.is_live"
        out.write(f"if {is_due}: {alerts}.advance({row.time})")
        codes = w.stored(out, step.partition, row)
        with out.when(present(codes), w.skip("bad", _NULL_KEY)):
            key = w.local(out, "key", w.key(step.partition, codes))
            if row.deleted:
                out.write(f"{alerts}.delete({key}, {row.time})")
            else:
                write_record(out, row, key)

    def write_record(out: Function, row: CurrentRow, key: str) -> None:
        time, holds = row.time, w.stored(out, [step.when], row)[0].text if step.when else "True"
        state = w.local(out, "state", f"{w.constant(operator.states, 'states')}.get({key})")
        now, newest = f"{context}.now_ms", f"{state}.newest_ms"
        length, past_after = (
            w.constant(step.for_ms, "length"),
            w.constant(rule.past_after_ms, "past"),
        )
        is_usual = f"{state} is not None and {newest} <= {time} <= {now} and {state}.is_usual"
        if step.when:
            gaps = rule.gap_ms, max(rule.gap_ms, SHORTEST_LATE_GAP_MS)
            short, long = (f"{time} - {newest} < {w.constant(gap, 'gap')}" for gap in gaps)
            no_gap = f"({short} or {long} and {now} - {time} > {past_after})"
            not_due = f"({state}.since_ms is None or {time} - {state}.since_ms < {length})"
            is_plain = f"{holds} is not None" if step.for_ms else f"{holds} is False"
            with out.block(f"if {is_usual} and {no_gap} and {not_due} and {is_plain}"):
                with out.block(f"if {holds}"):
                    out.write(f"{alerts}.hold({key}, {state}, {time}, {values(out, row)})")
                out.write(f"else: {newest} = {time}; {state}.since_ms = None")
        else:
            is_alike = f"{state}.is_live is {context}.is_live"
            with out.block(f"if {is_usual} and {time} - {newest} < {length} and {is_alike}"):
                out.write(f"{newest} = {state}.since_ms = {time}")
                out.write(f"{state}.seen_ms, {state}.arrived_ms = {context}.steady_ms, {now}")
                out.write(f"if {state}.is_live: {state}.is_late = {now} - {time} > {past_after}")
                if step.shown:
                    out.write(f"{state}.values = {values(out, row)}")
        with out.block("else"):
            clears = f"{holds} is False" if step.when else "True"
            if step.clear_when:
                clears = w.stored(out, [step.clear_when], row)[0].text
            out.write(f"{alerts}.take({key}, {time}, {holds}, {clears}, {values(out, row)})")

    values = partial(_shown_values, w, step)
    paths = paths_of(step.input, paths_read(terms_of(step)))
    return Consumer(write=write, paths=paths, needs_time=True, interleaves=True)


def _silence_consumer(
    w: Writer, running: QueryState, name: str, step: Alert, consumer: Consumer
) -> Consumer:
    """SILENT FOR (expression), whose rules are in `operators.silences`."""
    operator = running.operator(name, partial(Silences, w.graph.context))
    operator.guard, operator.sees_every_record = w.graph.guard_of(step), not step.input.is_table
    operator.past_after_ms = PAST_AFTER_MS + _usual_delay_ms(step)
    _write_emit(w, w.hook(operator, "emit", ["key", "change"]), step, consumer)
    take = w.constant(operator.take, "take")

    def write(out: Function, row: CurrentRow) -> None:
        if row.deleted:
            return
        codes = w.stored(out, step.partition, row)
        with out.when(present(codes), w.skip("bad", _NULL_KEY)):
            [length] = w.stored(out, filter(None, [step.silent_for]), row)
            key, values = w.key(step.partition, codes), _shown_values(w, step, out, row)
            out.write(f"{take}({key}, {row.time}, {length.text}, {values})")

    paths = paths_of(step.input, paths_read(terms_of(step)))
    return Consumer(write=write, paths=paths, needs_time=True, interleaves=True)


def _shown_values(w: Writer, step: Alert, out: Function, row: CurrentRow) -> str:
    pairs = zip(step.kept, w.stored(out, step.shown, row), strict=True)
    return "{" + ", ".join(f"{w.constant(s.name, 'name')}: {c.text}" for s, c in pairs) + "}"


def _write_emit(w: Writer, out: Function, step: Alert, consumer: Consumer) -> None:
    state = "'firing' if change.is_firing else 'resolved'"
    texts = state, "change.since_ms", "change.at_ms", "change.is_past"
    values: dict[Term, Code] = w.unpack_key(step.key, "key")
    for slot, text in zip(step.change, texts, strict=True):
        values[slot] = Code(w.local(out, "value", text), nullable=False)
    for slot in step.kept:
        text = f"change.values.get({w.constant(slot.name, 'name')})"
        values[slot] = Code(w.local(out, "value", text))
    w.send(out, consumer, CurrentRow(values, values[step.change[2]].text))


def _usual_delay_ms(step: Alert) -> int:
    """Return how long after its own time a row can come although nothing is behind."""
    if (window := window_of(step.input)) is None:
        return delay_ms(step.input)
    waits = window.size_ms, window.grace_ms, window.idle_timeout_ms, window.delay_ms
    return sum(filter(None, waits))
