"""Reading rows from InfluxDB 1.x."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from msgspec import Struct

from tailrace import DataError
from tailrace.factory.contract.times import parse_time
from tailrace.factory.edge.envelopes import Json
from tailrace.factory.web import decode, request


class _Series(Struct):
    columns: list[str]
    values: list[list[Any]] = []


class _Result(Struct):
    series: list[_Series] = []
    error: str | None = None


class _Answer(Struct):
    results: list[_Result] = []
    error: str | None = None


class InfluxDb(Struct, frozen=True):
    """A row has its fields, its tags, and its `time` in epoch ms. Each measurement gives a list."""

    url: str
    database: str
    timeout_seconds: float

    def between(self, measurements: Sequence[str], start_ms: int, end_ms: int) -> list[list[Json]]:
        """Return the rows of the milliseconds (start, end], so that windows never share a row."""
        return self._select(measurements, f"time >= {start_ms + 1}ms AND time < {end_ms + 1}ms")

    def newest(self, measurements: Sequence[str]) -> list[list[Json]]:
        return self._select(measurements, "time <= now() ORDER BY time DESC LIMIT 1")

    def _select(self, measurements: Sequence[str], which: str) -> list[list[Json]]:
        statements = ";".join(f'SELECT * FROM "{name}" WHERE {which}' for name in measurements)
        url = f"{self.url}/query?{urlencode({'db': self.database, 'q': statements})}"
        answer = decode(request("GET", url, self.timeout_seconds), _Answer, "InfluxDB")
        # A missing database comes with status 200, and must not pass for an empty window.
        errors = {answer.error, *(result.error for result in answer.results)}
        if any(errors) or len(answer.results) != len(measurements):
            raise DataError(
                f"InfluxDB cannot read the database {self.database}: "
                f"{'; '.join(sorted(filter(None, errors))) or 'too few results'}.",
                fix="Check AEGIS_INFLUXDB_DATABASE.",
            )
        return [
            [_row(series.columns, values) for series in result.series for values in series.values]
            for result in answer.results
        ]


def _row(columns: list[str], values: list[Any]) -> Json:
    row = dict(zip(columns, values, strict=False))
    time = row.get("time")
    try:
        return row | {"time": time // 1_000_000 if isinstance(time, int) else parse_time(str(time))}
    except ValueError as error:
        raise DataError(f"InfluxDB gave a row with the time {time!r}.") from error
