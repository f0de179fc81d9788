"""The lines of a logger's table to readings. A cell that is no number is read as text."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, json
from msgspec.structs import replace

from tailrace.compile.event_time import TimeReader
from tailrace.connectors.file.signal_tables import SignalTable
from tailrace.formats.cells import cell_reader
from tailrace.formats.csv_records import RecordReader, Records
from tailrace.formats.signals.clocks import NO_CLOCK
from tailrace.formats.signals.readings import MOST_NAME_LENGTH, Stamp
from tailrace.formats.signals.unpacker import SignalUnpacker
from tailrace.model.records import Batch, Field
from tailrace.model.repeated_hour import Hours
from tailrace.model.sources import Column
from tailrace.model.types import DOUBLE, STRING, SqlType, is_numeric
from tailrace.operators.base import Context

_decode_numbers = json.Decoder(list[float]).decode


class SignalRows(RecordReader):
    def __init__(self, table: SignalTable, unpacker: SignalUnpacker, context: Context) -> None:
        self._table, self._unpacker = table, unpacker
        super().__init__(table.header)
        self._places = {name: table.header.names.index(name) for name in table.columns}
        self._times, self._time_names = None, list[str]()
        self._hours: Hours = {}
        if rule := table.time:
            columns = tuple(
                Column(name, type_, "key" if name == table.device else "value")
                for name, type_ in table.columns.items()
            )
            self._times = TimeReader(replace(unpacker.source, columns=columns, time=rule), context)
            self._time_names = [rule.path[0], *self._times.others]
        named_by = [table.device, *(unpacker.pattern.fields if unpacker.pattern else ())]
        taken = [*self._time_names, *named_by, *(table.reading or ())]
        self._signals = [name for name in table.columns if name not in taken]

    def _decoded(self, block: bytes) -> str:
        return as_utf8(block).decode()

    def _batch(self, records: Records) -> Batch:
        unpacker, reading = self._unpacker, self._table.reading
        cells = {n: records.columns[at] if records.lines else () for n, at in self._places.items()}
        names = [reading[1]] if reading else self._signals
        rows = zip(*(self._values(name, cells[name]) for name in names), strict=True)
        stamps, devices = self._stamps(cells, len(records.lines)), self._devices(cells)
        for index, line in enumerate(records.lines):
            start, values, stamp = len(unpacker.rows), next(rows, ()), stamps[index]
            unpacker.readings.start = start
            if stamp is None:
                unpacker.faults.append(f"It has no usable time in {', '.join(self._time_names)}.")
            elif len(device := devices(index)) > MOST_NAME_LENGTH:
                unpacker.faults.append(f"Its device has over {MOST_NAME_LENGTH} characters.")
            else:
                signals = [cells[reading[0]][index].strip()] if reading else names
                unpacker.readings.add_all(
                    device, "", dict(zip(signals, values, strict=True)), stamp
                )
            unpacker.end_payload(start, line, records.text(index).encode())
        batch = unpacker.take()
        batch.unreadable = sorted([*batch.unreadable, *records.unreadable], key=lambda u: u.line)
        return batch

    def _reader(self, name: str, type_: SqlType) -> Callable[[str], Any]:
        field = Field(name, type_, null_values=self._table.null_values)
        return cell_reader(field, self._table.header.mark(self._places[name]))

    def _values(self, name: str, cells: Sequence[str]) -> Sequence[Any]:
        table = self._table
        if not (table.null_values or table.header.mark(self._places[name])):
            with suppress(DecodeError):
                if len(numbers := _decode_numbers(f"[{','.join(cells)}]")) == len(cells):
                    return numbers
        read, is_text = self._reader(name, DOUBLE), not is_numeric(table.columns[name])

        def value(cell: str) -> Any:
            if is_text and cell[:1] == "0" and cell[1:2].isdigit():  # A code, such as 007.
                return cell
            try:
                number = read(cell)
            except ValueError:
                return cell.strip()
            # In a column of words, "unknown" is one more, and not a mark for a missing number.
            return cell.strip() if is_text and number != number else number

        return list(map({cell: value(cell) for cell in set(cells)}.__getitem__, cells))

    def _stamps(self, cells: dict[str, Sequence[str]], count: int) -> list[Stamp | None]:
        if self._times is None:
            return [NO_CLOCK] * count
        types = self._table.columns | {self._table.device or "": STRING}
        readers = [self._reader(name, types[name]) for name in self._time_names]
        stamps: list[Stamp | None] = []
        for parts in zip(*map(cells.__getitem__, self._time_names), strict=True):
            try:
                values = [read(part.strip()) for read, part in zip(readers, parts, strict=True)]
                time_ms = self._times.peek(*values, hours=self._hours)
            except ValueError:
                time_ms = -1
            stamps.append((time_ms, None) if time_ms >= 0 else None)
        return stamps

    def _devices(self, cells: dict[str, Sequence[str]]) -> Callable[[int], str]:
        pattern, file = self._unpacker.pattern, self._unpacker.default_topic
        ids = cells[self._table.device] if self._table.device else None
        used = [name for name in pattern.fields if name in cells] if pattern else []

        def device(index: int) -> str:
            named = pattern and pattern.name([file], {n: cells[n][index].strip() for n in used})
            return named[0] if named else (ids[index].strip() if ids else "") or file

        return device


def as_utf8(text: bytes) -> bytes:
    """A line that is not UTF-8 is taken as Windows-1252, in which Excel and loggers save °C."""
    try:
        text.decode()
    except UnicodeDecodeError:
        if len(lines := text.splitlines(keepends=True)) > 1:
            return b"".join(map(as_utf8, lines))
        return text.decode("windows-1252", "replace").encode()
    return text
