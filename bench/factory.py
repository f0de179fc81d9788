"""Measure the factory pipeline: replay, a live fleet, one bucket, and the size on disk."""

import sqlite3
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import msgspec

from tailrace.factory.edge.generators import fleet, timeline
from tailrace.factory.graph.observations import Bucket
from tailrace.factory.pipeline import Pipeline
from tailrace.factory.stores.embedded import open_embedded

START_MS = 1_780_012_800_000  # A midnight.
POLL_MS = 20  # How often the live fleet's messages are taken in, as one commit.
STOPWATCH = Path(__file__).parent / "programs" / "stopwatch.py"


def main() -> None:
    parts = {"replay": replay, "live": live, "bucket": bucket, "size": size}
    parser = ArgumentParser(prog="python -m bench.factory", description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="default: all")
    if not (part := parser.parse_args().part):
        for name in parts:  # A process each, so that peak memory is the part's own.
            subprocess.run([sys.executable, "-m", "bench.factory", name], check=True)
        return
    with TemporaryDirectory() as scratch:
        parts[part](Path(scratch))


def messages(factories: int, minutes: int) -> Iterator[tuple[int, bytes]]:
    for time_ms, message in timeline(fleet(factories), START_MS, START_MS + minutes * 60_000):
        yield time_ms, msgspec.json.encode(message)


def replay(scratch: Path) -> None:
    """The whole command, start-up included."""
    for factories, minutes in (3, 1440), (100, 45), (1000, 10):
        path, data = scratch / "messages.jsonl", scratch / str(factories)
        with path.open("wb") as file:
            count = sum(1 for _, body in messages(factories, minutes) if file.write(body + b"\n"))
        command = [sys.executable, "-m", "tailrace", "factory", "replay", path, "--data", data]
        timing = subprocess.run(
            [sys.executable, STOPWATCH, *command], capture_output=True, check=True
        )
        seconds, cpu_seconds, peak_mb = map(float, timing.stdout.split())
        print(
            f"replay  {factories:,} factories, {count:,} messages: {count / seconds:,.0f}/s,"
            f" {count / cpu_seconds:,.0f} per CPU second, {peak_mb:.0f} MB"
        )


def live(scratch: Path, factories: int = 1000, minutes: int = 11) -> None:
    """On a simulated clock. A message waits for its poll, earlier work, and its commit."""
    cpu_seconds, free_ms, waits_ms, buckets = 0.0, 0.0, [], 0
    with closing(open_embedded(scratch)) as stores:
        pipeline = Pipeline(stores)
        for poll, batch in groupby(messages(factories, minutes), lambda it: it[0] // POLL_MS + 1):
            times, bodies = zip(*batch, strict=True)
            now_ms, cpu_started, started = poll * POLL_MS, time.process_time(), time.perf_counter()
            pipeline.ingest(bodies, now_ms)
            begun_ms, ingested = max(free_ms, now_ms), time.perf_counter()
            waits_ms += [begun_ms + (ingested - started) * 1000 - it for it in times]
            if free_ms <= now_ms:  # Messages come first.
                buckets += len(pipeline.tick(now_ms, budget_seconds=0.005).graph)
            free_ms = begun_ms + (time.perf_counter() - started) * 1000
            cpu_seconds += time.process_time() - cpu_started
    print(
        f"live    {factories:,} factories, {len(waits_ms) / minutes / 60:.0f} messages/s,"
        f" {buckets:,} buckets: {cpu_seconds / minutes / 60:.0%} of a core,"
        f" {getrusage(RUSAGE_SELF).ru_maxrss / 1024:.0f} MB, in LATEST after"
        f" {median(waits_ms):.0f} ms (median), {quantiles(waits_ms, n=100)[-1]:.0f} ms (p99)"
    )


def bucket(scratch: Path) -> None:
    """Reading the observations, the rollup, and writing the item and the object."""
    with closing(open_embedded(scratch)) as stores:
        pipeline = Pipeline(stores)
        list(pipeline.replay(body for _, body in messages(100, 5)))
        buckets = [Bucket(it, START_MS) for it in pipeline.reader.factory_ids()]
        for count in 1, 3, 100:
            runs = []
            for _ in range(5):
                started = time.process_time()
                list(pipeline.aggregator.write(buckets[:count]))
                runs.append((time.process_time() - started) * 1000 / count)
            print(f"bucket  {median(runs):.1f} ms of CPU each, in a job of {count}")


def size(scratch: Path) -> None:
    """A day of factory-a, a message at a time, and again once its items have expired."""
    now_ms = START_MS
    with closing(open_embedded(scratch, clock=lambda: now_ms)) as stores:
        pipeline = Pipeline(stores, wall_clock=lambda: now_ms)
        with stores.batch():
            for now_ms, body in messages(1, 1440):
                pipeline.ingest([body], now_ms)
                pipeline.tick(now_ms)
        at_first = used_mb(scratch)
        now_ms += 8 * 86_400_000
        list(stores.tidy())
        plain_mb = sum(len(body) for _, body in stores.objects.scan("")) / 1e6
        print(
            f"size    {used_mb(scratch):.1f} MB per factory-day kept for good ({plain_mb:.0f} MB as"
            f" files), {at_first:.1f} MB with the items that expire"
        )


def used_mb(folder: Path) -> float:
    """Free pages are used again, so they are not counted."""
    with closing(sqlite3.connect(f"file:{folder}/factory.db?mode=ro", uri=True)) as sql:
        names = "page_count", "freelist_count", "page_size"
        pages, free, page_bytes = (sql.execute(f"PRAGMA {it}").fetchone()[0] for it in names)
    return (pages - free) * page_bytes / 1e6


if __name__ == "__main__":
    main()
