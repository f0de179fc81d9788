"""Measure the factory pipeline: replay, a live fleet, one bucket, and the size on disk."""

import os
import sqlite3
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from tailrace.factory.contract.times import parse_time, system_clock
from tailrace.factory.edge.generators import fleet, timeline
from tailrace.factory.graph.observations import Bucket
from tailrace.factory.pipeline import Pipeline
from tailrace.factory.reader import Reader
from tailrace.factory.stores.embedded import open_embedded
from tailrace.mqtt import MqttAddress, Publisher

START_MS = 1_780_012_800_000  # A midnight.
WATCH_EVERY, WATCH_SECONDS = 10, 0.002  # Which live messages are timed, and how finely.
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


def live(scratch: Path, factories: int = 1000, minutes: float = 6) -> None:
    """A real `factory up` behind mosquitto, for long enough to write a bucket of each factory."""
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from servers.mosquitto import Mosquitto
    from servers.tailrace import Tailrace

    (folder := scratch / "broker").mkdir()
    with (
        Mosquitto(folder) as broker,
        Tailrace(scratch, "--mqtt", broker.url(), command=("factory", "up")) as up,
        Publisher(MqttAddress.parse(broker.url())) as publisher,
        closing(open_embedded(up.data, read_only=True)) as stores,
    ):
        reader, (started_seconds, _) = Reader(stores), usage(up.process.pid)
        count, waits_ms = send_fleet(publisher, reader, factories, minutes)
        cpu_seconds, peak_mb = usage(up.process.pid)
        buckets = sum(len(list(reader.graph(it))) for it in reader.factory_ids())
    print(
        f"live    {factories:,} factories, {count / minutes / 60:.0f} messages/s,"
        f" {buckets:,} buckets: {(cpu_seconds - started_seconds) / minutes / 60:.0%} of a core,"
        f" {peak_mb:.0f} MB, {used_mb(up.data):.0f} MB on disk\n"
        f"        from publishing to LATEST: {median(waits_ms):.0f} ms (median),"
        f" {quantiles(waits_ms, n=100)[-1]:.0f} ms (p99), {max(waits_ms):.0f} ms at most"
    )


def send_fleet(
    publisher: Publisher, reader: Reader, factories: int, minutes: float
) -> tuple[int, list[float]]:
    """Publish each message at its time, and watch for some of them as `factory show` would."""
    start_ms, count, waits_ms = system_clock() + 1000, 0, []
    watched: deque[tuple[float, dict[str, Any]]] = deque()

    def watch() -> None:
        while watched and is_in_latest(reader, watched[0][1]):  # They are processed in order.
            waits_ms.append((time.perf_counter() - watched.popleft()[0]) * 1000)
        time.sleep(WATCH_SECONDS)

    for time_ms, message in timeline(fleet(factories), start_ms, start_ms + int(minutes * 60_000)):
        while system_clock() < time_ms:
            watch()
        if (count := count + 1) % WATCH_EVERY == 0:
            watched.append((time.perf_counter(), message))
        topic = f"aegis/{message['factory_id']}/{message['source_type']}"
        publisher.publish(topic, msgspec.json.encode(message))
        publisher.receipts()
    while watched:
        watch()
    return count, waits_ms


def is_in_latest(reader: Reader, message: dict[str, Any]) -> bool:
    item = reader.latest(message["factory_id"])
    last = item and item.attributes().get(f"last_{message['source_type']}_at")
    return bool(last) and parse_time(last) >= parse_time(message["source_timestamp"])


def usage(pid: int) -> tuple[float, float]:
    """Return a running process's CPU seconds and peak MB, on Linux."""
    times = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak_kb = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, times)) / os.sysconf("SC_CLK_TCK"), int(peak_kb) / 1024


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
