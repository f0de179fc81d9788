"""Measure large state: its CPU time in a data folder, and its memory under --max-memory.

Each case is a process of its own, and its answer is checked.
"""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

START_MS = 1_700_002_800_000  # The start of an hour.
STREAM = """CREATE STREAM r (k STRING KEY, v INT, ts BIGINT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
"""
TOTALS = "SELECT k, COUNT(*) AS n, SUM(v) AS v FROM r {} GROUP BY k"
# The windows, and how many keys each has at a scale of 1.
CLOSING = {
    "window": ("TUMBLING (SIZE 1 HOUR, GRACE PERIOD 0 SECONDS)", 1_000_000),
    "sessions": ("SESSION (1 HOUR, GRACE PERIOD 0 SECONDS)", 300_000),
    "per-key": ("TUMBLING (SIZE 1 HOUR, GRACE PERIOD 0 SECONDS, TIME PER KEY)", 100_000),
}
INSERTS = """
import sys, time, tailrace
folder, script, count, start_ms = *sys.argv[1:3], *map(int, sys.argv[3:])
rows = [{"k": "a", "v": 1, "ts": start_ms + n * (3_000_000 // count)} for n in range(count + 200)]
with tailrace.connect(folder) as db:
    db.execute(script)
    db.insert("r", rows[:count])
    before = time.process_time()
    for row in rows[count:]:
        db.insert("r", [row])
    print((time.process_time() - before) / 200)
    newest = db.query("SELECT n FROM t WHERE k = 'a' AND WINDOWEND = ?", [rows[-1]["ts"]])
    assert newest == [{"N": len(rows)}], newest
"""


class Usage(NamedTuple):
    cpu_seconds: float
    peak_mb: float
    output: str


class Bench:
    """Runs the cases with the package in one source tree."""

    def __init__(self, source: Path, folder: Path, scale: float, max_memory: str | None) -> None:
        self._environment = os.environ | {"PYTHONPATH": str(source)}
        self._folder, self._scale = folder, scale
        has_limit = "--max-memory" in self._python("-m", "tailrace", "run", "--help").output
        self._limit = ["--max-memory", max_memory] if max_memory and has_limit else []

    def aggregate(self) -> Iterator[str]:
        for count in (int(300_000 * self._scale), int(3_000_000 * self._scale)):
            data = self._folder / f"aggregate-{count}"
            script = f"{STREAM} CREATE TABLE t AS {TOTALS.format('')};"
            script += "SELECT * FROM t WHERE k = '';"  # Otherwise each update would be printed.
            usage = self._run(script, count, "--data", str(data))
            check = "import sys, tailrace; db = tailrace.connect(sys.argv[1])\n"
            check += "print(len(db.query('SELECT n FROM t WHERE n = 1')))"
            assert int(self._python("-c", check, str(data)).output) == count
            yield f"A durable aggregate of {count:,} random keys: {describe(usage)}"

    def closing(self, name: str) -> Iterator[str]:
        window, keys = CLOSING[name]
        count, output = int(keys * self._scale), self._folder / f"{name}.jsonl"
        script = f"{STREAM} {TOTALS.format(f'WINDOW {window}')} EMIT FINAL;"
        usage = self._run(script, count, "--output", str(output))
        with output.open() as lines:
            assert sum(json.loads(line)["N"] == 1 for line in lines) == count
        yield f"Closing {count:,} keys of {window}: {describe(usage)}"

    def sliding(self) -> Iterator[str]:
        select = TOTALS.format("WINDOW SLIDING (SIZE 1 HOUR)")
        script = f"{STREAM} CREATE TABLE t AS {select};"
        for count in (3600, 36_000):
            arguments = self._folder / f"sliding-{count}", script, count, START_MS
            seconds = float(self._python("-c", INSERTS, *map(str, arguments)).output)
            yield f"One insert into a durable SLIDING window of {count:,}: {seconds * 1e3:.2f} ms"

    def _run(self, script: str, count: int, *options: str) -> Usage:
        (sql := self._folder / "script.sql").write_text(script)
        with (path := self._folder / "r.jsonl").open("w") as file:
            file.writelines(readings(count))
        arguments = [str(sql), "--input", str(path), "--workers", "1", *self._limit, *options]
        return self._python("-m", "tailrace", "run", *arguments)

    def _python(self, *arguments: str) -> Usage:
        command = [sys.executable, *arguments]
        with subprocess.Popen(command, env=self._environment, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            output = process.stdout.read().decode()
            _, status, used = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"A case failed with status {os.waitstatus_to_exitcode(status)}.")
        peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Usage(used.ru_utime + used.ru_stime, peak_bytes / 2**20, output)


def readings(count: int) -> Iterator[str]:
    """Yield one reading for each of some random keys, in time order within half an hour."""
    random = Random(1)
    for number in range(count):
        key, time_ms = f"{random.getrandbits(64):016x}", START_MS + number * 1_800_000 // count
        yield f'{{"k":"{key}","v":{number % 100},"ts":{time_ms}}}\n'


def describe(usage: Usage) -> str:
    return f"{usage.cpu_seconds:.1f} s of CPU, {usage.peak_mb:.0f} MB"


def main() -> None:
    parser = ArgumentParser(prog="python -m bench.state", description=__doc__)
    names = ["aggregate", *CLOSING, "sliding"]
    add = parser.add_argument
    add("--only", nargs="+", choices=names, default=names)
    add("--scale", type=float, default=1, help="multiplies the numbers of keys")
    add("--max-memory", metavar="SIZE", help="for a tree that has the option")
    add(
        "--source", type=Path, default=Path(__file__).parents[1] / "src", help="another tree's src/"
    )
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        bench = Bench(options.source.resolve(), Path(folder), options.scale, options.max_memory)
        cases: dict[str, Callable[[], Iterable[str]]] = {
            "aggregate": bench.aggregate,
            "sliding": bench.sliding,
        }
        for name in options.only:
            for line in cases[name]() if name in cases else bench.closing(name):
                print(line, flush=True)


if __name__ == "__main__":
    main()
