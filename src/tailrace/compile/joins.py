"""The generated code for joins. A stored row holds its time and the values read later."""

from collections.abc import Callable
from functools import partial

from tailrace.compile.code import Function, tuple_of
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.paths import identity, paths_of, paths_read
from tailrace.compile.row_steps import passes
from tailrace.compile.writer import Consumer, CurrentRow, Writer, present
from tailrace.model.types import STRING
from tailrace.operators.grids import grid_of
from tailrace.operators.stored_rows import entry_type
from tailrace.operators.table_joins import ForeignKeyJoiner, TableJoiner
from tailrace.plan.steps import ForeignKeyJoin, Join, StreamJoin, window_of
from tailrace.plan.terms import Term

Write = Callable[[Function, CurrentRow], None]


class JoinInput:
    """One input of a join."""

    def __init__(self, w: Writer, join: Join, consumer: Consumer, *, is_left: bool) -> None:
        self.w = w
        self.join = join
        self.step = step = join.left if is_left else join.right
        self.on = join.left_terms if is_left else join.right_terms
        self.outer = join.kind in ("FULL", "LEFT" if is_left else "RIGHT")
        tested = paths_read(filter(None, [join.condition]))
        self.kept = paths_of(step, [*consumer.paths, *tested])
        self._reads = [
            *self.kept,
            *paths_read(self.on),
            *(identity(step) if step.is_table else step.bounds or ()),
        ]

    def consumer(self, write: Write, needs_time: bool = True) -> Consumer:
        paths = list(dict.fromkeys(self._reads))
        return Consumer(write=write, paths=paths, needs_time=needs_time, interleaves=True)

    def matched(self, out: Function, row: CurrentRow) -> tuple[CurrentRow, Code, str]:
        """Evaluate this side of ON. Return the row with the join's key, the value and its key.

        With several equalities, the value is the key, and it is NULL if any part of it is.
        """
        value, *more = codes = self.w.stored(out, self.on, row)
        key = self.w.key(self.on, codes)
        if more:
            key = self.w.local(out, "key", f"{key} if {present(codes) or True} else None")
            return row, Code(key), key
        if not self.join.fills_key:
            return row, value, self.w.local(out, "key", key)
        bounds = [self.w.expressions.code(slot, row.values) for slot in self.step.bounds or ()]
        if bounds:
            # A time window is matched by its start alone, so that windows of two sizes can match.
            window = window_of(self.step)
            named = bounds if window is None or window.kind == "SESSION" else bounds[:1]
            key = tuple_of([key, *(code.text for code in named)])
        row = row.adding(zip(identity(self.join), [value, *bounds], strict=False))
        return row, value, self.w.local(out, "key", key)

    def entry(self, row: CurrentRow, *more: str, shares_texts: bool = True) -> str:
        share = self.w.constant(self.w.graph.context.texts.setdefault, "share")
        values = (
            f"{share}(text := {text}, text)" if path.type == STRING and shares_texts else text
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

    def satisfies(self, out: Function, joined: CurrentRow) -> str:
        """Return the code that tests a pair of rows by the rest of ON. It is empty for none."""
        condition = self.join.condition
        return "" if condition is None else passes(self.w, out, condition, joined)

    def unmatched(self) -> str:
        return self.w.skip("bad", "The join key is NULL, so the record can match nothing.")


def halves(w: Writer, step: Join, consumer: Consumer) -> tuple[JoinInput, JoinInput]:
    return JoinInput(w, step, consumer, is_left=True), JoinInput(w, step, consumer, is_left=False)


def table_consumers(
    w: Writer, running: QueryState, name: str, step: Join, consumer: Consumer
) -> list[Consumer]:
    left, right = halves(w, step, consumer)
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
