"""Do `serve`, `watch` and `factory up` stay level under a steady load?

Run it as `python -m bench.soak [--minutes N]`. They run from a copy of the source, so it may be
edited meanwhile. Each line is a sample; the exit status is 1 if the last third stands above the
middle one. It needs Linux.
"""

import json
import shutil
import sys
from argparse import ArgumentParser
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import monotonic, sleep, time

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))

from servers.tailrace import Tailrace  # noqa: E402

KEPT = "retention_ms=60000"
WINDOW = "RETENTION 1 MINUTE, GRACE PERIOD 2 SECONDS"
SCRIPT = f"""
CREATE STREAM orders (id STRING KEY, ts BIGINT, n INT) WITH (kafka_topic='o', value_format='JSON',
  timestamp='ts', deduplicate_by='id, ts', deduplicate_for='1 MINUTE', {KEPT});
CREATE STREAM payments (id STRING KEY, ts BIGINT, n INT)
  WITH (kafka_topic='p', value_format='JSON', timestamp='ts', {KEPT});
CREATE TABLE totals WITH ({KEPT}) AS SELECT id, SUM(n) AS total FROM orders
  WINDOW TUMBLING (SIZE 10 SECONDS, {WINDOW}) GROUP BY id EMIT CHANGES;
CREATE TABLE peaks WITH ({KEPT}) AS SELECT id, MAX(n) AS peak FROM orders
  WINDOW HOPPING (SIZE 20 SECONDS, ADVANCE BY 10 SECONDS, {WINDOW}) GROUP BY id EMIT FINAL;
CREATE TABLE visits WITH ({KEPT}) AS SELECT id, COUNT(*) AS n FROM orders
  WINDOW SESSION (5 SECONDS, {WINDOW}) GROUP BY id EMIT FINAL;
CREATE STREAM paid WITH ({KEPT}) AS SELECT o.id, o.n, p.n AS amount FROM orders o
  LEFT JOIN payments p WITHIN 10 SECONDS GRACE PERIOD 2 SECONDS ON o.id = p.id;
"""
NEW_KEYS_PER_STEP = 50
SECONDS_PER_STEP = 0.5
ALLOWED = {"memory_mb": 3, "open_files": 3, "threads": 3, "folder_mb": 1}  # Of growth, as noise.


def sql_load(server: Tailrace) -> Iterator[None]:
    """Every key is new, and so is the text of every query."""
    server.ksql(SCRIPT)
    watchers: deque = deque()
    for step in count():
        now_ms = int(time() * 1000)
        rows = [{"id": f"{step}-{n}", "ts": now_ms, "n": n} for n in range(NEW_KEYS_PER_STEP)]
        server.insert("orders", rows + rows[:2])
        server.insert("payments", rows[::2])
        assert server.rows(f"SELECT total FROM totals WHERE id = '{step}-7';") == [[7]]
        if step % 4 == 0:
            sql = f"SELECT id, COUNT(*) FROM paid WHERE n < {step} GROUP BY id EMIT CHANGES;"
            watchers.append(server.open("/query-stream", {"sql": sql}))
            if len(watchers) > 3:
                watchers.popleft().close()
        if step % 20 == 0:
            assert server.call("/ksql", {"ksql": f"DESCRIBE missing_{step};"})[0] == 400
            server.metrics()
        yield


def factory_load(server: Tailrace) -> Iterator[None]:
    """A dashboard that is opened afresh every five seconds."""
    while True:
        assert server.call("/factory/api/factories")[0] == 200
        sql = "SELECT * FROM factory_state EMIT CHANGES;"
        with (
            server.open("/factory/api/events") as events,
            server.open("/query", {"ksql": sql}) as rows,
        ):
            assert events.status == rows.status == 200
            yield from [None] * 10


def watch_load(server: Tailrace) -> Iterator[None]:
    """A hundred devices with five signals each, and a reader of one device's rollups."""
    for step in count():
        now_ms = int(time() * 1000)
        fields = ",".join(f"s{n}={(step * n) % 97}" for n in range(1, 6))
        lines = "\n".join(f"machine,id={n} {fields} {now_ms}" for n in range(100))
        assert server.call("/write?precision=ms", lines.encode())[0] == 204
        if step % 10 == 0:
            assert server.rows(
                f"SELECT n FROM signals_5m WHERE device = 'machine,id={step % 100}';"
            )
        yield


def sample(server: Tailrace) -> dict[str, float]:
    process = Path(f"/proc/{server.process.pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return {
        "memory_mb": round(int(status["VmRSS"].split()[0]) / 1000, 1),
        "open_files": len(list((process / "fd").iterdir())),
        "threads": int(status["Threads"]),
        "folder_mb": round(sum(f.stat().st_size for f in server.data.iterdir()) / 1e6, 1),
        "cpu_seconds": round(server.metrics()["cpu_seconds_total"], 1),
    }


def growth(samples: list[dict[str, float]], figure: str) -> float:
    """The first third is left out: caches and retentions are still filling."""
    values, third = [each[figure] for each in samples], len(samples) // 3
    return median(values[-third:]) - median(values[-2 * third : -third])


def soak(folder: Path, minutes: float) -> dict[str, list[dict[str, float]]]:
    shutil.copytree(ROOT / "src", folder / "src")
    with ExitStack() as stack:

        def start(name: str, *command: str) -> Tailrace:
            (folder / name).mkdir()
            environment = {"PYTHONPATH": str(folder / "src")}
            server = Tailrace(folder / name, environment=environment, command=command)
            return stack.enter_context(server)

        servers = {"serve": start("serve", "serve")}
        servers["factory"] = start("factory", "factory", "up", "--simulate")
        servers["watch"] = start("watch", "watch")
        kinds = zip((sql_load, factory_load, watch_load), servers.values(), strict=True)
        loads = zip(*(load(server) for load, server in kinds), strict=True)
        samples: dict[str, list[dict[str, float]]] = {name: [] for name in servers}
        began = monotonic()
        for number in range(1, 31):
            while monotonic() < began + number * minutes * 2:
                next(loads)
                sleep(SECONDS_PER_STEP)
            for name, server in servers.items():
                samples[name].append(sample(server))
                print(number, name, json.dumps(samples[name][-1]), flush=True)
        return samples


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes
    with TemporaryDirectory() as folder:
        samples = soak(Path(folder), minutes)
    grown = [
        f"{name}: {figure} grew by {growth(series, figure):.1f}"
        for name, series in samples.items()
        for figure, allowed in ALLOWED.items()
        # The factory keeps its objects for good, and `watch` its values for a week.
        if growth(series, figure) > allowed and (figure != "folder_mb" or name == "serve")
    ]
    print("\n".join(grown) or "All level.")
    return bool(grown)


if __name__ == "__main__":
    sys.exit(main())
