"""A workload on a broker: its input topics, its SQL, and the rows that must come out."""

import json
import re
import subprocess
import sys
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path
from struct import Struct as Layout
from struct import unpack
from uuid import uuid4

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from msgspec.json import decode

from bench.answers import difference
from bench.datasets import START_MS, Datasets
from bench.engines import Engines
from bench.workloads import WORKLOADS

NAMES = ("filter", "tumbling", "hopping", "session", "join")
PARTITIONS = 3

_LATER_MS = START_MS + 30 * 86_400_000
_LATER = (datetime(1970, 1, 1) + timedelta(milliseconds=_LATER_MS)).isoformat("T", "milliseconds")
_LAST_KEYS = 24
# A record for each topic that closes every window of the data, and gives no row itself.
_LAST_RECORDS = {
    "readings": {"create_ts": _LATER, "temperature": 0, "power_watt": 0},
    "clicks": {"ts": _LATER_MS, "page": "/"},
    "orders": {"ts": _LATER_MS, "amount": 0},
    "payments": {"ts": _LATER_MS, "method": "cash"},
}
# The column that keyed input has as its key, and that key's bytes.
_INPUT_KEYS = {
    "readings": ("device_id", lambda value: b"%d" % int(value)),
    "clicks": ("user_id", lambda value: str(value).encode()),
    "orders": ("order_id", Layout(">q").pack),
    "payments": ("order_id", Layout(">q").pack),
}
# The key column that a message's key holds. A window takes its last 8 bytes, a session 16.
_KEYS = {
    "filter": lambda key: {"DEVICE_ID": int(key)} if key else {},
    "tumbling": lambda key: {"DEVICE_ID": int(key[:-8])},
    "hopping": lambda key: {"DEVICE_ID": int(key[:-8])},
    "session": lambda key: {"USER_ID": key[:-16].decode()},
    "join": lambda key: {"ORDER_ID": unpack(">q", key)[0]},
}


class Job:
    """Records with no key are dealt to the partitions in turn, so each GROUP BY re-keys.

    Keyed records have the key that they are grouped or joined by, and go where Java would put it.
    """

    def __init__(
        self, name: str, address: str, data: Datasets, folder: Path, *, is_keyed: bool = False
    ) -> None:
        self.is_keyed = is_keyed
        self.name, self.address, self.folder = name, address, folder
        self.workload, self.prefix = WORKLOADS[name], f"{name}-{uuid4().hex[:6]}-"
        self.files = {topic: data.path(file) for topic, file in self.workload.inputs.items()}
        self.events = data.count(self.workload.inputs.values())
        self.admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
        settings = {"bootstrap.servers": address, "enable.idempotence": True, "log_level": 0}
        self._producer = Producer(settings | {"partitioner": "murmur2_random"})
        self.create(*(self.prefix + topic for topic in self.files))
        self.expected = folder / f"{self.prefix}expected.jsonl"
        engines = Engines(data.folder, programs=lambda _: Path(sys.executable).parent)
        subprocess.run(engines.command("duckdb", self.workload, self.expected), check=True)
        self.expected_rows = self.expected.read_bytes().count(b"\n")

    def create(self, *topics: str) -> None:
        for made in self.admin.create_topics([NewTopic(t, PARTITIONS) for t in topics]).values():
            made.result()

    def load(self, part: int = 0, parts: int = 1) -> None:
        """Write the inputs, or one of several parts of them."""
        for topic, path in self.files.items():
            lines = path.read_bytes().splitlines()
            some = lines[len(lines) * part // parts : len(lines) * (part + 1) // parts]
            for count, (line, partition) in enumerate(zip(some, cycle(range(PARTITIONS))), 1):
                self._send(topic, line, partition)
                if count % 50_000 == 0:
                    self._producer.flush()
        assert self._producer.flush(60) == 0

    def end(self, partitions: int = PARTITIONS) -> None:
        """There are enough keys for every partition to get one. No two topics share any."""
        for place, topic in enumerate(self.files):
            for number in range(_LAST_KEYS):
                key = {_INPUT_KEYS[topic][0]: -1 - number - place * _LAST_KEYS}
                key = {name: str(n) if topic == "clicks" else n for name, n in key.items()}
                self._send(topic, json.dumps(_LAST_RECORDS[topic] | key), number % partitions)
        assert self._producer.flush(60) == 0

    def script(self, sink: str) -> Path:
        """Return the workload's script, on this job's topics and writing to another."""
        text = self.workload.script.read_text()
        text = re.sub(r"KAFKA_TOPIC='", f"KAFKA_TOPIC='{self.prefix}", text)
        if self.is_keyed:
            text = re.sub(r"(CREATE STREAM \w+ \(\w+ \w+)", r"\1 KEY", text)
        kind = "TABLE" if "GROUP BY" in text else "STREAM"
        text = text.replace(
            "SELECT", f"CREATE {kind} results WITH (KAFKA_TOPIC='{sink}') AS SELECT"
        )
        path = self.folder / f"{sink}.sql"
        path.write_text(f"SET 'auto.offset.reset' = 'earliest';\n{text}")
        return path

    def _send(self, topic: str, line: bytes | str, partition: int) -> None:
        if self.is_keyed:
            column, encode = _INPUT_KEYS[topic]
            self._producer.produce(self.prefix + topic, line, encode(decode(line)[column]))
        else:
            self._producer.produce(self.prefix + topic, line, partition=partition)


class Results:
    """What a `read_committed` consumer sees of a job's sink."""

    def __init__(self, job: Job, sink: str) -> None:
        self.messages: list[tuple[bytes, bytes]] = []
        self._job, self._sink = job, sink
        settings = {"bootstrap.servers": job.address, "group.id": "results", "log_level": 0}
        settings |= {"enable.auto.commit": False, "isolation.level": "read_committed"}
        self._consumer = Consumer(settings | {"fetch.queue.backoff.ms": 10})
        self._consumer.assign([TopicPartition(sink, n, 0) for n in range(PARTITIONS)])

    def count(self, seconds: float = 0.05) -> int:
        taken = self._consumer.consume(100_000, seconds)
        self.messages += [(each.key(), each.value()) for each in taken if not each.error()]
        return len(self.messages)

    def difference(self) -> str | None:
        """Describe how the rows differ from DuckDB's, if they do."""
        self._consumer.close()
        path, key_of = self._job.folder / f"{self._sink}.jsonl", _KEYS[self._job.name]
        rows = (json.dumps(key_of(key) | json.loads(value)) for key, value in self.messages)
        path.write_text("".join(f"{row}\n" for row in rows))
        return difference(self._job.expected, path)
