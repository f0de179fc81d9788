"""Events per second from MQTT at QoS 1, through a windowed aggregate, into a data folder.

Run it as `python -m bench.mqtt`; it needs mosquitto. The broker is filled first, so that the
publisher takes no CPU from the run. The time is that of the whole command, start-up included.
"""

import json
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from tailrace.mqtt import MqttAddress, Publisher

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from servers.mosquitto import Mosquitto
from servers.process import wait_until

DEVICES = 1000
WINDOW_MS = 10_000
SCRIPT = """
CREATE STREAM readings (device STRING, ts BIGINT, temperature DOUBLE)
  WITH (kafka_topic='readings', value_format='JSON', timestamp='ts');
SELECT device, COUNT(*) AS n, MAX(temperature) AS peak FROM readings
  WINDOW TUMBLING (SIZE 10 SECONDS) GROUP BY device EMIT FINAL;
"""


def publish(broker: Mosquitto, times: range) -> None:
    with Publisher(MqttAddress.parse(broker.url())) as publisher:
        for ts in times:
            device = f"device-{ts % DEVICES}"
            reading = {"device": device, "ts": ts, "temperature": ts % 977 / 10}
            publisher.publish(f"plant/{device}", json.dumps(reading).encode())
        assert not any(receipt.refusal for receipt in publisher.flush())


def count_events(command: list[str], folder: Path, wanted: int) -> None:
    """Run until the closed windows add up to so many events."""
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        counted = 0
        for line in process.stdout:
            if (counted := counted + json.loads(line)["N"]) >= wanted:
                break
        process.terminate()
        assert (counted, process.stdout.read(), process.wait()) == (wanted, b"", 0)


def measure(folder: Path, events: int) -> float:
    (folder / "q.sql").write_text(SCRIPT)
    with Mosquitto(folder, settings=["log_type subscribe"]) as broker:
        command = [sys.executable, "-m", "tailrace", "run", "q.sql", "--data", "data"]
        command += ["--input", broker.url("plant/#")]
        with subprocess.Popen(command, cwd=folder) as first:  # It leaves a session behind.
            wait_until(lambda: "plant/#" in broker.log())
            first.terminate()
        publish(broker, range(events + 1))
        started = perf_counter()
        count_events(command, folder, events)
        return events / (perf_counter() - started)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--windows", type=int, default=30, help=f"of {WINDOW_MS:,} events each")
    events = parser.parse_args().windows * WINDOW_MS
    with TemporaryDirectory() as folder:
        print(f"{measure(Path(folder), events):,.0f} events/s over {events:,} messages")


if __name__ == "__main__":
    main()
