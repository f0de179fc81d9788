"""Connects holding steps with the later steps that wait for them: see `operators.progress`.

This is done once a step has its operators. A step that holds nothing back, or that nobody waits
for, gets no code from here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.operators.base import FOREVER
from tailrace.operators.progress import Announcer, Progress, ProgressGuard, ProgressListener
from tailrace.plan import analysis
from tailrace.plan.steps import Aggregate, Over, Rekey, Step, StreamJoin, inputs


def with_progress(
    w: Writer, running: QueryState, step: Step, after: Consumer, consumers: list[Consumer]
) -> list[Consumer]:
    """Return the consumers of a step's inputs, made to announce progress and to listen for it."""
    if w.graph.reads_rows_once:
        return consumers
    name, announce = running.step_ids[id(step)], None
    listeners = [] if step.is_table else after.progress_listeners
    # It is made before the announcer, so that a tick of the clock reaches it first.
    progress = _progress_of(w, running, name, step)
    if listeners and w.graph.is_holding(running, step):
        announcer = running.operator(f"{name}:announcer", Announcer)
        announcer.name, announcer.listeners = f"{running.id} {name}", listeners
        announce = announcer.announce
        if isinstance(step, Rekey):
            consumers = [_announcing_windows(running, step, announcer, consumers[0])]
        else:
            consumers = [_announcing(w, running, step, announcer, each) for each in consumers]
    elif isinstance(unheard := running.operators.get(f"{name}:announcer"), Announcer):
        unheard.listeners = ()
    if progress is not None:
        progress.on_rise = _catching_up(_operator(running, step), step, progress, announce)
        listeners = list[ProgressListener]((progress.move, *listeners))
    if not (listeners or after.progress_listeners):
        return consumers
    return [replace(each, progress_listeners=listeners) for each in consumers]


def _operator(running: QueryState, step: Step) -> Any:
    """Return the operator that has a step's stream time."""
    return running.operators[running.step_ids[id(step)] + ":order" * isinstance(step, Over)]


def _progress_of(w: Writer, running: QueryState, name: str, step: Step) -> Progress | None:
    is_window = isinstance(step, Aggregate) and step.window and not step.input.is_table
    is_over = isinstance(step, Over) and step.goes_by_stream_time
    if not (is_window or is_over or isinstance(step, StreamJoin)):
        return None
    awaited = w.graph.awaited_steps(running, step)
    if not awaited and f"{name}:progress" not in running.operators:
        return None
    operator = _operator(running, step)
    if isinstance(step, StreamJoin):
        guarded = [operator.left, operator.right]
        waits_for_good = operator.left.keep_ms >= FOREVER - 1
    else:
        guarded = [operator if is_over else operator.rules]
        waits_for_good = not is_over and operator.rules.grace_ms >= FOREVER
    file_delay_ms = max(map(w.graph.file_delay_ms, inputs(step)))
    if waits_for_good or file_delay_ms >= FOREVER:
        return None
    progress = running.operator(f"{name}:progress", partial(Progress, w.graph.context))
    progress.wait_for(awaited, 0 if is_over else file_delay_ms)  # An OVER adds it to its wait.
    progress.on_fall = operator.recheck
    for place, each in enumerate(guarded):
        if not isinstance(each.guard, ProgressGuard):
            each.guard = ProgressGuard(each.guard, progress, place)
    if is_over:
        operator.waits = replace(operator.waits, file_ms=operator.waits.file_ms or 0)
    return progress


def _catching_up(
    operator: Any, step: Step, progress: Progress, announce: Callable[[], None] | None
) -> Callable[[], None]:
    """Return the function that moves a step on to the times that the cap had kept it from."""

    is_join, is_over = isinstance(step, StreamJoin), isinstance(step, Over)
    # Under TIME PER KEY, a key moves on only with its next record.
    is_window = isinstance(step, Aggregate) and step.window and not step.window.time_per_key

    def catch_up() -> None:
        cap_ms, (time_ms, right_ms) = progress.cap_ms, progress.newest
        time_ms = time_ms if time_ms < cap_ms else cap_ms
        if is_join:
            operator.catch_up(time_ms, right_ms if right_ms < cap_ms else cap_ms)
        elif is_over:
            operator.catch_up(time_ms)
        elif is_window and time_ms >= 0:
            operator.newest_ms = max(operator.newest_ms, time_ms)  # A silence counts from it.
            operator.advance(time_ms)
        if cap_ms >= FOREVER:  # A silence has lifted the cap, so the step's own timeout is due.
            operator.idle(progress.context.steady_ms)
        if announce is not None:
            announce()

    return catch_up


def _announcing(
    w: Writer, running: QueryState, step: Step, announcer: Announcer, consumer: Consumer
) -> Consumer:
    """Have a join or an OVER announce its stream time after each row that has moved it."""
    operator = _operator(running, step)
    time = "time_ms" if isinstance(step, StreamJoin) else "stream_time_ms"
    announcer.read_time = partial(getattr, operator, time)

    def write(out: Function, row: CurrentRow) -> None:
        consumer.write(out, row)
        own = w.constant(announcer, "announcer")
        has_moved = f"{w.constant(operator, 'holding')}.{time} > {own}.time_ms"
        if not analysis.holds_back(step):
            has_moved += f" and not {w.constant(w.graph.context, 'context')}.is_live"
        out.write(f"if {has_moved}: {own}.announce()")

    return replace(consumer, write=write)


def _announcing_windows(
    running: QueryState, step: Rekey, announcer: Announcer, consumer: Consumer
) -> Consumer:
    """Have windows announce their progress whenever some have closed."""
    aggregate, delay_ms, time_ms = analysis.origin(step.input), analysis.delay_ms(step), -1
    assert aggregate is not None
    window = aggregate.window
    assert window is not None

    def close(before_ms: int) -> None:
        nonlocal time_ms
        time_ms = before_ms + delay_ms - 1  # A window's row is dated no earlier than its start.
        if window.kind == "SESSION" and not window.time_per_key:
            time_ms = _operator(running, aggregate).time_ms  # It is dated at its end.
        announcer.announce()

    announcer.read_time = lambda: time_ms
    return replace(consumer, close_listeners=[*consumer.close_listeners, close], interleaves=True)
