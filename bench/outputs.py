"""Rows per second from a file into PostgreSQL, SQLite and Parquet, with a data folder.

Run it as `python -m bench.outputs`; it starts PostgreSQL on loopback, with `fsync` on.
The time is that of the whole command. The CPU time is the command's and the database server's.
"""

import json
import resource
import sqlite3
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from pyarrow import dataset

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from servers.postgresql import running_postgres

COLUMNS = "at TIMESTAMP, device STRING, temperature DOUBLE"
SOURCE = "WITH (kafka_topic='r', value_format='JSON'); SELECT * FROM r EMIT CHANGES;"
SCRIPTS = {
    "append": f"CREATE STREAM r (id BIGINT KEY, {COLUMNS}) {SOURCE}",
    "upsert": f"CREATE TABLE r (id BIGINT PRIMARY KEY, {COLUMNS}) {SOURCE}",
}
COUNT = "SELECT count(*) FROM t"

Target = tuple[str, Callable[[], int]]  # An address, and a way to count its rows.


@contextmanager
def postgresql(folder: Path) -> Iterator[Target]:
    with running_postgres(is_durable=True) as server:
        yield f"{server.url}?table=t", lambda: server.execute(COUNT)[0][0]


@contextmanager
def sqlite(folder: Path) -> Iterator[Target]:
    def count() -> int:
        with closing(sqlite3.connect(folder / "out.db")) as connection:
            return connection.execute(COUNT).fetchone()[0]

    yield f"sqlite:///{folder / 'out.db'}?table=t", count


@contextmanager
def parquet(folder: Path) -> Iterator[Target]:
    yield f"{folder}/lake/", lambda: dataset.dataset(folder / "lake").count_rows()


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(readings: Path, rows: int, target: Callable, kind: str) -> tuple[float, float]:
    """Return the wall time and the CPU time."""
    with TemporaryDirectory() as folder:
        Path(folder, "q.sql").write_text(SCRIPTS[kind])
        with target(Path(folder)) as (address, count):
            cpu_before = children_cpu_seconds()  # A server's is added when it ends.
            command = [sys.executable, "-m", "tailrace", "run", "q.sql", "--data", "data"]
            started = perf_counter()
            subprocess.run(
                [*command, "--input", readings, "--output", address], cwd=folder, check=True
            )
            seconds = perf_counter() - started
            assert count() == rows
        return seconds, children_cpu_seconds() - cpu_before


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    cases = [(target, kind) for target in (postgresql, sqlite) for kind in SCRIPTS]
    with TemporaryDirectory() as folder:
        with (readings := Path(folder, "readings.jsonl")).open("w") as file:
            for n in range(rows):
                row = {"id": n, "at": 1_772_445_600_000 + 7 * n, "device": f"device-{n % 1000}"}
                file.write(json.dumps(row | {"temperature": n % 977 / 10}) + "\n")
        for target, kind in *cases, (parquet, "append"):
            wall, cpu = measure(readings, rows, target, kind)
            rates = f"{rows / wall:9,.0f} rows/s, {rows / cpu:9,.0f} rows per CPU second"
            print(f"{target.__name__:10} {kind}: {rates}", flush=True)


if __name__ == "__main__":
    main()
