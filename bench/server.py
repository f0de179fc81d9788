"""The server's figures: durable, with a windowed aggregate running.

Run it as `python -m bench.server [PART...]`. The client shares the machine, so each rate is given
by the clock and per CPU second of the server. It needs Linux, for the memory figure.
"""

import json
import re
import selectors
import socket
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from time import perf_counter, process_time, sleep

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from servers.process import HOST
from servers.tailrace import Tailrace

DEVICES = 1000
SCRIPT = """
CREATE STREAM readings (device STRING, ts BIGINT, temperature DOUBLE)
  WITH (kafka_topic='readings', value_format='JSON', timestamp='ts');
CREATE TABLE peaks AS SELECT device, COUNT(*) AS n, MAX(temperature) AS peak, MAX(ts) AS newest
  FROM readings WINDOW TUMBLING (SIZE {size}, GRACE PERIOD 0 SECONDS) GROUP BY device EMIT {emit};
"""
HEADER = b'{"target":"readings"}\n'
LAST_CHUNK = b"0\r\n\r\n"


def readings(times: range, devices: int = DEVICES) -> bytes:
    line = b'{"device":"device-%d","ts":%d,"temperature":%.1f}\n'
    return b"".join(line % (ts % devices, ts, ts % 977 / 10) for ts in times)


@contextmanager
def running(emit: str = "CHANGES", size: str = "10 SECONDS") -> Iterator[Tailrace]:
    with TemporaryDirectory() as folder, Tailrace(Path(folder)) as server:
        server.ksql(SCRIPT.format(emit=emit, size=size))
        yield server


@contextmanager
def rate(server: Tailrace, what: str, count: int) -> Iterator[None]:
    cpu, own_cpu, start = server.metrics()["cpu_seconds_total"], process_time(), perf_counter()
    yield
    seconds, cpu = perf_counter() - start, server.metrics()["cpu_seconds_total"] - cpu
    client = f"the client took {(process_time() - own_cpu) / seconds:.0%} of a core"
    print(f"{what}: {count / seconds:,.0f}/s, {count / cpu:,.0f} per CPU second; {client}")


def connect(server: Tailrace) -> socket.socket:
    connection = socket.create_connection((HOST, server.port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def request(path: str, body: bytes | None = None) -> bytes:
    """Without a body, chunks are to follow."""
    size = "Transfer-Encoding: chunked" if body is None else f"Content-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\n{size}\r\n\r\n".encode() + (body or b"")


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def read_reply(connection: socket.socket) -> bytearray:
    reply = bytearray()
    while not reply.endswith(b"\r\n" + LAST_CHUNK):
        reply += connection.recv(2**20)
    return reply


def bulk(events: int = 1_000_000) -> None:
    body = readings(range(events))
    for emit in ("FINAL", "CHANGES"):
        with running(emit) as server, rate(server, f"bulk events, EMIT {emit}", events):
            assert server.call("/topics/readings", body)[1]["accepted"] == events


def inserts(events: int = 500_000) -> None:
    chunks = [chunk(readings(range(ts, ts + 100))) for ts in range(0, events, 100)]
    data = b"".join([request("/inserts-stream"), chunk(HEADER), *chunks, LAST_CHUNK])
    with running() as server, connect(server) as connection:
        with rate(server, "/inserts-stream events", events):
            Thread(target=connection.sendall, args=[data]).start()
            reply = read_reply(connection)
        assert reply.count(b'"ok"') == events


def latency(seconds: int = 5, per_ms: int = 10) -> None:
    """From when a row was due to be sent until the aggregate's update for it has been read."""
    steps, delays = seconds * 1000, []
    chunks = [chunk(readings(range(n * per_ms, (n + 1) * per_ms))) for n in range(steps)]
    sql = f"SELECT newest FROM peaks EMIT CHANGES LIMIT {steps * per_ms};"
    with running() as server, connect(server) as connection:
        rows = server.open("/query-stream", {"sql": sql})
        rows.readline()
        connection.sendall(request("/inserts-stream") + chunk(HEADER))
        Thread(target=read_reply, args=[connection], daemon=True).start()
        start = perf_counter() + 0.1

        def send() -> None:
            for step, data in enumerate(chunks):
                sleep(max(0, start + step / 1000 - perf_counter()))
                connection.sendall(data)
            connection.sendall(LAST_CHUNK)

        (sender := Thread(target=send)).start()
        while data := rows.read1(2**20):
            now_ms = (perf_counter() - start) * 1000
            delays += [now_ms - int(ts) // per_ms for ts in re.findall(rb"\[(\d+)\]", data)]
        sender.join()
        sleep(0.1)
    delays.sort()
    median, p99 = delays[len(delays) // 2], delays[len(delays) * 99 // 100]
    print(f"latency at {per_ms * 1000:,} events/s: median {median:.1f} ms, p99 {p99:.1f} ms")


def lookups() -> None:
    look_up("key lookups", 5000)
    look_up("key lookups, with five closed windows", 55_000)


def look_up(what: str, events: int, count: int = 50_000, clients: int = 16) -> None:
    sql = "SELECT * FROM peaks WHERE device = 'device-{}';"
    bodies = (json.dumps({"sql": sql.format(n % DEVICES)}).encode() for n in range(count))
    waiting = [request("/query-stream", body) for body in bodies]
    with running() as server, selectors.DefaultSelector() as selector:
        server.call("/topics/readings", readings(range(events)))
        connections = [connect(server) for _ in range(clients)]
        with rate(server, what, count):
            for connection in connections:
                selector.register(connection, selectors.EVENT_READ, bytearray())
                connection.sendall(waiting.pop())
            while selector.get_map():
                for (connection, _, _, reply), _ in selector.select():
                    reply += connection.recv(2**16)
                    if not reply.endswith((b"]\n", LAST_CHUNK)) or b'["device-' not in reply:
                        continue
                    if b"chunked" in reply and not reply.endswith(LAST_CHUNK):
                        continue
                    reply.clear()
                    if waiting:
                        connection.sendall(waiting.pop())
                    else:
                        selector.unregister(connection)
                        connection.close()


def start(keys: int = 1_000_000) -> None:
    with running(size="1 DAY") as server:
        for first in range(0, keys, 100_000):
            server.call("/topics/readings", readings(range(first, first + 100_000), keys))
        server.kill()
        begun = perf_counter()
        server.start()
        server.call("/topics/readings", readings(range(keys, keys + 1), keys))
        assert server.rows("SELECT n FROM peaks WHERE device = 'device-0';") == [[2]]
        print(f"start, insert and lookup with {keys:,} keys: {perf_counter() - begun:.2f} s")
        sleep(2)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        print(f"idle memory: {int(re.findall(r'VmRSS:.*?([0-9]+)', status)[0]) / 1024:.0f} MB")


PARTS: dict[str, Callable[[], None]] = {
    part.__name__: part for part in (bulk, inserts, latency, lookups, start)
}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    for name in parser.parse_args().parts or PARTS:
        PARTS[name]()
