"""One engine over one job that is already in its topics, from its start to its last commit."""

import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep
from uuid import uuid4

from confluent_kafka import Consumer, KafkaException, TopicPartition
from servers.kafka import JARS, java

from bench.kafka.jobs import PARTITIONS, Job, Results

_PATIENCE_SECONDS = 900
# It would spend its time on a warning for each record that it finds late.
_PEER_JVM = ["-Xmx256m", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.log.org.apache.kafka=error"]


@dataclass(frozen=True)
class Figures:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    difference: str | None  # From DuckDB's answer.


class Run(ExitStack):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job, self.sink = job, f"{job.prefix}out-{uuid4().hex[:6]}"
        job.create(self.sink)
        self.results = Results(job, self.sink)
        self.processes: list[subprocess.Popen[bytes]] = []
        self.started_at = monotonic()

    def start_tailrace(self) -> None:
        folder = self.job.folder / f"{self.sink}-{len(self.processes)}"
        options = ["--kafka", self.job.address, "--service-id", self.sink, "--data", folder]
        script = self.job.script(self.sink)
        self._start([sys.executable, "-m", "tailrace", "serve", script, *options, "--port", "0"])

    def start_peer(self, classes: Path) -> None:
        job, jvm = self.job, [*_PEER_JVM, "-cp", f"{JARS}/*{os.pathsep}{classes}"]
        places = job.address, job.prefix, self.sink, job.folder
        self._start(java(*jvm, "Peer", job.name, *places, "keyed" if job.is_keyed else "no keys"))

    def wait_for_rows(self, count: int) -> None:
        while self.results.count() < count:
            self._check()

    def wait_for_peer(self) -> None:
        """Its rows cannot tell when it is done, as it may drop some. Its offsets can."""
        settings = {"group.id": f"{self.sink}-streams", "isolation.level": "read_uncommitted"}
        group = Consumer({"bootstrap.servers": self.job.address, "log_level": 0, **settings})
        self.callback(group.close)
        for is_last in (False, True):
            while not (self._peer_has_read_all(group) and self._peer_has_read_all(group)):
                self._check()
                self.results.count(0)
                sleep(0.5)
            if (
                not is_last
            ):  # It closes windows at most once a second, and only when a record comes.
                sleep(1)
                self.job.end()

    def figures(self) -> Figures:
        seconds, cpu_seconds, peak_mb = monotonic() - self.started_at, 0.0, 0.0
        for process in self.processes:
            folder = Path("/proc", str(process.pid))
            ticks = folder.joinpath("stat").read_text().rpartition(")")[2].split()[11:13]
            cpu_seconds += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            peak = folder.joinpath("status").read_text().partition("VmHWM:")[2].split()[0]
            peak_mb = max(peak_mb, int(peak) / 1024)
        while self.results.count(0) < self.results.count(1.5):
            pass
        return Figures(seconds, cpu_seconds, peak_mb, self.results.difference())

    def _start(self, command: list[object]) -> None:
        with open(self.job.folder / f"{self.sink}.log", "ab") as log:
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        self.enter_context(process)
        self.callback(process.kill)
        self.processes.append(process)

    def _check(self) -> None:
        has_died = any(process.poll() is not None for process in self.processes)
        log = (self.job.folder / f"{self.sink}.log").read_text()
        if has_died or "has stopped" in log or monotonic() - self.started_at > _PATIENCE_SECONDS:
            raise SystemExit(log or "It is stuck.")

    def _peer_has_read_all(self, group: Consumer) -> bool:
        job, own = self.job, f"{self.sink}-streams"
        topics = [name for name in job.admin.list_topics().topics if name.startswith(own)]
        topics = [name for name in topics if name.endswith("-repartition")]
        topics += [job.prefix + topic for topic in job.files]
        places = [TopicPartition(topic, n) for topic in topics for n in range(PARTITIONS)]
        try:
            offsets = group.committed(places, timeout=10)
            ends = [group.get_watermark_offsets(place, timeout=10)[1] for place in places]
        except KafkaException:  # A topic or the group is still being set up.
            return False
        # A transaction's marker takes an offset too.
        return all(end - at.offset <= 1 for at, end in zip(offsets, ends, strict=True))
