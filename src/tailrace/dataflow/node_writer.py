"""The code for a record that enters a stream or table.

It reads the record's time, drops duplicates, stores the record if the source keeps records, and
then runs each query that reads the source.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from tailrace.compile.code import Function, tuple_of
from tailrace.compile.deduplication import write_duplicate_test, write_repeat_test
from tailrace.compile.event_time import LARGEST_SCALED
from tailrace.compile.expressions import Code
from tailrace.compile.instants import milliseconds
from tailrace.compile.paths import unroll
from tailrace.compile.writer import Consumer, CurrentRow, Writer, present
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.topic_nodes import Log, TopicNode
from tailrace.model.flat_records import FlatRecords
from tailrace.model.records import Record
from tailrace.model.types import StructType
from tailrace.operators.repeated_records import RepeatedRecords
from tailrace.plan.builders import scan_of
from tailrace.plan.steps import Scan
from tailrace.plan.terms import Member, Term

MAX_PENDING_RECORDS = 16_384


class NodeWriter:
    """Writes the code of one topic node.

    Its rows use the slots of `self.scan`. A query's scan has slots of its own, and `deliver` maps
    them to these.
    """

    def __init__(self, w: Writer, graph: Graph, node: TopicNode) -> None:
        self.w = w
        self.graph = graph
        self.node = node
        self.scan = scan_of(node.source)
        self.readers: list[tuple[Scan, Consumer]] = []
        self.by_name = {slot.name: slot for slot in self.scan.columns}
        self.time_path = self._time_path()
        # The other columns that the time depends on.
        self.time_others = [self.by_name[name] for name in node.time.others] if node.time else []
        self._consumer: Consumer | None = None
        self._listeners = [*node.listeners, *filter(None, [node.relay])]

    def start_again(self, w: Writer) -> None:
        """Write to another module from now on, with the same slots."""
        self.w, self.readers, self._consumer = w, [], None

    @property
    def consumer(self) -> Consumer:
        """The consumer that queries write to. Ask for it only after all readers were added."""
        if self._consumer is None:
            consumers = [consumer for _, consumer in self.readers]
            table, log = self.node.table, self.node.log
            self._consumer = Consumer(
                write=self._write_written,
                paths=[*self.scan.columns, *(self.scan.bounds or ())],
                needs_time=self.needs_time or bool(self._listeners),
                interleaves=any(consumer.interleaves for consumer in consumers)
                or len(self.graph.writers(self.node.source.name)) > 1
                or bool(self._listeners or log),
                close_listeners=[
                    listener for consumer in consumers for listener in consumer.close_listeners
                ]
                + ([table.forget] if table else []),
                key_close_listeners=[
                    listener for consumer in consumers for listener in consumer.key_close_listeners
                ],
                progress_listeners=[
                    listener for consumer in consumers for listener in consumer.progress_listeners
                ],
            )
        return self._consumer

    def paths(self) -> list[Term]:
        """Return what must be read of a record, apart from its time."""
        source = self.node.source
        if self._keeps_records or self.node.is_whole:
            return list(self.scan.columns)
        paths: list[Term] = [*self.scan.key] if source.is_table else []
        if source.deduplication:
            paths += [self.by_name[name] for name in source.deduplication.columns]
        if source.series_limit:
            paths += [self.by_name[name] for name in source.series_limit.columns]
        for scan, consumer in self.readers:
            paths += self._renamed(scan, consumer).values()
        columns = set(self.scan.columns)
        return [path for path in dict.fromkeys(paths) if unroll(path)[0] in columns]

    def write(
        self,
        out: Function,
        row: CurrentRow,
        *,
        written: bool = False,
        is_new: bool = True,
        if_taken: str = "",
    ) -> None:
        """Write the code for one record. A source's TIMESTAMP column replaces the row's time.

        `if_taken` is a last statement, for a record that the source has not left out.
        """
        w = self.w
        if is_new and not written and self.graph.keeps_order:  # This is `take_position`, inlined.
            context, position = w.constant(self.graph.context, "context"), w.name("position")
            out.write(f"{position} = {context}.position = {context}.position + 1")
            out.write(f"{context}.cause = ({position},)")
        if self.node.source.append_time:
            now = f"{w.constant(w.graph.context, 'context')}.wall_ms"
            row = row if self.node.time else replace(row, time=now)
        if self.node.counts_offsets or self.node.log:
            row = self._numbered(out, row)
        with self._stamped(out, row) as row:
            for listener in self._listeners if written else ():
                out.write(f"{w.constant(listener, 'listener')}({self._record(row)})")
            with (
                self._keyed(out, row),
                self._admitted(out, row) as row,
                self._fresh(out, row) as row,
            ):
                self._keep(out, row, written=written)
                if written and self.node.log is not None:
                    self._write_seal(out, self.node.log)
                for scan, consumer in self.readers:
                    self.deliver(out, row, scan, consumer)
                if if_taken:
                    out.write(if_taken)

    def _numbered(self, out: Function, row: CurrentRow) -> CurrentRow:
        w, partitioner = self.w, self.node.partitioner
        node, offsets = (
            w.constant(self.node, "node"),
            w.constant(self.node.offsets, "offsets"),
        )
        is_lone = self.graph.keeps_order and len(self.node.offsets) == 1
        partition = "0" if is_lone else f"{node}.partition"
        if partitioner is not None:
            found = f"{w.constant(partitioner, 'partitions')}[{w.key_in(self.scan.key, row)}]"
            partition = f"{node}.partition = {found}"
        partition = partition if is_lone else w.local(out, "partition", partition)
        offset = w.local(out, "offset", f"{offsets}[{partition}]")
        out.write(f"{offsets}[{partition}] = {offset} + 1")
        return row.adding(
            [
                (self.scan.partition, Code(f"({partition})", False)),
                (self.scan.offset, Code(offset, False)),
            ]
        )

    def deliver(self, out: Function, row: CurrentRow, scan: Scan, consumer: Consumer) -> None:
        time = Code(row.time, False, simple=row.time.isidentifier())
        own = {self.scan.time: time, self.scan.partition: Code("(0)", False), **row.values}
        renamed = self._renamed(scan, consumer)
        values = {path: self.w.expressions.code(mine, own) for path, mine in renamed.items()}
        self.w.send(out, consumer, replace(row, values=values))

    @property
    def _keeps_records(self) -> bool:
        return self.node.table is not None or self.node.log is not None

    @property
    def needs_time(self) -> bool:
        read = any(
            consumer.needs_time or scan.time in consumer.paths for scan, consumer in self.readers
        )
        return read or self._keeps_records or self.node.deduplicator is not None

    def _write_written(self, out: Function, row: CurrentRow) -> None:
        self.write(out, row, written=True)

    def _time_path(self) -> Term | None:
        rule = self.node.source.time
        if rule is None:
            return None
        path: Term = self.by_name[rule.path[0]]
        for name in rule.path[1:]:
            assert isinstance(path.type, StructType)
            path = Member(dict(path.type.fields)[name], path, name)
        return path

    def _renamed(self, scan: Scan, consumer: Consumer) -> dict[Term, Term]:
        """Return, for each path that a reader needs, the same path from this topic node's slots."""
        mine = self.scan
        slots: dict[Term, Term] = {
            scan.time: mine.time,
            scan.partition: mine.partition,
            scan.offset: mine.offset,
        }
        slots.update(zip(scan.bounds or (), mine.bounds or (), strict=True))
        for column, slot in zip(scan.source.columns, scan.columns, strict=True):
            slots[slot] = self.by_name[column.name]
        renamed = {}
        for path in consumer.paths:
            base, members = unroll(path)
            renamed[path] = slots[base]
            for member in members:
                renamed[path] = Member(member.type, renamed[path], member.name)
        return renamed

    @contextmanager
    def _stamped(self, out: Function, row: CurrentRow) -> Iterator[CurrentRow]:
        w, reader, path = self.w, self.node.time, self.time_path
        if reader is None or path is None or (row.deleted and unroll(path)[0] not in self.scan.key):
            yield row
            return
        name = w.constant(reader, "times")
        if row.instant:
            is_usable = f"{row.instant.name} >= {row.instant.epoch}"
            with out.when(is_usable, f"{name}.refuse('it is before 1970.')"):
                yield self._with_timestamp(row)
            return
        value = w.expressions.store(out, path, row.values).text
        if reader.is_ms:
            trusted = f"{value} is not None and {value} >= {name}.trusted_ms"
            time, condition = value, f"({trusted}) or {name}.read({value}) is not None"
        elif reader.scaling:
            time = w.name("time")
            usual = f"{value} is not None and 0 <= {value} < {LARGEST_SCALED}"
            scaled = f"{reader.scaling.format(value)} if {usual} else {name}.read({value})"
            out.write(f"{time} = {scaled}")
            condition = f"{time} is not None"
        elif reader.is_iso and reader.zone is None:
            time = w.name("time")
            parsed = (
                f"{w.constant(convert, 'convert')}({value}, {w.constant(datetime, 'datetime')})"
            )
            with out.block("try"):
                out.write(f"{time} = {milliseconds(parsed, f'{name}.epoch')}")
            with out.block("except Exception"):
                out.write(f"{time} = -1")
            condition = f"{time} >= 0 or ({time} := {name}.read({value})) is not None"
        else:
            time = w.local(out, "time", f"{name}.read({self.time_arguments(value, row.values)})")
            condition = f"{time} is not None"
        with out.when(condition):
            yield self._with_timestamp(replace(row, time=time))

    def time_arguments(self, value: str, values: Mapping[Term, Code]) -> str:
        """Return the code of what a `TimeReader` is given, from that of the time's own value."""
        others = (self.w.expressions.code(slot, values).text for slot in self.time_others)
        return ", ".join([value, *others])

    def _with_timestamp(self, row: CurrentRow) -> CurrentRow:
        """A TIMESTAMP in a zone was read as text. From here on its value is the record's time."""
        rule = self.node.source.time
        if rule is None or self.time_path is None or not rule.is_local_timestamp:
            return row
        return row.adding([(self.time_path, Code(row.time, False, simple=row.time.isidentifier()))])

    @contextmanager
    def _keyed(self, out: Function, row: CurrentRow) -> Iterator[None]:
        codes = [self.w.expressions.code(slot, row.values) for slot in self.scan.key]
        condition = " or ".join(present([code]) or "True" for code in codes)
        skip = self.w.skip("bad", "Its key is NULL, and a table's rows need one.")
        with out.when(
            condition if self.scan.is_table and not self.node.source.takes_null_key else "", skip
        ):
            yield

    @contextmanager
    def _admitted(self, out: Function, row: CurrentRow) -> Iterator[CurrentRow]:
        w, series = self.w, self.node.known_series
        if series is None or row.deleted:
            yield row
            return
        slots = [self.by_name[name] for name in series.limit.columns]
        row = row.adding(zip(slots, w.stored(out, slots, row), strict=True))
        given = w.local(out, "key", text := w.key_in(slots, row))
        known, admit = w.constant(series.keys, "known"), w.constant(series.admit, "admit")
        key = w.local(out, "key", f"{known}.get({given})")
        is_admitted = f"{key} is not None or {admit}({key} := {given})"
        with out.when(is_admitted, w.skip("refused", series.message)), w.sharing_key(text, key):
            yield row

    @contextmanager
    def _fresh(self, out: Function, row: CurrentRow) -> Iterator[CurrentRow]:
        w, operator = self.w, self.node.deduplicator
        if operator is None or row.deleted:
            yield row
            return
        row = w.timed(out, row)
        columns = {name: self.by_name[name] for name in operator.rule.columns}
        if isinstance(operator, RepeatedRecords):
            condition = write_repeat_test(w, out, operator, columns, row)
        else:
            condition = write_duplicate_test(w, out, operator, columns, row)
        with out.when(condition, w.skip("duplicate", operator.message)):
            yield row

    def _record(self, row: CurrentRow) -> str:
        w, bounds = self.w, self.scan.bounds
        window = tuple_of(w.texts(bounds, row)) if bounds else "None"
        values = tuple_of(w.texts(self.scan.columns, row))
        fields = [values, row.time, window, *self._last_fields(row)]
        return f"{w.constant(Record, 'Record')}({', '.join(fields)})"

    def _flat_record(self, row: CurrentRow) -> str:
        w, bounds = self.w, self.scan.bounds
        window = w.texts(bounds, row) if bounds else ["None", "None"]
        values = w.texts(self.scan.columns, row)
        return tuple_of([*values, row.time, *window, *self._last_fields(row)])

    def _last_fields(self, row: CurrentRow) -> list[str]:
        w, fields = self.w, [str(row.deleted)]
        if self.scan.offset in row.values:
            fields += w.texts([self.scan.partition, self.scan.offset], row)
            if self.graph.keeps_order:
                fields.append(f"{w.constant(self.graph.context, 'context')}.cause")
        return fields

    def _write_seal(self, out: Function, log: Log) -> None:
        """One record can cause any number of rows, so they do not wait for the turn's end."""
        items: Any = log.pending
        most = MAX_PENDING_RECORDS
        if isinstance(items, FlatRecords):
            most, items = most * items.width, items.fields
        pending, node = self.w.constant(items, "log"), self.w.constant(self.node, "node")
        out.write(f"if len({pending}) >= {most:d}: {node}.seal_early()")

    def _keep(self, out: Function, row: CurrentRow, *, written: bool) -> None:
        if not self._keeps_records:
            return
        w, table, log = self.w, self.node.table, self.node.log
        record = self._record(row)
        if log is not None and isinstance(log.pending, FlatRecords):
            out.write(f"{w.constant(log.pending.fields, 'log')}.extend({self._flat_record(row)})")
        elif log is not None:
            record = w.local(out, "record", record)
            out.write(f"{w.constant(log.pending, 'log')}.append({record})")
        if table is None:
            return
        if self.node.changes is not None:
            record = w.local(out, "record", record)
            out.write(f"{w.constant(self.node.changes, 'changes')}.append({record})")
        entries, key = w.place_in(table, self.scan, row, to_set=not row.deleted)
        is_mapped = ""
        if written and table.mapped_starts is not None and self.scan.bounds:
            [start] = w.texts(self.scan.bounds[:1], row)
            is_mapped = f"{start} in {w.constant(table.mapped_starts, 'mapped')}"
        with out.when(is_mapped):
            change = f".pop({key}, None)" if row.deleted else f"[{key}] = {record}"
            out.write(entries + change)
