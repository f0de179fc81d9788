"""The generated code for DEDUPLICATE_BY. Its state is in `operators.deduplication`."""

from collections.abc import Mapping

from tailrace.compile.code import Function
from tailrace.compile.expressions import Code
from tailrace.compile.writer import CurrentRow, Writer, present
from tailrace.operators.deduplication import USUAL_DELAY_MS, Deduplicator, TimedDeduplicator
from tailrace.plan.terms import Slot


def write_duplicate_test(
    w: Writer, out: Function, operator: Deduplicator, columns: Mapping[str, Slot], row: CurrentRow
) -> str:
    """Write the code that remembers a record. Return the condition that it is not a duplicate."""
    dedup, time, is_new = w.constant(operator, "dedup"), row.time, w.name("is_new")
    with out.block(f"if {time} > {dedup}.time_ms"):
        out.write(f"if {time} < {dedup}.due_ms: {dedup}.time_ms = {time}")
        out.write(f"else: {dedup}.advance({time})")
    if isinstance(operator, TimedDeduplicator) and operator.for_ms > USUAL_DELAY_MS:
        out.write(
            f"elif {dedup}.time_ms - {time} > {USUAL_DELAY_MS}: {dedup}.saw_old_record = True"
        )
    slots = list(columns.values())
    codes = dict(zip(slots, w.stored(out, slots, row), strict=True))
    # Records with a NULL there cannot be told apart, so none of them counts as a repeat.
    with out.when(present(codes.values()), f"{is_new} = True"):
        if isinstance(operator, TimedDeduplicator):
            mark = f"hash({codes.pop(columns[operator.column]).text})"
            _write_by_timeline(w, out, operator, _key(w, out, codes), time, mark, is_new)
        else:
            key, seen = _key(w, out, codes), w.constant(operator.seen, "seen")
            first = w.local(out, "first", f"{seen}.get({key})")
            is_old = f"{dedup}.time_ms - {first} >= {dedup}.for_ms"  # It saves most calls.
            has_expired = f"{is_old} and {dedup}.has_expired({first}, {time})"
            out.write(f"{is_new} = {first} is None or ({has_expired})")
            out.write(f"if {is_new}: {seen}[{key}] = {dedup}.time_ms")
    return is_new


def _key(w: Writer, out: Function, codes: Mapping[Slot, Code]) -> str:
    return w.local(out, "key", w.key(list(codes), list(codes.values())))


def _write_by_timeline(
    w: Writer,
    out: Function,
    operator: TimedDeduplicator,
    key: str,
    time: str,
    mark: str,
    is_new: str,
) -> None:
    dedup = w.constant(operator, "dedup")
    timeline = w.local(out, "timeline", f"{w.constant(operator.timelines, 'timelines')}.get({key})")
    in_order = f"{timeline} is not None and {timeline}[-3] < {time} <= {dedup}.time_ms"
    with out.when(in_order, f"{is_new} = {dedup}.is_new({key}, {time}, {mark})"):
        out.write(f"{timeline}.fromlist([{time}, {mark}, {dedup}.time_ms])")
        out.write(f"{is_new} = True")
