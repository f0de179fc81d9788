"""Time the tumbling query over tables and over Parquet, beside DuckDB: python -m bench.frames

A table goes into the library and the result comes back as a table of the same library. Parquet is
read and written by a whole process. Every answer is checked against DuckDB's.
"""

import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import duckdb
import polars as pl
from polars.testing import assert_frame_equal

import tailrace
from bench.datasets import Datasets
from bench.engines import PROGRAMS

STREAM = """CREATE STREAM readings (device_id BIGINT, create_ts TIMESTAMP, temperature DOUBLE)
  WITH (KAFKA_TOPIC='readings', VALUE_FORMAT='JSON', TIMESTAMP='create_ts');"""
FIGURES = "COUNT(*) AS N, MIN(temperature) AS LO, MAX(temperature) AS HI, AVG(temperature) AS MEAN"
OURS = f"""SELECT device_id, WINDOWSTART AS start, {FIGURES} FROM readings
  WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 10 SECONDS) GROUP BY device_id EMIT FINAL;"""
THEIRS = f"""SELECT device_id AS DEVICE_ID, time_bucket(INTERVAL 1 MINUTE, create_ts) AS START,
  {FIGURES} FROM {{}} GROUP BY ALL"""
FILTER = "SELECT device_id, temperature FROM readings WHERE temperature > 35 EMIT CHANGES;"


def best(work: Callable[[], Any], rounds: int) -> tuple[float, Any]:
    times = []
    for _ in range(rounds):
        start = perf_counter()
        result = work()
        times.append(perf_counter() - start)
    return min(times), result


def on_tailrace(rows: Any, query: str, convert: str) -> Any:
    with tailrace.connect() as db:
        db.execute(STREAM)
        results = db.subscribe(query)
        db.insert("readings", rows)
        db.finish()
        return getattr(results.poll(), convert)()


def on_duckdb(table: Any, convert: str) -> Any:
    with duckdb.connect() as db:
        db.register("readings", table)
        return getattr(db.sql(THEIRS.format("readings")), convert)()


def report(name: str, ours: tuple[float, Any], theirs: tuple[float, Any]) -> None:
    actual, expected = (
        pl.DataFrame(rows).with_columns(pl.col("START").dt.epoch("ms")).sort("START", "DEVICE_ID")
        for _, rows in (ours, theirs)
    )
    assert_frame_equal(actual, expected, check_dtypes=False)
    print(f"{name}: {ours[0]:.3f} s, DuckDB {theirs[0]:.3f} s, {ours[0] / theirs[0]:.1f} times")


def time_parquet(frame: pl.DataFrame, folder: Path, rounds: int) -> None:
    source, script, output = folder / "in.parquet", folder / "query.sql", folder / "out.parquet"
    frame.write_parquet(source)
    script.write_text(STREAM + OURS)
    copy = f"COPY ({THEIRS.format(repr(str(source)))}) TO {str(output)!r}"
    commands = (
        ["-m", "tailrace", "run", script, "--input", source, "--output", output],
        [PROGRAMS / "on_duckdb.py", copy],
    )
    results = []
    for command in commands:
        seconds, _ = best(partial(subprocess.run, [sys.executable, *command], check=True), rounds)
        results.append((seconds, pl.read_parquet(output)))
        output.unlink()
    report("Parquet to Parquet", *results)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--repeat", type=int, default=5, help="the best round counts")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        data = Datasets(Path(name), options.events, devices=1000, seed=1)
        times = pl.col("create_ts").str.to_datetime(time_unit="ms")
        frame = data.read("readings.jsonl").with_columns(times)
        tables = {"polars": frame, "pandas": frame.to_pandas(), "arrow": frame.to_arrow()}
        for (library, table), theirs in zip(
            tables.items(), ("pl", "df", "to_arrow_table"), strict=True
        ):
            report(
                f"Tumbling over {library}",
                best(partial(on_tailrace, table, OURS, f"to_{library}"), options.repeat),
                best(partial(on_duckdb, table, theirs), options.repeat),
            )
        for kind, rows in (tables | {"JSON": data.path("readings.jsonl").read_bytes()}).items():
            seconds, _ = best(partial(on_tailrace, rows, FILTER, "to_arrow"), options.repeat)
            print(f"A filter over {kind}: {seconds:.3f} s")
        time_parquet(frame, Path(name), options.repeat)


if __name__ == "__main__":
    main()
