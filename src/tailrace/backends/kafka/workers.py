"""A server's share of one query: a thread that runs the tasks which the group has given it.

After any failure of Kafka, and after losing a task, the worker drops all that it has not committed
and starts again from the changelogs. That one way back is what makes results exactly once.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import inf
from threading import Event, Thread
from time import monotonic

from msgspec import Struct

from tailrace.backends.kafka.blocks import Idleness
from tailrace.backends.kafka.changelogs import Changelog
from tailrace.backends.kafka.input_channels import RepartitionReader
from tailrace.backends.kafka.tasks import Task, Topology
from tailrace.backends.kafka.upstream import Upstream, writers_of
from tailrace.connectors.kafka.broker import Broker, KafkaFailure, Place, Rebalanced
from tailrace.connectors.kafka.groups import Member
from tailrace.connectors.kafka.reader import Reader
from tailrace.connectors.kafka.schema_registry import RegistryFailure
from tailrace.connectors.kafka.writer import Outgoing, Transactor
from tailrace.dataflow.dataflow import Clock, Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.model.records import Skip

_MIN_SLEEP_SECONDS, _MAX_SLEEP_SECONDS = 0.005, 0.05
_RETRY_SECONDS = 0.5
_PURGE_SECONDS = 30
_BUSY_COMMIT_SECONDS = 1.0  # With a backlog nobody waits for a row, and rarer commits cost less.
_BACKLOG = 20_000
_MAX_SKIPS_PER_COMMIT = 10_000


class WorkerContext(Struct):
    """What a worker needs of its server. It calls the functions from its own thread."""

    broker: Broker
    folder: str
    server_id: str
    clock: Clock
    on_skips: Callable[[list[Skip]], None]  # Once they are committed.
    on_warning: Callable[[str], None]
    topologies: list[Topology] = []  # Of all queries, also those that are paused.


class Worker(Thread):
    def __init__(self, context: WorkerContext, topology: Topology, after: "Worker | None") -> None:
        super().__init__(name=topology.name, daemon=True)
        self.error: str | None = None  # Why it has stopped by itself.
        self.lag = 0  # Of its tasks that read a source.
        self._context, self._broker, self._topology, self._after = (
            context,
            context.broker,
            topology,
            after,
        )
        self._stopping = Event()
        self._tasks: dict[int, tuple[Task, Changelog]] = {}
        self._readers: dict[int, tuple[Reader, dict[Place, Task]]] = {}  # By stage.
        self._upstreams: dict[str, Upstream] = {}  # By the topic that they write.
        self._writer: Transactor | None = None
        self._skips: list[Skip] = []
        self._commit_seconds = (
            context.broker.settings.number("tailrace.commit.interval.ms", 100) / 1e3
        )
        self._idle_seconds = context.broker.settings.number("tailrace.idle.ms", 1000) / 1e3
        self._sleep_seconds = _MIN_SLEEP_SECONDS
        self._committed_at = self._heartbeat_at = self._purged_at = monotonic()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        if self._after is not None:  # It has the files, and the same transactional id.
            self._after.join()
            self._after = None
        try:
            self._run()
        except Exception as error:
            self.error = self.error or str(error) or type(error).__name__
            if os.environ.get("TAILRACE_DEBUG"):
                raise

    def _run(self) -> None:
        self._member = Member(self._broker, self._topology.name, self._topology.changelog)
        try:
            while not self._stopping.is_set():
                self._attempt(self._step)
            self._attempt(self._commit)
        except Exception as error:  # It is told at once, as leaving the group can take a while.
            self.error = str(error) or type(error).__name__
            raise
        finally:
            self._discard_uncommitted()
            self._writer = None
            self._member.leave()

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Rebalanced:
            self._discard_uncommitted()
        except (KafkaFailure, RegistryFailure) as failure:
            if not self._stopping.is_set():
                self._context.on_warning(f"{failure.cause} Work goes on from the last commit.")
            self._discard_uncommitted()
            self._stopping.wait(_RETRY_SECONDS)

    def _step(self) -> None:
        self._member.poll()
        if self._member.has_lost:
            self._discard_uncommitted()
        if self._member.owned - self._tasks.keys():
            self._commit()
            self._open(sorted(self._member.owned - self._tasks.keys()))
        has_read = [self._read(*each) for each in self._readers.values()]
        if monotonic() - self._heartbeat_at >= self._idle_seconds / 2:
            self._heartbeat()
        is_behind = any(len(r.at_end) < len(r.offsets) for r, _ in self._readers.values())
        seconds = max(
            self._commit_seconds, _BUSY_COMMIT_SECONDS * (is_behind and self.lag > _BACKLOG)
        )
        if monotonic() - self._committed_at >= seconds or len(self._skips) > _MAX_SKIPS_PER_COMMIT:
            self._commit()
        if any(has_read):
            self._sleep_seconds = _MIN_SLEEP_SECONDS
        else:
            self._stopping.wait(self._sleep_seconds)
            self._sleep_seconds = min(2 * self._sleep_seconds, _MAX_SLEEP_SECONDS)

    def _read(self, reader: Reader, tasks: dict[Place, Task]) -> bool:
        rewound = set()
        for place, messages in (runs := reader.poll()):
            if place not in rewound and tasks[place].take(messages):
                rewound.add(place)
        for place in rewound:
            reader.remove(place)
            reader.add({place: tasks[place].input.offset})
        return bool(runs)

    def _heartbeat(self) -> None:
        """Only the broker can tell that a source's partition has nothing more, open or not."""
        sources = [task for task, _ in self._tasks.values() if not task.stage.inputs]
        self._apply_backpressure()
        # Before the ends are asked for, so that they include all that a check has seen committed.
        topics = {task.place[0] for task in sources if task.needs_idleness}
        caught_up_at = {topic: self._check_upstream(topic) for topic in topics}
        ends, lag = self._broker.ends({task.place for task in sources}), 0
        for reader, tasks in self._readers.values():
            for place, task in tasks.items():
                offset = reader.offsets.get(place, task.input.offset)
                unread = 0 if task.stage.inputs else max(ends[place] - offset, 0)
                is_quiet = not unread and monotonic() - task.arrived_at >= self._idle_seconds
                idleness = Idleness.IDLE if is_quiet else Idleness.CURRENT
                # While its writers are in doubt it says nothing, like a task whose server is dead.
                if not is_quiet or caught_up_at.get(place[0], inf) > task.arrived_at:
                    task.heartbeat(idleness if place in reader.at_end else Idleness.BEHIND)
                task.is_changed |= task.progress(offset) > task.committed
                lag += unread
        self.lag, self._heartbeat_at = lag, monotonic()

    def _check_upstream(self, topic: str) -> float:
        """Return a moment up to which the queries that write a topic have just been found done."""
        writers = writers_of(topic, self._context.topologies, self._topology.name)
        known = self._upstreams.get(topic)
        if known and known.names != [each.name for each in writers]:
            self._upstreams.pop(topic).close()
        if not writers:
            return inf
        if topic not in self._upstreams:
            self._upstreams[topic] = Upstream(self._broker, writers)
        return self._upstreams[topic].advance() or -inf

    def _apply_backpressure(self) -> None:
        """Leave the input of a task unread, while its blocks pile up in one of ours."""
        ahead = {
            (task.stage.number, *sender)
            for task, _ in self._tasks.values()
            if isinstance(task.input, RepartitionReader)
            for sender in task.input.gate.ahead()
        }
        for reader, tasks in self._readers.values():
            for place, task in tasks.items():
                target = task.stage.target
                waits = target is not None and (target.number, task.stage.side, place[1]) in ahead
                if waits and place in reader.offsets:
                    reader.remove(place)
                elif not waits and place not in reader.offsets:
                    reader.add({place: task.input.offset})

    def _commit(self) -> None:
        self._committed_at = monotonic()
        changed = [each for each in self._tasks.values() if each[0].is_changed]
        if self._writer is None or not (changed or self._writer.is_open):
            return
        # 1. Outputs and state are in their topics, so a task's next owner waits for the outcome.
        for task, changelog in changed:
            task.output.flush()
            changelog.send(self._writer)
        self._writer.flush()
        # 2. The group lets them commit only if the tasks are still ours.
        proof = self._member.proof()
        if self._member.has_lost:
            self._discard_uncommitted()
            return
        self._writer.commit(self._offsets_to_commit(), proof)
        # 3. The local copies follow.
        for task, changelog in changed:
            changelog.commit()
            task.is_changed = False
        if self._skips:
            self._context.on_skips(self._skips.copy())
            self._skips.clear()
        self._purge()
        self._committed_at = monotonic()

    def _offsets_to_commit(self) -> dict[Place, int]:
        """Return the offsets to commit. Where two tasks read a partition, the slower counts."""
        offsets: dict[Place, int] = {}
        for reader, tasks in self._readers.values():
            for place, task in tasks.items():
                task.committed = task.progress(reader.offsets.get(place, 0))
                offsets[place] = min(task.committed, offsets.get(place, task.committed))
        return offsets

    def _purge(self) -> None:
        if monotonic() - self._purged_at >= _PURGE_SECONDS:
            self._purged_at, own = monotonic(), self._topology.repartitions
            offsets = {task.place: task.input.first_needed for task, _ in self._tasks.values()}
            if read := {place: n for place, n in offsets.items() if place[0] in own}:
                self._broker.purge(read)

    def _open(self, numbers: list[int]) -> None:
        topology, context = self._topology, self._context
        if self._writer is None:
            self._writer = Transactor(self._broker, f"{topology.name}-{context.server_id}")
        ends = self._broker.ends((topology.changelog, number) for number in numbers)
        changelogs: dict[Place, Changelog] = {}
        try:
            for place, end in ends.items():
                folder = os.path.join(context.folder, topology.name, str(place[1]))
                changelogs[place] = Changelog(folder, place, end)
            self._restore(changelogs, ends)
            for place in sorted(changelogs):
                self._add_task(place[1], changelogs[place])
                del changelogs[place]
        finally:
            for changelog in changelogs.values():
                changelog.close()
        self._warn_of_gaps([self._tasks[number][0] for number in numbers])
        self._heartbeat_at = 0

    def _restore(self, changelogs: dict[Place, Changelog], ends: dict[Place, int]) -> None:
        if any(ends.values()):
            reader = Reader(self._broker)
            try:
                reader.add({place: each.offset for place, each in changelogs.items()})
                for place, messages in reader.until(ends):
                    changelogs[place].restore(messages)
            finally:
                reader.close()

    def _add_task(self, number: int, changelog: Changelog) -> None:
        log = ProcessingLog()
        log.on_skip, log.on_warning = self._skips.append, self._context.on_warning
        dataflow = Dataflow(self._context.clock, log=log)
        task = Task(
            self._topology, number, dataflow, changelog.open(), self._send, self._broker.schemas
        )
        if task.stage.number not in self._readers:
            self._readers[task.stage.number] = Reader(self._broker), {}
        reader, tasks = self._readers[task.stage.number]
        reader.add({task.place: task.input.offset})
        tasks[task.place], self._tasks[number] = task, (task, changelog)

    def _warn_of_gaps(self, tasks: list[Task]) -> None:
        sources = [task for task in tasks if not task.stage.inputs]
        firsts = self._broker.starts({task.place for task in sources}, 0)
        for task in sources:
            if (first := firsts[task.place]) > (offset := task.input.offset):
                self._context.on_warning(
                    f"Offsets {offset} to {first - 1} of partition {task.place[1]} of "
                    f"{task.place[0]} were deleted before they were read."
                )

    def _send(self, topic: str, messages: Iterable[Outgoing]) -> None:
        assert self._writer is not None
        self._writer.send(topic, messages)

    def _discard_uncommitted(self) -> None:
        writer, self._writer = self._writer, None
        with suppress(KafkaFailure):  # A new writer of the same name ends the transaction too.
            if writer is not None and writer.is_open:
                writer.abort()
        for _, changelog in self._tasks.values():
            changelog.close()
        for reader, _ in self._readers.values():
            reader.close()
        while self._upstreams:
            self._upstreams.popitem()[1].close()
        self._tasks, self._readers, self._member.has_lost = {}, {}, False
        self._skips.clear()
        self.lag = 0
