"""`tailrace watch` against a real mosquitto: its top rate, its steady cost, and a year's chart.

Run it as `python -m bench.watch`; it needs mosquitto and Linux. Each case starts the command with
default options on a new data folder, and checks that the rollups count every value once.
"""

import json
import os
import random
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, sleep, time
from urllib.parse import quote

import tailrace
from tailrace.mqtt import MqttAddress, Publisher
from tailrace.watch.script import watch_sql

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from servers.mosquitto import Mosquitto
from servers.process import wait_until
from servers.tailrace import Tailrace

DEVICES, FIELDS = 1000, [f"tag_{number}" for number in range(10)]
SIGNALS = DEVICES * len(FIELDS)
HOUR_MS, YEAR_MS = 3_600_000, 365 * 86_400_000
SLICES = 50  # Each second's messages are sent in so many even parts.

chance = random.Random(1)


def json_messages(device: int, time_ms: int) -> list[tuple[str, bytes]]:
    """One message, with its own time and ten noisy values."""
    values = {field: round(chance.gauss(50, 2), 2) for field in FIELDS}
    return [(f"plant/device-{device}", json.dumps({"ts": time_ms, **values}).encode())]


def bare_messages(device: int, time_ms: int) -> list[tuple[str, bytes]]:
    """Ten messages, each a bare number on a topic of its own."""
    return [(f"plant/device-{device}/{field}", b"%.2f" % chance.gauss(50, 2)) for field in FIELDS]


KINDS = {"JSON, ten values a message": json_messages, "a bare value a message": bare_messages}


@contextmanager
def watching() -> Iterator[tuple[Tailrace, Publisher]]:
    with TemporaryDirectory() as name:
        (brokers := Path(name, "broker")).mkdir()
        with (
            Mosquitto(brokers, settings=["log_type subscribe"]) as broker,
            Tailrace(Path(name), command=("watch", broker.url("plant/#"))) as server,
            Publisher(MqttAddress.parse(broker.url())) as publisher,
        ):
            wait_until(lambda: "plant/#" in broker.log())
            yield server, publisher


def cpu_seconds(server: Tailrace) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mb(server: Tailrace) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def check(server: Tailrace, values: int) -> None:
    for table in ("signals_5m", "signals_1h"):
        assert (found := server.rows(f"SELECT SUM(n) FROM {table};")) == [[values]], (found, values)


def wait_for_the_end(server: Tailrace) -> None:
    """Wait for the last message. A query forces a commit, so it waits for a rest."""
    last = "SELECT value FROM signals_latest WHERE device = 'plant' AND signal = 'end';"
    while True:
        before = cpu_seconds(server)
        sleep(0.05)
        if cpu_seconds(server) == before and server.rows(last):
            return


def top_rate(messages, seconds: int) -> str:
    """The broker is filled while the command is stopped, so publishing takes none of its CPU."""
    with watching() as (server, publisher):
        server.stop()
        first_ms = int(time() * 1000) - seconds * 1000
        for second in range(seconds):
            for device in range(DEVICES):
                for message in messages(device, first_ms + second * 1000 + device):
                    publisher.publish(*message)
        publisher.publish("plant/end", b"1")
        publisher.flush()
        server.start()
        started, cpu_before = perf_counter(), cpu_seconds(server)
        wait_for_the_end(server)
        taken, cpu, values = perf_counter() - started, cpu_seconds(server), seconds * SIGNALS
        server.kill()
        check(server.start(), values + 1)
    return f"{values / taken:,.0f} values/s ({values / (cpu - cpu_before):,.0f} per CPU second)"


def steady(messages, seconds: int) -> str:
    """The first five seconds, in which the signals are new, are not counted."""
    with watching() as (server, publisher):
        started = perf_counter()
        for step in range((seconds + 5) * SLICES):
            if step == 5 * SLICES:
                counted_from, cpu_before = perf_counter(), cpu_seconds(server)
            for device in range(step % SLICES, DEVICES, SLICES):
                for message in messages(device, int(time() * 1000)):
                    publisher.publish(*message)
            sleep(max(0, started + (step + 1) / SLICES - perf_counter()))
        publisher.publish("plant/end", b"1")
        publisher.flush()
        length = perf_counter() - counted_from
        wait_for_the_end(server)
        share, memory = (cpu_seconds(server) - cpu_before) / length, peak_mb(server)
        check(server, (seconds + 5) * SIGNALS + 1)
    return f"{share:.0%} of a core, {memory:.0f} MB"


def year_of_one_signal() -> str:
    """Ten signals each have a year of values, one an hour. So each has all of its hourly rows."""
    end_ms = int(time() * 1000) // HOUR_MS * HOUR_MS
    with TemporaryDirectory() as name:
        with tailrace.connect(Path(name, "data")) as db:
            db.execute(watch_sql())
            times = range(end_ms - YEAR_MS, end_ms, HOUR_MS)
            rows = ({"signal": field, "rowtime": at} for at in times for field in FIELDS)
            db.insert(
                "signals", [{"device": "kiln", "value": chance.random(), **it} for it in rows]
            )
        with Tailrace(Path(name), command=("watch",)) as server:
            taken = []
            for field in FIELDS[:5]:
                asked = {"signals": [["kiln", field]], "from_ms": times[0], "to_ms": end_ms}
                started = perf_counter()
                status, reply = server.call(f"/watch/series?q={quote(json.dumps(asked))}")
                taken.append(1000 * (perf_counter() - started))
                assert status == 200 and len(reply["series"]["tracks"][0]["points"]) > 300, reply
    return f"{median(taken):.0f} ms (the first request: {taken[0]:.0f} ms)"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["rate", "steady", "year"])
    parser.add_argument("--seconds", type=int, default=25, help="of each steady case")
    options = parser.parse_args()
    for (kind, messages), seconds in zip(KINDS.items(), (200, 30), strict=True):
        if options.only in (None, "rate"):
            print(f"Top rate, {kind}: {top_rate(messages, seconds)}", flush=True)
    for kind, messages in KINDS.items():
        if options.only in (None, "steady"):
            print(f"{SIGNALS:,} values/s, {kind}: {steady(messages, options.seconds)}", flush=True)
    if options.only in (None, "year"):
        print(f"A year of one signal: {year_of_one_signal()}")


if __name__ == "__main__":
    main()
