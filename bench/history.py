"""What stored history costs: its size on disk, and the time to write it and to search it.

Each system gets the same readings, and a figure counts only if the answers are right. InfluxDB 1.x
and VictoriaMetrics run if `influxd` and `victoria-metrics` are on the PATH.
"""

import json
import os
import subprocess
import sys
from argparse import SUPPRESS, ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

from bench.history_data import KEY, Readings, best_ms, folder_mb
from bench.history_peers import PEERS

ROOT = Path(__file__).resolve().parents[1]
STREAM = """CREATE STREAM r (device STRING KEY, ts BIGINT, value DOUBLE)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
WINDOWS = """CREATE TABLE w AS
  SELECT device, COUNT(*) AS n, MIN(value) AS lo, MAX(value) AS hi, AVG(value) AS mean FROM r
  WINDOW TUMBLING (SIZE 2 SECONDS, RETENTION 400 DAYS) GROUP BY device EMIT FINAL;"""
HIGH = 40  # About one reading in ten thousand is above it.

# Each figure's heading and format. The targets are for the default size.
FIGURES = {
    "windows_in": ("Readings that each make a window: rows/s in", ",.0f", "500,000"),
    "windows_in_cpu": ("The same, per second of CPU time", ",.0f", ""),
    "windows_mb": ("That folder, MB", ".1f", "40"),
    "windows_filter": ("A filter over those windows: rows/s", ",.0f", "5,000,000"),
    "windows_filter_cpu": ("The same, per second of CPU time", ",.0f", ""),
    "windows_key_ms": ("One key's windows, ms", ".1f", "26"),
    "raw_in": ("Raw readings: rows/s in", ",.0f", ""),
    "raw_in_cpu": ("The same, per second of CPU time", ",.0f", ""),
    "raw_mb": ("Raw readings on disk, MB", ".1f", "7"),
    "raw_key_ms": ("One key's raw readings, ms", ".1f", "50"),
}


def main() -> None:
    parser = ArgumentParser(prog="python -m bench.history", description=__doc__)
    add = parser.add_argument
    add("--events", type=int, default=2_000_000, help="default: %(default)s")
    add("--released", type=Path, metavar="DIR", help="the source tree of a release to compare")
    add("--no-peers", dest="peers", action="store_false")
    add("--here", action="store_true", help=SUPPRESS)
    options = parser.parse_args()
    readings = Readings(options.events)
    if options.here:
        print(json.dumps(measure(readings)))
        return
    trees = {"tailrace": ROOT, **({"released": options.released} if options.released else {})}
    results = {name: measure_tree(tree, options.events) for name, tree in trees.items()}
    for name, peer in PEERS.items() if options.peers else ():
        with TemporaryDirectory() as folder:
            if found := peer(Path(folder), readings):
                results[name] = found
    print(f"| {options.events:,} readings | Target | {' | '.join(results)} |")
    print("|---" * (len(results) + 2) + "|")
    for figure, (heading, form, target) in FIGURES.items():
        cells = (format(each[figure], form) if figure in each else "" for each in results.values())
        print(f"| {heading} | {target} | {' | '.join(cells)} |")


def measure_tree(tree: Path, events: int) -> dict[str, float]:
    command = [sys.executable, "-m", "bench.history", "--here", f"--events={events}"]
    environment = os.environ | {"PYTHONPATH": str(tree.resolve() / "src")}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))


def measure(readings: Readings) -> dict[str, float]:
    import tailrace

    figures, own = {}, readings.of_key()
    for kind, script in (("raw", STREAM), ("windows", STREAM + WINDOWS)):
        with TemporaryDirectory() as folder:
            with tailrace.connect(folder) as db:
                db.execute(script)
                seconds, cpu_seconds = _insert(db, readings)
                db.finish()
            figures[f"{kind}_in"] = readings.count / seconds
            figures[f"{kind}_in_cpu"] = readings.count / cpu_seconds
            figures[f"{kind}_mb"] = folder_mb(Path(folder))
            name, column = ("r", "VALUE") if kind == "raw" else ("w", "HI")
            with tailrace.connect(folder) as db:
                one_key = f"SELECT * FROM {name} WHERE device = '{KEY}'"
                figures[f"{kind}_key_ms"] = _time(db, one_key, column, own)
                if kind == "windows":
                    high = [v for part in readings.parts() for *_, v in part if v > HIGH]
                    query = f"SELECT * FROM w WHERE hi > {HIGH}"
                    for suffix, clock in ("", perf_counter), ("_cpu", process_time):
                        taken_ms = _time(db, query, column, high, rounds=2, clock=clock)
                        figures[f"windows_filter{suffix}"] = readings.count / taken_ms * 1000
    return figures


def _insert(db, readings: Readings) -> tuple[float, float]:
    """Return the seconds, and the CPU seconds, that the calls of `insert` took."""
    seconds = cpu_seconds = 0.0
    for part in readings.parts():
        rows = [{"device": device, "ts": ts, "value": value} for device, ts, value in part]
        start, cpu_start = perf_counter(), process_time()
        db.insert("r", rows)
        seconds += perf_counter() - start
        cpu_seconds += process_time() - cpu_start
    return seconds, cpu_seconds


def _time(db, query: str, column: str, expected: list[float], **options) -> float:
    return best_ms(lambda: [row[column] for row in db.query(query)], expected, **options)


if __name__ == "__main__":
    main()
