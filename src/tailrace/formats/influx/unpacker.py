"""VALUE_FORMAT='INFLUX': each line is a row, whose columns are its tags and its fields."""

from collections.abc import Sequence
from functools import lru_cache

from tailrace.formats.influx.lines import lines_of, parse_line, parse_series, text_of, to_ms
from tailrace.formats.json_values import parse_json
from tailrace.formats.object_unpacking import ObjectUnpacker
from tailrace.model.records import Field
from tailrace.model.sources import Source

_UNITS_NS = {"SECONDS": 10**9, "MILLISECONDS": 10**6, "MICROSECONDS": 10**3}
_MOST_SERIES = 2**16


class InfluxUnpacker(ObjectUnpacker):
    def __init__(self, fields: Sequence[Field], source: Source) -> None:
        super().__init__(fields, source)
        self._own_unit_ns = _UNITS_NS.get(source.value_format.unit or "", 1)
        self._series = lru_cache(_MOST_SERIES)(parse_series)
        declared = {column.name.upper(): column.name for column in source.columns}
        self._measurement, self._time = declared.get("MEASUREMENT"), declared.get("TIME")
        self._names = declared.keys() - {"MEASUREMENT", "TIME"}
        self._has_column = lru_cache(_MOST_SERIES)(self._names_a_column)

    def unpack(self, topic: str | None, payload: bytes, now_ms: int | None) -> None:
        if payload.startswith(b'{"') and self.unit_ns is None:  # A row as it is written to Kafka.
            self.rows.append(parse_json(payload))
            return
        for _, line in lines_of(text_of(payload)):
            try:
                self._add_line(line, now_ms)
            except ValueError as error:
                self.faults.append(str(error))

    def _add_line(self, line: str, now_ms: int | None) -> None:
        series, fields, time = parse_line(line, self.faults)
        if not fields:
            return
        measurement, tags = self._series(series)
        row = tags | fields
        if not self._has_column(tuple(row)):
            raise ValueError(f"None of its tags and fields is a column of {self.source.name}.")
        time_ms = None if time is None else to_ms(time, self.unit_ns or self._own_unit_ns)
        row["ROWTIME"] = time_ms
        if self._time:
            row[self._time] = now_ms if time_ms is None else time_ms
        if self._measurement:
            row[self._measurement] = measurement
        self.rows.append(row)

    def _names_a_column(self, names: tuple[str, ...]) -> bool:
        return not self._names or not self._names.isdisjoint(map(str.upper, names))
