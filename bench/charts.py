"""The figures of the pages of `tailrace watch`, in headless Chromium.

Run it as `python -m bench.charts [year|tree]`. It needs Playwright and Chromium.
"""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from math import sin
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, time
from typing import Any
from urllib.parse import quote

import tailrace
from bench.dashboard import UNTIL

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from browser.chromium import chromium
from servers.watching import HOUR, Watching

ROUNDS = 5
YEAR_DEVICES, TREE_DEVICES, SIGNALS = 2, 10_000, 10
TO_YEAR = f"""async () => {{
  const [start, drawn] = [performance.now(), ({UNTIL})("a[href*=SIGNALS_1H]")];
  [...document.querySelectorAll("button")].find((it) => it.textContent === "1 y").click();
  return (await drawn) - start;
}}"""


def readings(devices: int, time_ms: int) -> list[dict[str, object]]:
    return [
        {"device": f"plant/hall-{d // 100}/machine-{d}", "signal": f"signal-{s}"}
        | {"rowtime": time_ms, "value": round(50 + 9 * sin(time_ms / 1e9 + d + s), 2)}
        for d in range(devices)
        for s in range(SIGNALS)
    ]


def plant(folder: str, devices: int, hours: int) -> Watching:
    """Each signal has sent one value an hour, which is all that the hourly rows need."""
    now_ms = int(time() * 1000) - hours * HOUR
    server = Watching(Path(folder), clock=lambda: now_ms)
    with tailrace.connect(server.data, clock=lambda: now_ms) as db:
        for start in range(0, hours, 24):
            times = [now_ms + n * HOUR for n in range(1, min(24, hours - start) + 1)]
            now_ms = times[-1]
            db.insert("signals", [row for at in times for row in readings(devices, at)])
    return server


def report(what: str, measure: Callable[[], dict[str, float]]) -> None:
    rounds = [measure() for _ in range(ROUNDS)]
    figures = (f"{name} {median(it[name] for it in rounds):.0f}" for name in rounds[0])
    print(f"{what}, in ms: {', '.join(figures)}")


def server_ms(server: Watching) -> float:
    """Return the CPU time of the server's threads, as Linux counts it."""
    threads = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
    return sum(int(it.read_text().split()[0]) for it in threads) / 1e6


def answer(server: Watching, path: str, **question: Any) -> dict[str, float]:
    start, cpu_ms = perf_counter(), server_ms(server)
    server.ask(path, **question)
    return {"wall": (perf_counter() - start) * 1000, "server CPU": server_ms(server) - cpu_ms}


def year() -> None:
    key = ["plant/hall-0/machine-1", "signal-3"]

    def click() -> dict[str, float]:
        with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
            page = context.new_page()
            page.goto(f"{server.url}/?range=15m&signal={quote(json.dumps(key))}")
            page.wait_for_selector(".board[aria-busy=false]")
            session, cpu_ms = context.new_cdp_session(page), server_ms(server)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            figures = {"wall": page.evaluate(TO_YEAR), "server CPU": server_ms(server) - cpu_ms}
            metrics = {it["name"]: it for it in session.send("Performance.getMetrics")["metrics"]}
            return figures | {"page CPU": metrics["TaskDuration"]["value"] * 1000}

    with TemporaryDirectory() as folder, plant(folder, YEAR_DEVICES, 365 * 24) as server:
        asked = {"signals": [key], "last_ms": 365 * 24 * HOUR, "pixels": 1000}
        report("a year of one signal, the reply", lambda: answer(server, "series", **asked))
        with chromium() as browser:
            report("a year of one signal, from the click to the chart", click)


def tree() -> None:
    with TemporaryDirectory() as folder, plant(folder, TREE_DEVICES, 1) as server:
        opened = {"fplant/hall-7/": True, "dplant/hall-7/machine-700": True}
        print("the first request, in ms:", answer(server, "tree"))
        report("the tree, with a device open", lambda: answer(server, "tree", is_open=opened))
        words = iter(f"machine-{n}23 signal-4" for n in range(1, ROUNDS + 1))
        report("a search", lambda: answer(server, "tree", search=next(words)))


if __name__ == "__main__":
    parts = {"year": year, "tree": tree}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    for name in [part] if (part := parser.parse_args().part) else parts:
        parts[name]()
