"""What happens to a record on entering a stream or table: its time, repeats, then its readers."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from msgspec import convert
from msgspec.structs import replace

from tailrace.compile.code import Function, tuple_of
from tailrace.compile.deduplication import write_repeat_test
from tailrace.compile.event_time import LARGEST_SCALED
from tailrace.compile.expressions import Code
from tailrace.compile.instants import milliseconds
from tailrace.compile.paths import unroll
from tailrace.compile.writer import Flow, Port, Writer, present
from tailrace.dataflow.graph import Channel
from tailrace.model.records import Record
from tailrace.model.types import StructType
from tailrace.plan.builders import scan_of
from tailrace.plan.steps import Scan
from tailrace.plan.terms import Member, Term


class ChannelWriter:
    """Its flows hold the slots of `self.scan`, which are renamed for each query's own scan."""

    def __init__(self, w: Writer, channel: Channel) -> None:
        self.w = w
        self.channel = channel
        self.scan = scan_of(channel.source)
        self.readers: list[tuple[Scan, Port]] = []
        self.backlogs: list[list[tuple[str, Record]]] = []  # Those of paused readers.
        self.by_name = {slot.name: slot for slot in self.scan.columns}
        self.time_path = self._time_path()
        self._port: Port | None = None
        self._listeners = [*channel.listeners, *filter(None, [channel.relay])]

    @property
    def port(self) -> Port:
        """The way in for queries. Ask for it only once all readers have been added."""
        if self._port is None:
            ports = [port for _, port in self.readers]
            store, log = self.channel.store, self.channel.log
            self._port = Port(
                write=self._write_written,
                paths=[*self.scan.columns, *(self.scan.bounds or ())],
                needs_time=self.needs_time or bool(self._listeners),
                confluent=any(port.confluent for port in ports)
                or len(self.w.graph.writers(self.channel.source.name)) > 1
                or bool(self._listeners or log),
                followers=[follower for port in ports for follower in port.followers]
                + ([store.forget] if store else [])
                + ([log.close_before] if log else []),
                key_followers=[follower for port in ports for follower in port.key_followers]
                + ([log.close_key_before] if log else []),
            )
        return self._port

    def paths(self) -> list[Term]:
        """Return what must be read of a record, apart from its time."""
        source = self.channel.source
        if self._keeps_records or self.channel.is_whole:
            return list(self.scan.columns)
        paths: list[Term] = [*self.scan.key] if source.is_table else []
        if source.deduplication:
            paths += [self.by_name[name] for name in source.deduplication.columns]
        for scan, port in self.readers:
            paths += self._renamed(scan, port).values()
        columns = set(self.scan.columns)
        return [path for path in dict.fromkeys(paths) if unroll(path)[0] in columns]

    def write(self, out: Function, flow: Flow, *, written: bool = False) -> None:
        """Take in a record whose time, unless TIMESTAMP says otherwise, is the flow's."""
        w = self.w
        if self.channel.source.append_time:
            now = f"{w.constant(w.graph.context, 'context')}.now_ms"
            flow = flow if self.channel.time else replace(flow, time=now)
        if self.channel.counts_offsets or self.channel.log:
            flow = self._numbered(out, flow)
        with self._stamped(out, flow) as flow:
            for listener in self._listeners if written else ():
                out.write(f"{w.constant(listener, 'listener')}({self._record(flow)})")
            with self._keyed(out, flow), self._fresh(out, flow) as flow:
                self._keep(out, flow)
                for scan, port in self.readers:
                    self.deliver(out, flow, scan, port)

    def _numbered(self, out: Function, flow: Flow) -> Flow:
        w, partitioner = self.w, self.channel.partitioner
        channel, offsets = (
            w.constant(self.channel, "channel"),
            w.constant(self.channel.offsets, "offsets"),
        )
        partition = f"{channel}.partition"
        if partitioner is not None:
            found = f"{w.constant(partitioner, 'partitions')}[{w.key_in(self.scan.key, flow)}]"
            partition = f"{channel}.partition = {found}"
        partition = w.local(out, "partition", partition)
        offset = w.local(out, "offset", f"{offsets}[{partition}]")
        out.write(f"{offsets}[{partition}] = {offset} + 1")
        return flow.adding(
            [(self.scan.partition, Code(partition, False)), (self.scan.offset, Code(offset, False))]
        )

    def deliver(self, out: Function, flow: Flow, scan: Scan, port: Port) -> None:
        time = Code(flow.time, False, simple=flow.time.isidentifier())
        own = {self.scan.time: time, self.scan.partition: Code("(0)", False), **flow.values}
        renamed = self._renamed(scan, port)
        values = {path: self.w.expressions.code(mine, own) for path, mine in renamed.items()}
        self.w.send(out, port, replace(flow, values=values))

    @property
    def _keeps_records(self) -> bool:
        return any((self.channel.store, self.channel.log, self.backlogs))

    @property
    def needs_time(self) -> bool:
        read = any(port.needs_time or scan.time in port.paths for scan, port in self.readers)
        return read or self._keeps_records or self.channel.repeats is not None

    def _write_written(self, out: Function, flow: Flow) -> None:
        self.write(out, flow, written=True)

    def _time_path(self) -> Term | None:
        rule = self.channel.source.time
        if rule is None:
            return None
        path: Term = self.by_name[rule.path[0]]
        for name in rule.path[1:]:
            assert isinstance(path.type, StructType)
            path = Member(dict(path.type.fields)[name], path, name)
        return path

    def _renamed(self, scan: Scan, port: Port) -> dict[Term, Term]:
        """Return, for each path that a reader needs, the same path from this channel's slots."""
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
        for path in port.paths:
            base, members = unroll(path)
            renamed[path] = slots[base]
            for member in members:
                renamed[path] = Member(member.type, renamed[path], member.name)
        return renamed

    @contextmanager
    def _stamped(self, out: Function, flow: Flow) -> Iterator[Flow]:
        w, reader, path = self.w, self.channel.time, self.time_path
        if (
            reader is None
            or path is None
            or (flow.deleted and unroll(path)[0] not in self.scan.key)
        ):
            yield flow
            return
        name = w.constant(reader, "times")
        if flow.instant:
            is_usable = f"{flow.instant.name} >= {flow.instant.epoch}"
            with out.when(is_usable, f"{name}.refuse('it is before 1970.')"):
                yield flow
            return
        value = w.expressions.store(out, path, flow.values).text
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
            time = w.local(out, "time", f"{name}.read({value})")
            condition = f"{time} is not None"
        with out.when(condition):
            yield replace(flow, time=time)

    @contextmanager
    def _keyed(self, out: Function, flow: Flow) -> Iterator[None]:
        codes = [self.w.expressions.code(slot, flow.values) for slot in self.scan.key]
        condition = " or ".join(present([code]) or "True" for code in codes)
        skip = self.w.skip("bad", "Its key is NULL, and a table's rows need one.")
        with out.when(condition if self.scan.is_table else "", skip):
            yield

    @contextmanager
    def _fresh(self, out: Function, flow: Flow) -> Iterator[Flow]:
        w, operator = self.w, self.channel.repeats
        if operator is None or flow.deleted:
            yield flow
            return
        flow = w.timed(out, flow)
        columns = {name: self.by_name[name] for name in operator.rule.columns}
        condition = write_repeat_test(w, out, operator, columns, flow)
        with out.when(condition, w.skip("duplicate", operator.message)):
            yield flow

    def _record(self, flow: Flow) -> str:
        w, bounds = self.w, self.scan.bounds
        window = tuple_of(w.texts(bounds, flow)) if bounds else "None"
        values = tuple_of(w.texts(self.scan.columns, flow))
        fields = [values, flow.time, window, str(flow.deleted)]
        if self.scan.offset in flow.values:
            fields += w.texts([self.scan.partition, self.scan.offset], flow)
        return f"{w.constant(Record, 'Record')}({', '.join(fields)})"

    def _keep(self, out: Function, flow: Flow) -> None:
        if not self._keeps_records:
            return
        w, store, log = self.w, self.channel.store, self.channel.log
        record = w.local(out, "record", self._record(flow))
        if log is not None:
            out.write(f"{w.constant(log.pending, 'log')}.append({record})")
        for backlog in () if log else self.backlogs:
            name = w.constant(self.channel.source.name, "name")
            out.write(f"{w.constant(backlog, 'backlog')}.append(({name}, {record}))")
        if store is None:
            return
        entries, key = w.place_in(store, self.scan, flow, to_set=not flow.deleted)
        out.write(f"{entries}.pop({key}, None)" if flow.deleted else f"{entries}[{key}] = {record}")
