"""The dashboard's figures, from a real `factory up`.

Run it as `python -m bench.dashboard [pages|intake]`. `pages` needs Playwright and Chromium. For
`intake`, a page is its stream of updates: 50 browsers would only measure the machine that they
share with the server.
"""

import gzip
import re
import selectors
import socket
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event, Thread
from time import perf_counter, sleep
from typing import Any

from msgspec import json

from tailrace.factory.contract.times import system_clock
from tailrace.factory.edge.generators import fleet, timeline
from tailrace.factory.stores.layout import HOUR_MS

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from browser.chromium import chromium
from servers.process import HOST
from servers.tailrace import Tailrace

ROUNDS = 5
PAGES = 50
FACTORIES = 1000
PACED_SECONDS = 10
BURST_SECONDS = 30  # Of the fleet's messages, sent at once.

# Each resolves in the task after the frame in which the charts were first painted.
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
UNTIL = f"""(selector) => new Promise((done) => {{
  const look = () => document.querySelector(selector) && done({PAINTED});
  const anything = {{childList: true, subtree: true, attributes: true}};
  new MutationObserver(look).observe(document, anything);
}}).then(() => performance.now())"""
FIRST_CHART = f"window.firstChart = ({UNTIL})('.plot .uplot canvas')"
SWITCH = f"""async () => {{
  const [start, drawn] = [performance.now(), ({UNTIL})("a[href$='hours=48']")];
  [...document.querySelectorAll("button")].find((it) => it.textContent === "48 h").click();
  return (await drawn) - start;
}}"""


def lines(size: int, start_ms: int, end_ms: int) -> list[bytes]:
    return [json.encode(it) + b"\n" for _, it in timeline(fleet(size), start_ms, end_ms)]


@contextmanager
def running(history: list[bytes]) -> Iterator[Tailrace]:
    with TemporaryDirectory() as folder:
        server = Tailrace(Path(folder), command=("factory", "up"))
        replay = [sys.executable, "-m", "tailrace", "factory", "replay", "-", "--data", server.data]
        subprocess.run(replay, input=b"".join(history), check=True, capture_output=True)
        with server:
            yield server


def pages() -> None:
    now_ms = system_clock()
    with running(lines(1, now_ms - 48 * HOUR_MS, now_ms)) as server, chromium() as browser:
        for path in "/", "/console":
            plain, packed = script_bytes(server, path)
            print(f"script of {path}: {plain / 1000:.0f} KB, {packed / 1000:.0f} KB as sent")
        url = f"{server.url}/?factory=factory-a"
        first, switch = zip(*(visit(browser, url) for _ in range(ROUNDS)), strict=True)
        for what, times in ("first charts, with an empty cache", first), ("48 h view", switch):
            print(f"{what}: median {median(times):.0f} ms, best {min(times):.0f} ms")


def script_bytes(server: Tailrace, path: str) -> tuple[int, int]:
    with server.open(path) as reply:
        urls = set(re.findall(r'"(/static/[^"]+\.js)"', reply.read().decode()))
    plain = packed = 0
    for url in urls:
        with server.open(url, **{"Accept-Encoding": "gzip"}) as reply:
            packed += len(body := reply.read())
            plain += len(gzip.decompress(body) if reply.headers["Content-Encoding"] else body)
    return plain, packed


def visit(browser: Any, url: str) -> tuple[float, float]:
    """Return the ms from navigation to the first charts, and from a click to the 48 h charts."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.add_init_script(FIRST_CHART)
        sleep(1)  # For the new tab's process to start.
        page.goto(url)
        first = page.evaluate("window.firstChart")
        sleep(0.5)
        return first, page.evaluate(SWITCH)


@contextmanager
def watching(server: Tailrace, count: int) -> Iterator[None]:
    """Half of the pages show the fleet, and each of the others a factory of its own."""
    paths = [f"factories/factory-{n + 4:04}/events" if n % 2 else "events" for n in range(count)]
    with ExitStack() as stack:
        selector, stopping = stack.enter_context(selectors.DefaultSelector()), Event()
        for path in paths:
            page = stack.enter_context(socket.create_connection((HOST, server.port)))
            page.sendall(f"GET /factory/api/{path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
            assert page.recv(4096).startswith(b"HTTP/1.1 200")
            selector.register(page, selectors.EVENT_READ)

        def read() -> None:
            while not stopping.is_set():
                for key, _ in selector.select(0.1):
                    assert key.fileobj.recv(2**20), "A page was dropped."

        reader = Thread(target=read)
        reader.start()
        stack.callback(reader.join)
        stack.callback(stopping.set)
        yield


def send(server: Tailrace, some: list[bytes]) -> float:
    start = perf_counter()
    status, receipt = server.call("/factory/messages", b"".join(some))
    assert (status, receipt["accepted"]) == (200, len(some)), receipt
    return perf_counter() - start


def intake_once(count: int) -> tuple[float, float, float, float]:
    """Return a burst's rate, by the clock and per CPU second; then, at the fleet's own pace, the
    share of a core and the median ms to an acknowledgement."""
    now_ms = system_clock()
    burst = lines(FACTORIES, now_ms - BURST_SECONDS * 1000, now_ms)
    paced = lines(FACTORIES, now_ms, now_ms + PACED_SECONDS * 1000)
    step = len(paced) // PACED_SECONDS // 10
    with (
        TemporaryDirectory() as folder,
        Tailrace(Path(folder), command=("factory", "up")) as server,
    ):

        def cpu() -> float:
            return server.metrics()["cpu_seconds_total"]

        with watching(server, count):
            start_cpu, seconds, burst_cpu = cpu(), send(server, burst), cpu()
            start, waits = perf_counter(), []
            for number, first in enumerate(range(0, len(paced), step)):
                sleep(max(start + number / 10 - perf_counter(), 0))
                waits.append(send(server, paced[first : first + step]))
            share = (cpu() - burst_cpu) / (perf_counter() - start)
    return len(burst) / seconds, len(burst) / (burst_cpu - start_cpu), share, median(waits) * 1000


def intake() -> None:
    counts = 0, 1, PAGES
    rounds = [[intake_once(count) for count in counts] for _ in range(3)]
    for count, runs in zip(counts, zip(*rounds, strict=True), strict=True):
        rate, per_cpu, share, wait_ms = map(median, zip(*runs, strict=True))
        print(
            f"{count} pages, {FACTORIES:,} factories: a burst at {rate:,.0f} messages/s,"
            f" {per_cpu:,.0f} per CPU second; live, {share:.1%} of a core, acks in {wait_ms:.1f} ms"
        )


PARTS = {"pages": pages, "intake": intake}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS)
    chosen = parser.parse_args().part
    for part in [PARTS[chosen]] if chosen else PARTS.values():
        part()
