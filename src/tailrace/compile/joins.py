"""The generated code for joins. A stored row holds its time and the values read later."""

from collections.abc import Callable
from functools import lru_cache, partial

from msgspec.structs import replace

from tailrace.compile.code import Function, tuple_of
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.paths import identity, paths_of, paths_read
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.model.types import STRING
from tailrace.model.windows import DAY_MS
from tailrace.operators.base import FOREVER
from tailrace.operators.grids import grid_of
from tailrace.operators.guard import delayed
from tailrace.operators.state_store import StateStore
from tailrace.operators.stored_rows import entry_type
from tailrace.operators.stream_joins import Side, StreamJoiner
from tailrace.operators.table_joins import ForeignKeyJoiner, TableJoiner
from tailrace.plan import analysis
from tailrace.plan.steps import ForeignKeyJoin, Join, Step, StreamJoin, window_of
from tailrace.plan.terms import Term

Write = Callable[[Function, CurrentRow], None]


@lru_cache(maxsize=1024)
def _shared(text: str | None) -> str | None:
    """Return one shared copy of a text, as stored rows mostly repeat a few texts."""
    return text


class JoinInput:
    """One input of a join."""

    def __init__(self, w: Writer, join: Join, step: Step, on: Term, consumer: Consumer) -> None:
        self.w = w
        self.join = join
        self.step = step
        self.on = on
        self.outer = join.kind in ("FULL", "LEFT" if step is join.left else "RIGHT")
        self.kept = paths_of(step, consumer.paths)
        self._reads = [
            *self.kept,
            *paths_read([on]),
            *(identity(step) if step.is_table else step.bounds or ()),
        ]

    def consumer(self, write: Write, needs_time: bool = True) -> Consumer:
        paths = list(dict.fromkeys(self._reads))
        return Consumer(write=write, paths=paths, needs_time=needs_time, interleaves=True)

    def matched(self, out: Function, row: CurrentRow) -> tuple[CurrentRow, Code, str]:
        """Evaluate this side of ON. Return the row with the join's key, the value and its key."""
        value = self.w.expressions.store(out, self.on, row.values)
        bounds = [self.w.expressions.code(slot, row.values) for slot in self.step.bounds or ()]
        key = self.w.key([self.on], [value])
        if bounds:
            # A time window is matched by its start alone, so that windows of two sizes can match.
            window = window_of(self.step)
            named = bounds if window is None or window.kind == "SESSION" else bounds[:1]
            key = tuple_of([key, *(code.text for code in named)])
        if not isinstance(self.join, ForeignKeyJoin):
            row = row.adding(zip(identity(self.join), [value, *bounds], strict=False))
        return row, value, self.w.local(out, "key", key)

    def entry(self, row: CurrentRow, *more: str) -> str:
        values = (
            f"{self.w.constant(_shared, 'shared')}({text})" if path.type == STRING else text
            for path, text in zip(self.kept, self.w.texts(self.kept, row), strict=True)
        )
        entry = tuple_of([row.time, *values, *more])
        if isinstance(self.join, StreamJoin):
            return self.w.constant(entry_type(len(self.kept)), "Entry") + entry
        return entry

    def values(self, entry: str, *, optional: bool = False) -> dict[Term, Code]:
        field = "{}.c{}" if isinstance(self.join, StreamJoin) else "{}[{}]"
        texts = [field.format(entry, place) for place, _ in enumerate(self.kept, 1)]
        if optional:
            texts = [f"({entry} and {text})" for text in texts]
        return {path: Code(text) for path, text in zip(self.kept, texts, strict=True)}

    def unmatched(self) -> str:
        return self.w.skip("bad", "The join key is NULL, so the record can match nothing.")


def _halves(w: Writer, step: Join, consumer: Consumer) -> tuple[JoinInput, JoinInput]:
    return JoinInput(w, step, step.left, step.left_on, consumer), JoinInput(
        w, step, step.right, step.right_on, consumer
    )


def table_consumers(
    w: Writer, running: QueryState, name: str, step: Join, consumer: Consumer
) -> list[Consumer]:
    left, right = _halves(w, step, consumer)
    foreign = isinstance(step, ForeignKeyJoin)
    operator = running.operator(
        name, partial(ForeignKeyJoiner if foreign else TableJoiner, step.kind)
    )
    joiner = w.constant(operator, "joiner")
    result_key = w.unpack_key(step.key, "key[0]" if step.bounds else "key")
    if step.bounds:
        window = window_of(step)
        assert window is not None
        end = (
            "key[2]"
            if window.kind == "SESSION"
            else f"{w.constant(grid_of(window).end, 'end')}(key[1])"
        )
        result_key |= {step.bounds[0]: Code("key[1]"), step.bounds[1]: Code(end)}
    out = w.hook(operator, "emit", ["key", "left", "right", "time"])
    values = left.values("left", optional=right.outer) | right.values("right", optional=left.outer)
    w.send(out, consumer, CurrentRow(values | result_key, "time"))
    w.call(
        w.hook(operator, "delete", ["key", "time"]), consumer, CurrentRow(result_key, "time", True)
    )

    def write(half: JoinInput, out: Function, row: CurrentRow) -> None:
        row = w.timed(out, row)
        if foreign and half is left:
            key = w.key_in(step.left.key, row)
            entry = "None" if row.deleted else half.entry(row, half.matched(out, row)[2])
        else:
            key = half.matched(out, row)[2]
            entry = "None" if row.deleted else half.entry(row)
        side = "left" if half is left else "right"
        out.write(f"{joiner}.put_{side}({key}, {entry}, {row.time})")

    return [half.consumer(partial(write, half)) for half in (left, right)]


def stream_consumers(
    w: Writer, running: QueryState, name: str, step: StreamJoin, consumer: Consumer
) -> list[Consumer]:
    left, right = _halves(w, step, consumer)
    joiner = running.operator(name, partial(_stream_joiner, w, running, name, step))
    holds = step.kind != "INNER"
    sides = {left: joiner.left, right: joiner.right}
    for half, side in sides.items():
        if holds and half.outer:
            half.kept += [slot for slot in identity(step) if slot in consumer.paths]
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
                with out.block(f"if {reached} > {operator}.time_ms"):
                    out.write(f"{operator}.time_ms = {reached}")
                    out.write(f"if {reached} > {operator}.due_ms: {operator}.release({reached})")
            entry = w.local(out, "entry", half.entry(row))
            unmatched = w.local(out, "unmatched", "(True)") if half.outer else ""
            missed = w.local(out, "missed", "(False)") if step.holds_rows and other.outer else ""
            probe(half, other, out, row, key, unmatched, missed)
            if half.outer:
                with out.block(f"if {unmatched}"):
                    hold = f"{operator}.hold({side}, {key}, {entry})"
                    if step.holds_rows:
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
        kept = f"{other_side}.newest_ms - {match}.time_ms <= {w.constant(theirs.keep_ms, 'keep')}"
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
            if missed:
                age = f"{w.constant(joiner, 'joiner')}.time_ms - {match}.time_ms"
                wait = w.constant(theirs.forward_ms + joiner.grace_ms, "wait")
                with out.block(f"if {age} > {wait}"):
                    out.write(f"{missed} = True")
                    out.write(f"if not {other_side}.is_overdue({key}, {match}): continue")
            if holds and other.outer:
                out.write(f"{other_side}.waiting.pop(({key}, {match}.time_ms), None)")
            if unmatched:
                out.write(f"{unmatched} = False")
            later = f"({time} if {time} > {match}.time_ms else {match}.time_ms)"
            w.send(out, consumer, CurrentRow({**other.values(match), **row.values}, later))

    return [left.consumer(partial(write, left, right)), right.consumer(partial(write, right, left))]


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
    is_forgotten = f"{side}.newest_ms - {time} > {keep}"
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
    out.write(f"if {rows}.setdefault({key}, {entry}) is not {entry}: {side}.add({key}, {entry})")
    if operator.keep_ms < FOREVER:
        out.write(f"{w.constant(operator.recent, 'recent')}.append({key})")


def _stream_joiner(
    w: Writer, running: QueryState, name: str, step: StreamJoin, store: StateStore
) -> StreamJoiner:
    grace_ms = step.grace_ms
    if (
        grace_ms is None
        and w.graph.is_in_time_order(step.left)
        and w.graph.is_in_time_order(step.right)
    ):
        grace_ms = 0  # No row is late, so the join need not keep every row to the end.
    elif grace_ms is None:
        grace_ms = FOREVER if w.graph.bounded else max(DAY_MS - step.before_ms - step.after_ms, 0)
    else:  # It waits for the rows that earlier outer joins hold back.
        grace_ms += max(analysis.delay_ms(step.left), analysis.delay_ms(step.right))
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
    is_timed = step.holds_rows and not w.graph.bounded
    # Files are put in time order, so their rows need no grace. A later run may bring more of them.
    wait_ms = 0 if step.holds_file_rows and not w.graph.bounded else grace_ms
    return StreamJoiner(left, right, wait_ms, step.idle_timeout_ms if is_timed else None, store)
