"""Time the edge publisher and the MQTT subscriber against a local mosquitto."""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from tailrace.factory.edge.generators import fleet, timeline
from tailrace.mqtt import MqttAddress, Subscriber

HERE = Path(__file__).parent
START_MS = 1_780_000_000_000


def main() -> int:
    parser = ArgumentParser(prog="python -m bench.edge", description=__doc__)
    parser.add_argument("--files", type=int, default=33_120, help="default: a factory's day")
    parser.add_argument("--tls", action="store_true", help="use mutual TLS")
    options = parser.parse_args()
    sys.path.append(str(HERE.parent / "tests"))
    from servers.mosquitto import Mosquitto

    with TemporaryDirectory() as scratch, Mosquitto(Path(scratch), tls=options.tls) as broker:
        outbox, address = Path(scratch, "outbox"), MqttAddress.parse(broker.url("aegis/#"))
        written = fill(outbox, options.files)
        Subscriber(address, "bench").close()  # The broker now keeps what is published.
        drain(outbox, broker.url(), options.files)
        is_whole = receive(address, options.files) == written and not any(outbox.glob("*.json"))
    print("Every message arrived once." if is_whole else "Messages are missing or doubled.")
    return 0 if is_whole else 1


def fill(outbox: Path, files: int) -> list[str]:
    """The files must reach the disk, as a producer's do: those are much slower to delete."""
    outbox.mkdir()
    ids = []
    for number, (_, message) in enumerate(islice(timeline(fleet(1), START_MS), files)):
        (outbox / f"{number:09}.json").write_bytes(msgspec.json.encode(message))
        ids.append(message["message_id"])
    os.sync()
    return sorted(ids)


def drain(outbox: Path, url: str, files: int) -> None:
    stopwatch = [sys.executable, HERE / "programs" / "stopwatch.py"]
    publish = [sys.executable, "-m", "tailrace", "edge", "publish", "--once"]
    command = [*stopwatch, *publish, "--outbox", outbox, "--mqtt", url]
    timing = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    seconds, cpu_seconds, peak_mb = map(float, timing.split())
    print(
        f"publish   {files / seconds:9,.0f} files/s     {cpu_seconds:.2f} s CPU  {peak_mb:.1f} MB"
    )


def receive(address: MqttAddress, expected: int) -> list[str]:
    payloads = []
    started, cpu_started = time.perf_counter(), time.process_time()
    with Subscriber(address, "bench") as subscriber:
        while len(payloads) < expected and (batch := subscriber.poll(5)):
            payloads += [message.payload for message in batch]
            subscriber.acknowledge(batch)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    print(f"subscribe {len(payloads) / seconds:9,.0f} messages/s  {cpu_seconds:.2f} s CPU")
    return sorted(msgspec.json.decode(payload)["message_id"] for payload in payloads)


if __name__ == "__main__":
    sys.exit(main())
