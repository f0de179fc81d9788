"""Measure the factory pipeline: replay, a live fleet, one bucket, and the size on disk."""

import sqlite3
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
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


def live(scratch: Path, factories: int = 1000, minutes: int = 6) -> None:
    """On a simulated clock, through five refreshes and a run of the graph."""
    queues, buckets = [Queue(time.perf_counter), Queue(time.process_time)], 0
    with closing(open_embedded(scratch)) as stores:
        pipeline = Pipeline(stores)
        for poll, batch in groupby(messages(factories, minutes), lambda it: it[0] // POLL_MS + 1):
            times, bodies = zip(*batch, strict=True)
            with queues[0].work(now_ms := poll * POLL_MS, times), queues[1].work(now_ms, times):
                pipeline.ingest(bodies, now_ms)
            with queues[0].work(now_ms), queues[1].work(now_ms):
                buckets += len(pipeline.tick(now_ms, budget_seconds=0.01).graph)
        disk_mb = used_mb(scratch)
    wall, cpu = queues
    print(
        f"live    {factories:,} factories, {len(cpu.waits_ms) / minutes / 60:.0f} messages/s,"
        f" {buckets:,} buckets: {cpu.busy_ms / minutes / 60_000:.0%} of a core,"
        f" {getrusage(RUSAGE_SELF).ru_maxrss / 1024:.0f} MB, {disk_mb:.0f} MB on disk"
    )
    for name, queue in ("wall", wall), ("CPU", cpu):
        middle, p99 = median(queue.waits_ms), quantiles(queue.waits_ms, n=100)[-1]
        print(
            f"        in LATEST after {middle:.0f} ms (median), {p99:.0f} ms (p99) of {name} time"
        )


class Queue:
    """A message waits for its poll, for the work before it, and for its own commit."""

    def __init__(self, stopwatch: Callable[[], float]) -> None:
        self.stopwatch, self.busy_ms, self.free_ms = stopwatch, 0.0, 0.0
        self.waits_ms: list[float] = []

    @contextmanager
    def work(self, now_ms: int, sent_ms: Iterable[int] = ()) -> Iterator[None]:
        started = self.stopwatch()
        yield
        took_ms = (self.stopwatch() - started) * 1000
        self.busy_ms, self.free_ms = self.busy_ms + took_ms, max(self.free_ms, now_ms) + took_ms
        self.waits_ms += [self.free_ms - it for it in sent_ms]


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
