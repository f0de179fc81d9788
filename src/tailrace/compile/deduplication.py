"""The loop's side of DEDUPLICATE_BY."""

from collections.abc import Mapping

from tailrace.compile.code import Function
from tailrace.compile.expressions import Code
from tailrace.compile.writer import Flow, Writer, present
from tailrace.operators.deduplication import REACH_MS, Repeats, TimedRepeats
from tailrace.plan.terms import Slot


def write_repeat_test(
    w: Writer, out: Function, operator: Repeats, columns: Mapping[str, Slot], flow: Flow
) -> str:
    """Remember the record in hand, and return the condition that it is no repeat."""
    repeats, time, is_new = w.constant(operator, "repeats"), flow.time, w.name("is_new")
    with out.block(f"if {time} > {repeats}.time_ms"):
        out.write(f"if {time} < {repeats}.due_ms: {repeats}.time_ms = {time}")
        out.write(f"else: {repeats}.advance({time})")
    if isinstance(operator, TimedRepeats) and operator.for_ms > REACH_MS:
        out.write(f"elif {repeats}.time_ms - {time} > {REACH_MS}: {repeats}.has_outreached = True")
    slots = list(columns.values())
    codes = dict(zip(slots, w.stored(out, slots, flow), strict=True))
    # Records with a NULL there cannot be told apart, so none of them counts as a repeat.
    with out.when(present(codes.values()), f"{is_new} = True"):
        if isinstance(operator, TimedRepeats):
            mark = f"hash({codes.pop(columns[operator.column]).text})"
            _write_by_trail(w, out, operator, _key(w, out, codes), time, mark, is_new)
        else:
            key, seen = _key(w, out, codes), w.constant(operator.seen, "seen")
            first = w.local(out, "first", f"{seen}.get({key})")
            out.write(
                f"{is_new} = {first} is None or {repeats}.time_ms - {first} >= {repeats}.for_ms"
            )
            out.write(f"if {is_new}: {seen}[{key}] = {repeats}.time_ms")
    return is_new


def _key(w: Writer, out: Function, codes: Mapping[Slot, Code]) -> str:
    return w.local(out, "key", w.key(list(codes), list(codes.values())))


def _write_by_trail(
    w: Writer, out: Function, operator: TimedRepeats, key: str, time: str, mark: str, is_new: str
) -> None:
    repeats = w.constant(operator, "repeats")
    trail = w.local(out, "trail", f"{w.constant(operator.trails, 'trails')}.get({key})")
    in_order = f"{trail} is not None and {trail}[-3] < {time} <= {repeats}.time_ms"
    with out.when(in_order, f"{is_new} = {repeats}.is_new({key}, {time}, {mark})"):
        out.write(f"{trail}.fromlist([{time}, {mark}, {repeats}.time_ms])")
        out.write(f"{is_new} = True")
