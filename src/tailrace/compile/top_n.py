"""Top-N. The rule is in `operators.top_n`; the loop itself turns away rows that are too low."""

from bisect import insort_left, insort_right

from tailrace.compile.code import Function, tuple_of
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.paths import identity, paths_of, paths_read
from tailrace.compile.sorting import is_surely_after, key_parts, sort_key
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.model.keys import rank
from tailrace.model.windows import DAY_MS
from tailrace.operators import top_n
from tailrace.operators.base import FOREVER
from tailrace.operators.sorted_pages import order_of
from tailrace.plan.steps import TopN, terms_of, window_of
from tailrace.plan.terms import Term


def _ranking(w: Writer, step: TopN) -> top_n.Ranking:
    graph, window = w.graph, window_of(step)
    changes = step.input.is_table and not (step.emit_final or graph.is_settled(step.input))
    ranking = top_n.Ranking(step.function, step.limit, step.newest_wins, changes, False)
    ranking.holds = graph.is_final(step)
    if window is not None:
        ranking.is_windowed, ranking.revisable_ms = True, window.revisable_ms
        ranking.is_told_of_closing = graph.origin(step.input) is not None
        if ranking.is_told_of_closing:
            ranking.holds |= not (changes or window.time_per_key)
        else:
            open_ms = window.size_ms + max(window.grace_ms or 0, DAY_MS) + window.delay_ms
            ranking.expiry_ms = FOREVER if graph.bounded else open_ms
    return ranking


def top_n_consumer(
    w: Writer, running: QueryState, name: str, step: TopN, consumer: Consumer
) -> Consumer:
    context = w.graph.context
    operator = running.operator(name, lambda store: top_n.TopN(_ranking(w, step), context, store))
    ranking, top = operator.ranking, w.constant(operator, "top")
    kept = [path for path in paths_of(step.input, consumer.paths) if path not in identity(step)]
    emit = _write_hooks(w, operator, step, kept, consumer)
    # A table's primary key breaks ties, so that the order of its updates does not.
    own = [slot for slot in identity(step.input) if slot not in (step.bounds or ())]
    own = own if step.input.is_table else []

    def write(out: Function, row: CurrentRow) -> None:
        if row.deleted and not ranking.changes:
            return
        if not (step.bounds or ranking.changes):
            write_addition(out, row)
            return
        row = w.timed(out, row)
        bounds = tuple_of(w.texts(step.bounds, row)) if step.bounds else "None"
        row_key = w.local(out, "key", w.key_in(own, row)) if step.input.is_table else ""
        if row.deleted:
            out.write(f"{top}.put({bounds}, {row_key}, {row.time}, None, None)")
            return
        key = w.local(out, "key", w.key(step.groups, w.stored(out, step.groups, row)))
        _, entry = entry_of(out, row, sort_key(w, out, step.by, row), row_key)
        if ranking.changes:
            out.write(f"{top}.put({bounds}, {row_key}, {row.time}, {key}, {entry})")
        else:
            out.write(f"{top}.add({bounds}, {key}, {entry})")

    def entry_of(out: Function, row: CurrentRow, parts: list[str], row_key: str) -> tuple[str, str]:
        """Return the variable of a row's order, and the code of its entry."""
        tie = f"-{row.time}" if step.newest_wins else row.time
        if row_key:
            tie = f"{w.constant(rank, 'rank')}({row_key})"
        if row_key.isidentifier():  # This is `rank` of the most usual key, inlined.
            tie = f"(1, {row_key}) if type({row_key}) is int else {tie}"
        order = w.local(out, "order", tuple_of([*parts, tie]))
        return order, tuple_of([order, row.time, *w.texts(kept, row)])

    def write_addition(out: Function, row: CurrentRow) -> None:
        key = w.local(out, "key", w.key(step.groups, w.stored(out, step.groups, row)))
        codes = w.stored(out, [by.term for by in step.by], row)
        head = w.local(out, "head", f"{w.constant(operator.heads, 'heads')}.get({key})")
        is_out = is_surely_after(step.by[0], codes[0].text, f"{head}[-1][0]") if codes else ""
        has_room = "" if step.limit == 1 else f" or len({head}) < {w.constant(step.limit, 'limit')}"
        may_enter = f"{head} is None{has_room} or not ({is_out})"
        with out.when(may_enter if is_out and step.function != "DENSE_RANK" else ""):
            row = w.timed(out, row)
            row_key = w.key_in(own, row) if step.input.is_table else ""
            order, entry = entry_of(out, row, key_parts(w, step.by, codes), row_key)
            write_entry(out, key, head, order, entry)

    def write_entry(out: Function, key: str, head: str, order: str, entry: str) -> None:
        heads, limit = w.constant(operator.heads, "heads"), w.constant(step.limit, "limit")
        beats = f"{order} {'<=' if step.newest_wins else '<'} {head}[-1][0]"
        if step.function != "ROW_NUMBER":
            beats = f"{order}[:-1] <= {head}[-1][0][:-1]"
        if step.keeps_one:
            with out.block(f"if {head} is None or {beats}"):
                entry = w.local(out, "entry", entry)
                out.write(f"{heads}[{key}] = [{entry}]")
                out.write("" if ranking.holds else f"{emit}(None, {key}, 1, 1, {entry})")
            return
        if step.function == "ROW_NUMBER" and ranking.holds:  # Then `add` would only insert it.
            insert = w.constant(insort_left if step.newest_wins else insort_right, "insert")
            out.write(f"if {head} is None: {heads}[{key}] = [{entry}]")
            with out.block(f"elif len({head}) < {limit} or ({beats} and {head}.pop())"):
                out.write(f"{insert}({head}, {entry}, key={w.constant(order_of, 'order_of')})")
            return
        may_enter = f"{head} is None or len({head}) < {limit} or {beats}"
        with out.when("" if step.function == "DENSE_RANK" else may_enter):
            out.write(f"{top}.add(None, {key}, {entry})")

    operator.close_listeners = consumer.close_listeners if step.bounds else []
    read = [*kept, *paths_read(terms_of(step)), *own, *(step.bounds or ())]
    return Consumer(
        write=write,
        paths=list(dict.fromkeys(read)),
        needs_time=True,
        interleaves=True,
        close_listeners=[operator.close] if step.bounds else [],
    )


def _write_hooks(
    w: Writer, operator: top_n.TopN, step: TopN, kept: list[Term], consumer: Consumer
) -> str:
    """Write the functions that emit a row and a deletion. Return the name of the first."""
    values = w.unpack_key(step.key[: len(step.groups)], "key")
    values |= {slot: Code(f"bounds[{at}]", False) for at, slot in enumerate(step.bounds or ())}
    values |= {step.position: Code("position", False)}
    delete = w.hook(operator, "delete", ["bounds", "key", "position", "time"])
    w.call(delete, consumer, CurrentRow(values, "time", deleted=True))
    emit = w.hook(operator, "emit", ["bounds", "key", "position", "rank", "entry"])
    own = {path: Code(w.name("value")) for path in kept}
    emit.write(f"{', '.join(['_', 'time', *(code.text for code in own.values())])} = entry")
    w.send(emit, consumer, CurrentRow({step.slot: Code("rank", False), **own, **values}, "time"))
    return emit.name
