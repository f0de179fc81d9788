"""The raw readings in InfluxDB 1.x and VictoriaMetrics. Both listen on loopback only.

Both are sent line protocol over HTTP, and are measured on disk once they have flushed it all.
"""

import json
import shutil
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from time import monotonic, perf_counter, sleep
from urllib.parse import urlencode

from bench.history_data import KEY, Readings, best_ms, folder_mb

HOST = "127.0.0.1"

_LINES_PER_REQUEST = 4096


def influxdb(folder: Path, readings: Readings) -> dict[str, float] | None:
    if (program := shutil.which("influxd")) is None:
        return None
    port, data = _free_port(), folder / "data"
    (folder / "influxdb.conf").write_text(f"""
        reporting-enabled = false
        bind-address = "{HOST}:{_free_port()}"
        [meta]
        dir = "{folder}/meta"
        [data]
        dir = "{data}"
        wal-dir = "{folder}/wal"
        cache-snapshot-write-cold-duration = "2s"
        compact-full-write-cold-duration = "4s"
        [monitor]
        store-enabled = false
        [http]
        bind-address = "{HOST}:{port}"
    """)

    def ask() -> list[float]:
        query = f"SELECT value FROM r WHERE device = '{KEY}'"
        answer = json.loads(_call(port, "/query", db="d", epoch="ms", q=query))
        return [value for _, value in answer["results"][0]["series"][0]["values"]]

    with _running([program, "-config", folder / "influxdb.conf"], port):
        _call(port, "/query", q="CREATE DATABASE d")
        rate = _write(port, readings)
        _wait(lambda: not folder_mb(folder / "wal") and len(list(data.rglob("*.tsm*"))) == 1)
        key_ms = best_ms(ask, readings.of_key())
        # Its index of series is left out, as it reserves 32 MB that it does not fill.
        size_mb = sum(path.stat().st_size for path in data.rglob("*.tsm")) / 1e6
    return {"raw_in": rate, "raw_mb": size_mb, "raw_key_ms": key_ms}


def victoria_metrics(folder: Path, readings: Readings) -> dict[str, float] | None:
    if (program := shutil.which("victoria-metrics")) is None:
        return None
    port, expected = _free_port(), readings.of_key()
    options = f"-httpListenAddr={HOST}:{port}", f"-storageDataPath={folder}", "-retentionPeriod=99y"

    def ask() -> list[float]:
        lines = _call(port, "/api/v1/export", **{"match[]": f'r_value{{device="{KEY}"}}'})
        return [round(v, 2) for line in lines.splitlines() for v in json.loads(line)["values"]]

    with _running([program, *options], port):
        rate = _write(port, readings)
        _wait(lambda: _call(port, "/internal/force_flush") == b"" and len(ask()) == len(expected))
        _call(port, "/internal/force_merge")
        sleep(5)  # The merge runs in the background.
        key_ms = best_ms(ask, expected)
    size_mb = folder_mb(folder / "data") + folder_mb(folder / "indexdb")
    return {"raw_in": rate, "raw_mb": size_mb, "raw_key_ms": key_ms}


PEERS = {"InfluxDB": influxdb, "VictoriaMetrics": victoria_metrics}


def _write(port: int, readings: Readings) -> float:
    """Send the readings, and return how many went in each second of the requests."""
    seconds = 0.0
    for part in readings.parts():
        lines = [f"r,device={device} value={value} {ts}" for device, ts, value in part]
        for first in range(0, len(lines), _LINES_PER_REQUEST):
            body, start = "\n".join(lines[first : first + _LINES_PER_REQUEST]), perf_counter()
            _call(port, "/write", body.encode(), db="d", precision="ms")
            seconds += perf_counter() - start
    return readings.count / seconds


def _call(port: int, path: str, body: bytes = b"", **query: str) -> bytes:
    with closing(HTTPConnection(HOST, port, timeout=60)) as connection:
        connection.request("GET" if path == "/ping" else "POST", f"{path}?{urlencode(query)}", body)
        response = connection.getresponse()
        answer = response.read()
    if response.status >= 300:
        raise SystemExit(f"{path} answered {response.status}: {answer!r}")
    return answer


@contextmanager
def _running(command: list[object], port: int) -> Iterator[None]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as process:
        try:
            _wait(lambda: _call(port, "/ping") is not None)
            yield
        finally:
            process.terminate()


def _wait(is_done: Callable[[], bool]) -> None:
    deadline = monotonic() + 120
    while monotonic() < deadline:
        with suppress(OSError):  # The server has not started yet, or has just removed a file.
            if is_done():
                return
        sleep(0.2)
    raise SystemExit("A peer did not get ready in two minutes.")


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]
