"""A stream joined to a table. A record finds its key's latest row, or the row of its own time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.joins import Write, halves
from tailrace.compile.paths import paths_read
from tailrace.compile.writer import Consumer, CurrentRow, Writer, present
from tailrace.operators.lookups import LatestRows
from tailrace.operators.versions import VersionedRows
from tailrace.plan.steps import LookupJoin, Scan, Versions


def lookup_consumers(
    w: Writer, running: QueryState, name: str, step: LookupJoin, consumer: Consumer
) -> list[Consumer]:
    sides = _Sides(w, step, consumer)
    if step.versions is None:
        return _by_arrival(w, running.operator(name, partial(LatestRows, w.graph.context)), sides)
    keep_ms, finds_oldest = step.versions.keep_ms, step.versions.finds_oldest
    make = partial(VersionedRows, keep_ms, finds_oldest, w.graph.context)
    return _by_time(w, running.operator(name, make), sides, step.versions)


class _Sides:
    """The two inputs, and the consumer of the joined rows."""

    def __init__(self, w: Writer, step: LookupJoin, consumer: Consumer) -> None:
        self.stream, self.table = halves(w, step, consumer)
        self.consumer = consumer
        self._w = w

    def stream_consumer(self, write: Write, needs_time: bool = True) -> Consumer:
        """The rows of a windowed table keep their identity, so deletions and closings pass on."""
        own, step = self.stream.consumer(write, needs_time), self.stream.step
        if not step.is_table:
            return own

        def write_change(out: Function, row: CurrentRow) -> None:
            if row.deleted:
                self._w.call(out, self.consumer, row)
            else:
                write(out, row)

        return replace(
            self.consumer, write=write_change, paths=own.paths, needs_time=True, interleaves=True
        )

    @contextmanager
    def table_key(self, out: Function, row: CurrentRow) -> Iterator[tuple[CurrentRow, str]]:
        """Yield a table's row and its key. A key with a NULL in it can match nothing."""
        row, on, key = self.table.matched(out, row)
        is_declared = isinstance(self.table.step, Scan) and not self.table.join.also_on
        with out.when("" if is_declared else present([on])):
            yield row, key

    def send(self, out: Function, row: CurrentRow, on: Code, entry: str, found: str) -> None:
        """Send a record with the table's row in `entry`. An inner join first tests `found`."""
        outer = self.stream.outer
        if self.stream.join.condition is not None:
            with out.block(f"if {found}"):
                pair = row.adding(self.table.values(entry).items())
                out.write(f"if not ({self.stream.satisfies(out, pair)}): {entry} = None")
            found = f"{entry} is not None"
        with out.when("" if outer else found):
            joined = row.adding(self.table.values(entry, optional=outer).items())
            self._w.send(out, self.consumer, joined)
        if not outer:
            out.write(f"elif {on.text} is None: {self.stream.unmatched()}")


def _by_arrival(w: Writer, operator: LatestRows, sides: _Sides) -> list[Consumer]:
    rows, entries = w.constant(operator, "rows"), w.constant(operator.entries, "table")
    has_substitutes = f"{rows}.substitute_count"

    def write_stream(out: Function, row: CurrentRow) -> None:
        if row.deleted:
            return
        row, on, key = sides.stream.matched(out, row)
        entry = w.local(out, "entry", f"{entries}.get({key})")
        substitute = f"{rows}.find_substitute({key})"
        if sides.stream.outer:
            out.write(f"if {entry} is None and {has_substitutes}: {entry} = {substitute}")
        found = f"{entry} is not None or ({has_substitutes} and ({entry} := {substitute}))"
        sides.send(out, row, on, entry, found)

    def write_table(out: Function, change: CurrentRow) -> None:
        with sides.table_key(out, change) as (row, key):
            entry = "None" if row.deleted else sides.table.entry(replace(row, time="0"))
            is_substitute = f"{w.constant(w.graph.context, 'context')}.is_substitute"
            usual = f"{entries}.pop({key}, None)" if row.deleted else f"{entries}[{key}] = {entry}"
            with out.when(f"{is_substitute} or {has_substitutes}", usual):
                out.write(f"{rows}.put({key}, {entry})")

    return [
        sides.stream_consumer(write_stream, sides.consumer.needs_time),
        sides.table.consumer(write_table, False),
    ]


def _by_time(
    w: Writer, operator: VersionedRows, sides: _Sides, versions: Versions
) -> list[Consumer]:
    rows, entries = w.constant(operator, "rows"), w.constant(operator.entries, "table")

    def write_stream(out: Function, row: CurrentRow) -> None:
        if row.deleted:
            return
        row, on, key = sides.stream.matched(out, w.timed(out, row))
        time = Code(row.time, False)
        if versions.as_of is not None:  # It is NULL for the missing side of an earlier outer join.
            time = w.expressions.store(out, versions.as_of, row.values)
        entry = w.name("entry")
        with out.when(present([time]), f"{entry} = None"):
            out.write(f"{entry} = {entries}.get({key})")
            with out.block(f"if {entry} is None or {entry}[0] > {time.text}"):
                find = f"{rows}.find({key}, {time.text})"
                out.write(f"{entry} = None if {on.text} is None else {find}")
        sides.send(out, row, on, entry, f"{entry} is not None")

    def write_table(out: Function, change: CurrentRow) -> None:
        with sides.table_key(out, change) as (row, key):
            if row.deleted:
                out.write(f"{rows}.delete({key}, {row.time})")
            else:
                out.write(f"{rows}.put({key}, {sides.table.entry(row)})")

    stream = sides.stream_consumer(write_stream)
    as_of = paths_read([] if versions.as_of is None else [versions.as_of])
    paths = list(dict.fromkeys([*stream.paths, *as_of]))
    return [replace(stream, paths=paths), sides.table.consumer(write_table)]
