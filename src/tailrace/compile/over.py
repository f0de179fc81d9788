"""OVER with ORDER BY. The rules are in `operators.over` and `operators.reordering`.

The loop has the usual case written out: a row that is in order, and that waits for no other.
"""

from functools import partial
from math import inf

from tailrace.compile.code import Function, tuple_of
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import NONE, Code
from tailrace.compile.frames import FrameWriter, frames_of
from tailrace.compile.paths import paths_of, paths_read
from tailrace.compile.sorting import sort_key
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.operators import over
from tailrace.operators.frames import GROUP, RANK, ROW, TIME
from tailrace.operators.reordering import Reordering, Waits
from tailrace.plan.analysis import delay_ms
from tailrace.plan.steps import Over, terms_of
from tailrace.plan.terms import Term

_RANKS = {"ROW_NUMBER": ROW, "DENSE_RANK": GROUP, "RANK": RANK}


def over_consumer(
    w: Writer, running: QueryState, name: str, step: Over, consumer: Consumer
) -> Consumer:
    writer = _OverWriter(w, running, name, step, consumer)
    paths = list(dict.fromkeys([*writer.kept, *paths_read(terms_of(step))]))
    before = Consumer(write=writer.write, paths=paths, needs_time=True, interleaves=True)
    if writer.reordering is not None and step.time is not None:
        before.close_listeners = [writer.reordering.release]
    return before


class _OverWriter:
    def __init__(
        self, w: Writer, running: QueryState, name: str, step: Over, consumer: Consumer
    ) -> None:
        self.w, self.step, self.consumer = w, step, consumer
        self.reordering = None
        if not step.is_sorted:  # It is made first, so that it finishes first.
            make = partial(Reordering, _waits(w, step), w.graph.guard_of(step))
            self.reordering = running.operator(f"{name}:order", make)
        groups = frames_of(step)
        frames = [frame for frame, _ in groups]
        self.over = running.operator(name, partial(over.Over, frames, w.graph.context))
        self.arguments: list[Term] = []
        self.frames = [
            FrameWriter(w, running, f"{name}:history{at}", frame, groups[at][1], self.arguments)
            for at, frame in enumerate(self.over.frames)
        ]
        self.kept = paths_of(step.input, consumer.paths)
        self.slots = [call.slot for _, calls in groups for call in calls]
        results = self._results("item", [Code(f"results[{at}]") for at in range(len(self.slots))])
        values: dict[Term, Code] = {p: Code(f"values[{at}]") for at, p in enumerate(self.kept)}
        emit = w.hook(self.over, "emit", ["item", "values", "results"])
        w.send(emit, consumer, CurrentRow(values | results, f"item[{TIME}]"))
        if self.reordering is not None:
            self.reordering.over = self.over
            late = w.hook(self.reordering, "emit_late", ["time", "values"])
            w.call(late, consumer, CurrentRow(values | dict.fromkeys(results, NONE), "time"))

    def _results(self, item: str, codes: list[Code]) -> dict[Term, Code]:
        ranks = ((slot, Code(f"{item}[{_RANKS[name]}]", False)) for name, slot in self.step.ranks)
        return dict([*ranks, *zip(self.slots, codes, strict=True)])

    def write(self, out: Function, row: CurrentRow) -> None:
        if row.deleted:
            return
        w, step = self.w, self.step
        row = w.timed(out, row)
        key = w.local(out, "key", w.key(step.partition, w.stored(out, step.partition, row)))
        arguments = w.stored(out, self.arguments, row)
        data = tuple_of([row.time, *(code.text for code in arguments)])
        values, rows = tuple_of(w.texts(self.kept, row)), w.constant(self.over, "over")
        if self.reordering is None:
            order = w.local(out, "order", tuple_of(sort_key(w, out, step.by, row)))
            partition = w.local(out, "partition", f"{rows}.partition({key})")
            if not step.looks_ahead and all(frame.unit == "ROWS" for frame, _ in step.calls):
                self._write_at_once(out, row, partition, key, order, arguments)
                return
            value = _value(w, out, step, row)
            out.write(f"{rows}.push({partition}, {order}, {value}, {data}, {values})")
            out.write(f"{rows}.release({partition}, {key}, False)")
            return
        time = row.time if step.time is None else w.texts([step.time], row)[0]
        order = w.local(out, "order", tuple_of([time, *sort_key(w, out, step.by[1:], row)]))
        reordering, waits = w.constant(self.reordering, "reordering"), self.reordering.waits
        take = f"{reordering}.take({time}, ({order}, {key}, {data}, {values}))"
        if step.looks_ahead or waits.live_ms is not None:
            out.write(take)
            return
        context, guard = w.constant(w.graph.context, "context"), f"{reordering}.guard"
        partitions = w.constant(self.over.partitions, "partitions")
        partition = w.local(out, "partition", f"{partitions}.get({key})")
        is_usual = (
            f"{partition} is not None and {partition}.newest[2] <= {time} <= {context}.now_ms"
        )
        is_usual += f" and {time} <= {guard}.ceiling_ms"
        if waits.file_ms is not None:
            is_usual += f" and {context}.is_live and not {reordering}.timers.times"
        with out.when(is_usual, take):
            out.write(f"{partition}.time_ms = {time}")
            self._write_at_once(out, row, partition, key, order, arguments)

    def _write_at_once(
        self,
        out: Function,
        row: CurrentRow,
        partition: str,
        key: str,
        order: str,
        arguments: list[Code],
    ) -> None:
        """Write what `Over.push` and `Over.release` do for a row that does not wait."""
        w = self.w
        newest = w.local(out, "newest", f"{partition}.newest")
        number = w.local(out, "number", f"{newest}[{ROW}] + 1")
        item, data = w.name("item"), ", ".join([row.time, *(code.text for code in arguments)])
        peer = f"{item} = ({number}, {newest}[{GROUP}], {row.time}, {newest}[{RANK}], {data})"
        with out.when(f"{order} != {partition}.order", peer):
            out.write(f"{item} = ({number}, {newest}[{GROUP}] + 1, {row.time}, {number}, {data})")
        out.write(f"{partition}.newest, {partition}.order = {item}, {order}")
        codes: list[Code] = []
        for place, frame in enumerate(self.frames):
            state = w.local(out, "state", f"{partition}.frames[{place}]")
            codes += frame.move_to(out, state, key, item, row.time, arguments)
        results = self._results(item, codes).items()
        w.send(out, self.consumer, CurrentRow(row.values, row.time).adding(results))


def _waits(w: Writer, step: Over) -> Waits:
    """Rows also wait for as long as an outer join before this step may hold one of them back."""
    held_ms, file_held_ms = delay_ms(step.input), w.graph.file_delay_ms(step.input)
    if step.time is not None:  # Windows come in order, and wait only for their peers.
        return Waits(0, 0, None)
    if step.grace_ms is not None:
        wait_ms = step.grace_ms + held_ms
        return Waits(wait_ms, wait_ms + file_held_ms, step.idle_timeout_ms)
    file_ms = held_ms + file_held_ms or (0 if step.has_peers else None)
    return Waits(held_ms or None, file_ms, step.idle_timeout_ms)


def _value(w: Writer, out: Function, step: Over, row: CurrentRow) -> str:
    """Return the code for the number that RANGE measures. It never falls from row to row."""
    if not any(frame.unit == "RANGE" for frame, _ in step.calls):
        return "0"
    by, highest = step.by[0], w.constant(inf, "inf")
    value, sign = w.stored(out, [by.term], row)[0].text, "-" * by.descending
    number = f"{sign}({value} if {value} == {value} else {highest})"
    return f"({'-' * by.nulls_first}{highest} if {value} is None else {number})"
