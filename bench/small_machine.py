"""On a small machine: the time to create queries, the wait for a lookup, and the writes to disk.

Run it as `python -m bench.small_machine [PART...]`. With `--tree`, it measures another source tree,
such as a release. The parts about writes need Linux and mosquitto.
"""

import json
import os
import re
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep, time

from tailrace.factory.edge.generators import fleet
from tailrace.mqtt import MqttAddress, Publisher

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from servers.mosquitto import Mosquitto
from servers.process import HOST, wait_until
from servers.tailrace import Tailrace

STREAM = """CREATE STREAM readings (device STRING, ts BIGINT, temperature DOUBLE)
  WITH (kafka_topic='readings', value_format='JSON', timestamp='ts');"""
PEAKS = """CREATE TABLE {} AS SELECT device, COUNT(*) AS n, MAX(temperature) AS peak FROM readings
  WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 0 SECONDS{}) GROUP BY device EMIT {};"""
LATEST = """CREATE TABLE latest AS SELECT device, LATEST_BY_OFFSET(temperature) AS temperature
  FROM readings GROUP BY device;"""
WRITING_SECONDS = 240  # Long enough for SQLite to copy its write-ahead log into the file.
FACTORY_SECONDS = 540  # Likewise. `factory.db` has a longer one.
LOOKUP = "SELECT * FROM latest WHERE device = 'device-1';"
HEAVY = {
    "an aggregate": "SELECT COUNT(*) FROM (SELECT ts, COUNT(*) AS n FROM readings GROUP BY ts) g;",
    "a sort": "SELECT ts FROM readings ORDER BY temperature, ts LIMIT 1 OFFSET 400000;",
    "a self join": "SELECT COUNT(*) FROM readings a JOIN readings b ON a.ts = b.ts;",
}


@contextmanager
def server_in(*options: object, **more: object) -> Iterator[Tailrace]:
    """The folder is beside this file, as a temporary one may be in memory and have no writes."""
    with (
        TemporaryDirectory(dir=Path(__file__).parent) as folder,
        Tailrace(Path(folder), *options, **more) as server,
    ):
        yield server


def queries() -> None:
    program = Path(__file__).parent / "programs" / "create_queries.py"
    for place in ("memory", "folder"):
        for way in ("script", "statements", "opening")[: 2 + (place == "folder")]:
            runs = ([sys.executable, program, place, way, count] for count in ("20", "200"))
            few, many = (float(subprocess.check_output(run)) for run in runs)
            print(f"20; 200 queries, {place}, {way}: {few:.2f}; {many:.2f} CPU seconds")


def lookups(events: int = 500_000) -> None:
    line = b'{"device":"device-%d","ts":%d,"temperature":%.1f}\n'
    body = b"".join(line % (ts % 1000, ts, ts % 977 / 10) for ts in range(events))
    earliest = {"streamsProperties": {"auto.offset.reset": "earliest"}}
    with server_in() as server:
        server.ksql(STREAM + LATEST)
        server.call("/topics/readings", body[: body.index(b"\n", 1000)])
        _beside(server, "an upload", lambda: server.call("/topics/readings", body))
        create = PEAKS.format("peaks", "", "CHANGES") + "SHOW QUERIES;"
        _beside(server, "a catch-up", lambda: server.ksql(create, **earliest))
        _after_pause(server, body)
        for what, query in HEAVY.items():
            _beside(server, what, lambda query=query: server.rows(query))


def _after_pause(server: Tailrace, body: bytes) -> None:
    """With no query lately, an upload goes in longer steps."""
    server.ksql(
        STREAM.replace("readings", "more")
        + PEAKS.format("m", "", "CHANGES").replace("readings", "more")
    )
    delays, lines = [], body.splitlines(keepends=True)
    for part in range(3):
        some = b"".join(lines[part * len(lines) // 3 : (part + 1) * len(lines) // 3])
        sleep(10.1)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(server.call, "/topics/more", some)
            sleep(0.15)
            start = perf_counter()
            assert len(server.rows(LOOKUP)) == 1
            delays.append((perf_counter() - start) * 1000)
    print(
        f"A first lookup beside an upload: {', '.join(f'{each:.0f}' for each in sorted(delays))} ms"
    )


def _beside(server: Tailrace, what: str, work: Callable[[], object]) -> None:
    server.rows(LOOKUP)
    delays, began = [], perf_counter()
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        while not done.done():
            start = perf_counter()
            assert len(server.rows(LOOKUP)) == 1
            delays.append((perf_counter() - start) * 1000)
            sleep(0.01)
        done.result()
    delays.sort()
    median, p99 = (delays[int(len(delays) * share)] for share in (0.5, 0.99))
    print(
        f"{len(delays)} lookups beside {what} of {perf_counter() - began:.1f} s: "
        f"median {median:.0f} ms, p99 {p99:.0f} ms, longest {delays[-1]:.0f} ms"
    )


def writes(seconds: int = WRITING_SECONDS) -> None:
    def reading(number: int) -> tuple[str, bytes]:
        device = f"device-{number % 10}"
        values = {"device": device, "ts": int(time() * 1000), "temperature": number % 977 / 10}
        return f"plant/{device}", json.dumps(values).encode()

    with TemporaryDirectory() as folder:
        script = Path(folder, "plant.sql")
        idle = ", TIME PER KEY, IDLE TIMEOUT 5 SECONDS"
        script.write_text(STREAM + LATEST + PEAKS.format("peaks", idle, "FINAL"))
        with Mosquitto(Path(folder), settings=["log_type subscribe"]) as broker:
            url = broker.url("plant/#")
            with server_in(script, "--input", f"readings={url}") as server:
                wait_until(lambda: "plant/#" in broker.log())
                _publishing(server, "ten messages a second", broker, reading, seconds)
                _publishing(server, "no messages", broker, None, seconds // 12)


def factory_writes(seconds: int = FACTORY_SECONDS) -> None:
    factories = fleet()

    def state(number: int) -> tuple[str, bytes]:
        factory, now_ms = factories[number % len(factories)], int(time() * 1000)
        body = factory.factory_state(now_ms)
        body["payload"]["ai_result"] |= dict.fromkeys(("fire_score", "fall_score", "bend_score"), 0)
        body["message_id"] += f":{number}"
        return f"aegis/{body['factory_id']}/factory_state", json.dumps(body).encode()

    with (
        TemporaryDirectory() as folder,
        Mosquitto(Path(folder), settings=["log_type subscribe"]) as broker,
        server_in("--mqtt", broker.url(), command=("factory", "up")) as server,
    ):
        wait_until(lambda: "aegis/+/+" in broker.log())
        _publishing(server, "ten factory messages a second", broker, state, seconds)


def _publishing(
    server: Tailrace,
    what: str,
    broker: Mosquitto,
    message: Callable[[int], tuple[str, bytes]] | None,
    seconds: int,
) -> None:
    """The first two seconds, in which the folder is set up or settles, are not counted."""
    with Publisher(MqttAddress.parse(broker.url())) as publisher:
        start = perf_counter()
        for number in range(-20, seconds * 10):
            sleep(max(0, start + (number + 20) / 10 - perf_counter()))
            if number == 0:
                before = _bytes_written(server)
            if message:
                publisher.publish(*message(number + 20))
        per_day = (_bytes_written(server) - before) / seconds * 86_400
    print(f"Written to disk, {what}: {per_day / 1e9:.2f} GB a day")


def _bytes_written(server: Tailrace) -> int:
    counters = Path(f"/proc/{server.process.pid}/io").read_text()
    return int(re.search(r"^write_bytes: (\d+)", counters, re.MULTILINE)[1])


def hopping() -> None:
    """Each record is in 8,640 windows. 347 lines are the most that one request may have."""
    window = "HOPPING (SIZE 1 DAY, ADVANCE BY 10 SECONDS)"
    select = f"SELECT device, COUNT(*) AS n FROM readings WINDOW {window} GROUP BY device"
    for count, keys in ((2000, 2000), (347, 10), (347, 347)):
        body = b"".join(
            b'{"device":"%d","ts":%d}\n' % (n % keys, 17 * 10**11 + n * 1000) for n in range(count)
        )
        with server_in() as server:
            server.ksql(f"{STREAM} CREATE TABLE n AS {select};")
            connection, start = HTTPConnection(HOST, server.port), perf_counter()
            connection.request("POST", "/topics/readings", body)
            status = connection.getresponse().status
            seconds = perf_counter() - start
            print(f"{count} records of {keys} keys into {window}: {status} after {seconds:.2f} s")


PARTS = {part.__name__: part for part in (queries, lookups, hopping, writes, factory_writes)}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--tree", type=Path, metavar="DIR", help="a folder with src/tailrace")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if options.tree:
        if not (options.tree / "src" / "tailrace").is_dir():
            parser.error(f"{options.tree} has no src/tailrace")
        os.environ["PYTHONPATH"] = str(options.tree.resolve() / "src")
    for name in options.parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main()
