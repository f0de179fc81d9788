"""One engine over one job that is already in its topics, from its start to its last commit."""

import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep
from uuid import uuid4

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import OffsetSpec
from servers.kafka import JARS, java

from bench.kafka.jobs import Job, Results

_PATIENCE_SECONDS = 900
_PEER_JVM = ["-Xmx256m", "-XX:+UseSerialGC"]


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
        self._start(java(*jvm, "Peer", job.name, job.address, job.prefix, self.sink, job.folder))

    def wait_for_rows(self, count: int) -> None:
        while self.results.count() < count:
            self._check()

    def wait_for_peer(self) -> None:
        """Its rows cannot tell when it is done, as it may drop some. Its offsets can."""
        while not (self._peer_has_read_all() and self._peer_has_read_all()):
            self._check()
            self.results.count(0)
            sleep(0.5)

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
        if has_died or monotonic() - self.started_at > _PATIENCE_SECONDS:
            raise SystemExit((self.job.folder / f"{self.sink}.log").read_text() or "It is stuck.")

    def _peer_has_read_all(self) -> bool:
        admin, group = self.job.admin, f"{self.sink}-streams"
        asked = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
        if asked[group].exception():  # The broker is still setting its groups up.
            return False
        found = asked[group].result().topic_partitions
        offsets = {TopicPartition(at.topic, at.partition): at.offset for at in found}
        stages = 1 if self.job.name == "filter" else 2
        if len(offsets) < stages * len(self.job.files) * 3:
            return False
        ends = admin.list_offsets(dict.fromkeys(offsets, OffsetSpec.latest()))
        # A transaction's marker takes an offset too.
        return all(end.result().offset - offsets[at] <= 1 for at, end in ends.items())
