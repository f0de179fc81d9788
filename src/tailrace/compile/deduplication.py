"""The generated code for DEDUPLICATE_BY. Its state is in `operators.deduplication`."""

from collections.abc import Mapping

from tailrace.compile.code import Function
from tailrace.compile.expressions import Code
from tailrace.compile.writer import CurrentRow, Writer, present
from tailrace.model.types import DOUBLE
from tailrace.operators.deduplication import USUAL_DELAY_MS, Deduplicator, TimedDeduplicator
from tailrace.operators.repeated_records import FULL_TAIL, RepeatedRecords, digest_of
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


def write_repeat_test(
    w: Writer,
    out: Function,
    operator: RepeatedRecords,
    columns: Mapping[str, Slot],
    row: CurrentRow,
) -> str:
    """The same, for DEDUPLICATE_BY='*'. The loop takes a record that is its series' newest."""
    rule, repeats, time = operator.rule, w.constant(operator, "repeats"), row.time
    codes = dict(zip(columns, w.stored(out, list(columns.values()), row), strict=True))
    series = [columns[name] for name in rule.series or ()]
    is_new, has_time = (
        w.name("is_new"),
        f"{codes.pop(rule.unless).text} is None" if rule.unless else "",
    )
    rest = {name: code.text for name, code in codes.items() if columns[name] not in series}
    out.write(f"{is_new} = True")
    with out.when(has_time):
        key = w.local(out, "key", w.key_in(series, row))
        mark = w.local(out, "mark", _mark(w, rest, columns))
        out.write(
            f"if not {repeats}.low_ms <= {time} < {repeats}.high_ms: {repeats}.locate({time})"
        )
        offset = w.local(out, "offset", f"{time} - {repeats}.low_ms + 0.0")
        found = f"{repeats}.tails.get({key})"
        if operator.is_on_disk:  # Looking among the keys that were touched first saves a call.
            found = f"{repeats}.tails.touched.get({key}) or {found}"
        tail = w.local(out, "tail", found)
        in_order = f"{tail} is not None and {tail}[-2] < {offset} and len({tail}) < {FULL_TAIL:d}"
        with out.when(in_order, f"{is_new} = {repeats}.is_new({key}, {offset}, {mark})"):
            out.write(f"{tail}.append({offset}); {tail}.append({mark})")
    return is_new


def _mark(w: Writer, values: Mapping[str, str], columns: Mapping[str, Slot]) -> str:
    """Return the code of a record's mark. A number that is its only value is its own mark."""
    digest = f"{w.constant(digest_of, 'digest_of')}({', '.join(values.values())})"
    number = next((text for name, text in values.items() if columns[name].type == DOUBLE), None)
    if number is None:
        return digest
    others = (f" and {text} is None" for text in values.values() if text != number)
    return f"{number} if {number} is not None{''.join(others)} else {digest}"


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
