"""A simulated plant for `tailrace watch`. It starts the command, and posts to it over HTTP.

Its arguments go to `tailrace watch`. The data folder is temporary, so each run starts alike:

- A day of history is there at once. The oven was switched off three hours ago, which stays a gap.
- The pump's gateway is out of reach. Its alert fires, and 45 seconds after the start it sends what
  it has kept, which heals its charts. That happens again every five minutes.
- The lathe speaks Sparkplug B, and is offline for one minute in five.
"""

import json
import math
import random
import re
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.request import ProxyHandler, build_opener

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
CYCLE_MS, OUTAGE_MS = 5 * MINUTE, 45 * SECOND
FIRST_OUTAGE_MS = 22 * MINUTE  # Before the start.

chance = random.Random(7)


def wave(at_ms: int, mean: float, swing: float, length_ms: int, noise: float) -> float:
    return round(mean + swing * math.sin(math.tau * at_ms / length_ms) + chance.gauss(0, noise), 2)


def press(at_ms: int) -> str:
    """Nested JSON, with a time in milliseconds and a state."""
    state = random.Random(at_ms // (7 * MINUTE)).choice(
        ["running"] * 5 + ["idle", "setup", "fault"]
    )
    load = 1 if state == "running" else 0.1
    motor = {"amps": wave(at_ms, 32 * load, 3 * load, MINUTE, 0.4), "on": state == "running"}
    force = wave(at_ms, 410 * load, 0, HOUR, 6 * load) + 200 * (chance.random() < 0.0002)
    return json.dumps({"ts": at_ms, "state": state, "force_kn": force, "motor": motor})


def oven(at_ms: int) -> str:
    """JSON with a time in ISO 8601."""
    zones = {
        f"zone{n}": wave(at_ms, 160 + 20 * n, 8, 40 * MINUTE + n * MINUTE, 0.5) for n in (1, 2)
    }
    return json.dumps({"time": datetime.fromtimestamp(at_ms / 1000, UTC).isoformat(), **zones})


def pump(at_ms: int) -> str:
    """JSON with a time in seconds."""
    flow, bar = wave(at_ms, 120, 25, 11 * MINUTE, 1.5), wave(at_ms, 4.2, 0.3, HOUR, 0.03)
    return json.dumps({"timestamp": at_ms // 1000, "flow": flow, "bar": bar})


def compressor(at_ms: int) -> str:
    """Influx line protocol."""
    bar = round(7 + at_ms % (4 * MINUTE) / (4 * MINUTE) + chance.gauss(0, 0.02), 2)
    return f"compressor,hall=2 bar={bar},oil_temp={wave(at_ms, 71, 4, DAY, 0.2)} {at_ms}000000"


def meter(at_ms: int) -> str:
    return json.dumps({"ts": at_ms, "kw": wave(at_ms, 340, 120, DAY, 15)})


class Door:
    """It reports only when it opens or closes, which is at no regular times."""

    is_open = False

    def __call__(self, at_ms: int) -> str | None:
        if chance.random() > (1 / 40 if self.is_open else 1 / 300):
            return None
        self.is_open = not self.is_open
        return json.dumps({"ts": at_ms - chance.randrange(SECOND), "open": self.is_open})


def boiler(at_ms: int) -> str:
    """A bare number, which is timed by its arrival."""
    return str(wave(at_ms, 82, 3, 3 * MINUTE, 0.1))


def climate(at_ms: int) -> str:
    """A sensor whose clock was never set."""
    return json.dumps({"time": "1970-01-01T00:12:07Z", "humidity": wave(at_ms, 44, 5, HOUR, 0.3)})


def sparkplug(at_ms: int, metrics: dict[str, float]) -> bytes:
    """Return a Sparkplug B payload of doubles."""

    def varint(number: int) -> bytes:
        return (
            bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)
        )

    def field(number: int, data: bytes) -> bytes:
        return varint(number << 3 | 2) + varint(len(data)) + data

    double = b"\x20\x0a\x69"  # The datatype is 10, and field 13 follows.
    each = (field(1, name.encode()) + double + struct.pack("<d", v) for name, v in metrics.items())
    return b"\x08" + varint(at_ms) + b"".join(field(2, metric) for metric in each)


@dataclass
class Device:
    topic: str
    payload: Callable[[int], str | None]
    period_ms: int
    history_ms: int = 0


DEVICES = [
    Device("plant/hall-1/press", press, 2 * SECOND, DAY),
    Device("plant/hall-1/oven", oven, 10 * SECOND, DAY),
    Device("plant/hall-1/door", Door(), SECOND, DAY // 4),
    Device("plant/hall-2/pump", pump, SECOND, DAY // 4),
    Device("plant/hall-2/compressor", compressor, 5 * SECOND, DAY),
    Device("plant/hall-2/boiler/temperature", boiler, 3 * SECOND),
    Device("plant/office/climate", climate, 5 * SECOND),
    Device("plant/main-meter", meter, HOUR, 60 * DAY),
]


class Plant:
    """Call `messages` with rising times. It yields topics, and bodies of one payload a line."""

    def __init__(self, start_ms: int) -> None:
        self._start_ms = start_ms
        self._sent_to_ms = {each.topic: start_ms - each.history_ms for each in DEVICES}
        self._lathe_is_on = False

    def messages(self, now_ms: int) -> Iterator[tuple[str, bytes]]:
        for device in DEVICES:
            from_ms, to_ms = self._sent_to_ms[device.topic], self._reachable_to(device, now_ms)
            times = range(from_ms + -from_ms % device.period_ms, to_ms, device.period_ms)
            lines = (device.payload(at) for at in times if not self._is_off(device, at))
            if body := "\n".join(filter(None, lines)):
                yield device.topic, body.encode()
            self._sent_to_ms[device.topic] = max(from_ms, to_ms)
        yield from self._lathe(now_ms)

    def _is_off(self, device: Device, at_ms: int) -> bool:
        return device.payload is oven and 0 < at_ms - (self._start_ms - 3 * HOUR) < 38 * MINUTE

    def _reachable_to(self, device: Device, now_ms: int) -> int:
        cycle, into_ms = divmod(now_ms - self._start_ms, CYCLE_MS)
        if device.payload is not pump or into_ms >= OUTAGE_MS:
            return now_ms
        return now_ms - into_ms if cycle else self._start_ms - FIRST_OUTAGE_MS

    def _lathe(self, now_ms: int) -> Iterator[tuple[str, bytes]]:
        was_on = self._lathe_is_on
        self._lathe_is_on = (now_ms - self._start_ms) % CYCLE_MS < CYCLE_MS - MINUTE
        if self._lathe_is_on:
            metrics = {"Spindle/Speed": wave(now_ms, 1800, 300, 90 * SECOND, 10)}
            kind = "NDATA" if was_on else "NBIRTH"
            yield f"spBv1.0/plant/{kind}/lathe", sparkplug(now_ms, metrics)
        elif was_on:
            yield "spBv1.0/plant/NDEATH/lathe", sparkplug(now_ms, {})


def simulate(url: str, server: subprocess.Popen[str]) -> None:
    plant, post = Plant(int(time.time() * 1000)), build_opener(ProxyHandler({})).open
    while server.poll() is None:
        for topic, body in plant.messages(int(time.time() * 1000)):
            post(f"{url}/topics/signals/{topic}", body).close()
        time.sleep(1 - time.time() % 1)


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tailrace", "watch", "--data", folder, *sys.argv[1:]]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                for line in server.stderr:
                    print(line, end="", file=sys.stderr, flush=True)
                    if found := re.search(r"listening on (\S+)", line):
                        Thread(target=simulate, args=(found[1], server), daemon=True).start()
            except KeyboardInterrupt:
                server.terminate()
    return server.returncode


if __name__ == "__main__":
    sys.exit(main())
