"""The generated code for the joins of a pull query that do not go by time."""

from collections.abc import Sequence

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.paths import paths_of, paths_read
from tailrace.compile.row_steps import passes
from tailrace.compile.writer import Consumer, CurrentRow, Writer, present
from tailrace.operators.hash_joins import HashJoiner
from tailrace.plan.steps import HashJoin, terms_of
from tailrace.plan.terms import Term


def hash_join_consumers(
    w: Writer, running: QueryState, name: str, step: HashJoin, consumer: Consumer
) -> list[Consumer]:
    joiner = running.operator(name, HashJoiner)
    rows = w.constant(joiner.rows, "rows")
    left_on, right_on = step.left_terms, step.right_terms
    tested = paths_read([step.condition] if step.condition else [])
    kept = paths_of(step.right, [*consumer.paths, *tested])

    def values(entry: str) -> dict[Term, Code]:
        return {path: Code(f"{entry}[{place}]") for place, path in enumerate(kept, 1)}

    def key_of(out: Function, row: CurrentRow, on: Sequence[Term]) -> tuple[str, str]:
        """Return the key, and the condition that no part of it is NULL."""
        codes = w.stored(out, on, row)
        return w.key(on, codes), present(codes) or "True"

    def write_right(out: Function, row: CurrentRow) -> None:
        entry = ", ".join([row.time, *w.texts(kept, row), "False"])
        out.write(f"{rows}.setdefault({key_of(out, row, right_on)[0]}, []).append([{entry}])")

    def write_left(out: Function, row: CurrentRow) -> None:
        row, match = replace(row, direct=False, instant=None), w.name("match")
        key, has_key = key_of(out, row, left_on)
        unmatched = w.local(out, "unmatched", "(True)") if step.kind in ("LEFT", "FULL") else ""
        time = _time(step, row.time, f"{match}[0]")
        joined = CurrentRow({**row.values, **values(match)}, time)
        found = w.local(out, "found", f"{rows}.get({key}, ()) if {has_key} else ()")
        with out.block(f"for {match} in {found}"):
            w.checkpoint(out)
            with out.when(passes(w, out, step.condition, joined) if step.condition else ""):
                if unmatched:
                    out.write(f"{unmatched} = False")
                if pads_right:
                    out.write(f"{match}[-1] = True")
                w.send(out, consumer, joined)
        if pads_right:  # On disk, the entries may have been evicted before they were marked.
            out.write(f"if {found}: {rows}[{key}] = {found}")
        if unmatched:
            with out.block(f"if {unmatched}"):
                w.call(out, consumer, row)

    if pads_right := step.kind in ("RIGHT", "FULL"):
        w.call(w.hook(joiner, "pad", ["entry"]), consumer, CurrentRow(values("entry"), "entry[0]"))
    read = [*consumer.paths, *paths_read(terms_of(step))]
    return [
        Consumer(write=write, paths=paths_of(side, read), needs_time=True, interleaves=True)
        for side, write in ((step.left, write_left), (step.right, write_right))
    ]


def _time(step: HashJoin, left: str, right: str) -> str:
    """A stream's row keeps its time when it is joined to a table. Else the later time counts."""
    if step.left.is_table == step.right.is_table:
        return f"max({left}, {right})"
    return left if step.right.is_table else right
