"""A server's share of one query: a thread that runs the tasks that the consumer group assigns.

Outputs, state and offsets are committed in one Kafka transaction. After any failure of Kafka, and
after losing a task in a rebalance, the worker discards all that it has not committed, and restores
its tasks from their changelogs. So each record affects the results exactly once.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import Event, Thread
from time import monotonic

from tailrace.backends.kafka.active_tasks import ActiveTasks
from tailrace.backends.kafka.heartbeats import Heartbeats
from tailrace.backends.kafka.tasks import Topology
from tailrace.backends.kafka.worker_context import WorkerContext
from tailrace.connectors.kafka.broker import KafkaFailure, Rebalanced
from tailrace.connectors.kafka.groups import Member
from tailrace.connectors.kafka.schema_registry import RegistryFailure
from tailrace.connectors.kafka.writer import Outgoing, Transactor

_MIN_SLEEP_SECONDS, _MAX_SLEEP_SECONDS = 0.005, 0.05
_RETRY_SECONDS = 0.5
_PURGE_SECONDS = 30
# With a lag of over `_BACKLOG` records, throughput matters more than latency: commits are rarer.
_BUSY_COMMIT_SECONDS = 1.0
_BACKLOG = 20_000
_MAX_SKIPS_PER_COMMIT = 10_000


class Worker(Thread):
    """Polls, processes and commits for one query, like a stream thread of Kafka Streams."""

    def __init__(self, context: WorkerContext, topology: Topology, after: "Worker | None") -> None:
        """`after` is the query's previous worker on this server, which must end first."""
        super().__init__(name=topology.name, daemon=True)
        self.error: str | None = None  # Why it has stopped, if nobody told it to.
        self._worker_context, self._broker = context, context.broker
        self._topology, self._after = topology, after
        self._stopping = Event()
        self._tasks = ActiveTasks(context, topology, self._send)
        self._heartbeats = Heartbeats(context, topology)
        self._writer: Transactor | None = None
        settings = context.broker.settings
        self._commit_seconds = settings.number("tailrace.commit.interval.ms", 100) / 1e3
        self._sleep_seconds = _MIN_SLEEP_SECONDS
        self._committed_at = self._purged_at = monotonic()

    @property
    def lag(self) -> int:
        """How many records of the source topics its tasks have yet to read."""
        return self._heartbeats.lag

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        if self._after is not None:  # It uses the same files and the same transactional id.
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
        except Exception as error:  # Publish it now, because leaving the group can take a while.
            self.error = str(error) or type(error).__name__
            raise
        finally:
            self._discard_uncommitted()
            self._member.leave()

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Rebalanced:
            self._discard_uncommitted()
        except (KafkaFailure, RegistryFailure) as failure:
            if not self._stopping.is_set():
                warning = f"{failure.cause} Work goes on from the last commit."
                self._worker_context.on_warning(warning)
            self._discard_uncommitted()
            self._stopping.wait(_RETRY_SECONDS)

    def _step(self) -> None:
        self._follow_assignment()
        has_read = self._tasks.poll()
        if self._heartbeats.is_due:
            self._tasks.apply_backpressure()
            self._heartbeats.send(self._tasks)
        if self._is_commit_due():
            self._commit()
        if has_read:
            self._sleep_seconds = _MIN_SLEEP_SECONDS
        else:
            self._stopping.wait(self._sleep_seconds)
            self._sleep_seconds = min(2 * self._sleep_seconds, _MAX_SLEEP_SECONDS)

    def _follow_assignment(self) -> None:
        self._member.poll()
        if self._member.has_lost:
            self._discard_uncommitted()
        if self._member.owned - self._tasks.by_number.keys():
            self._commit()  # This polls the group too, so the assignment may change again.
            if self._writer is None:
                name = f"{self._topology.name}-{self._worker_context.server_id}"
                self._writer = Transactor(self._broker, name)
            self._tasks.open(sorted(self._member.owned - self._tasks.by_number.keys()))
            self._heartbeats.make_due()

    def _is_commit_due(self) -> bool:
        is_busy = self._tasks.is_behind and self.lag > _BACKLOG
        seconds = max(self._commit_seconds, _BUSY_COMMIT_SECONDS if is_busy else 0)
        has_many_skips = len(self._tasks.skips) > _MAX_SKIPS_PER_COMMIT
        return has_many_skips or monotonic() - self._committed_at >= seconds

    def _commit(self) -> None:
        self._committed_at = monotonic()
        changed = [each for each in self._tasks.by_number.values() if each[0].is_changed]
        if self._writer is None or not (changed or self._writer.is_open):
            return
        # 1. Write outputs and state to their topics. From here on, a server that takes over a task
        #    finds an open transaction in its changelog, and waits for the outcome.
        for task, changelog in changed:
            task.output.flush()
            changelog.send(self._writer)
        self._writer.flush()
        # 2. Commit them with the offsets. Kafka refuses if the group has moved our tasks meanwhile.
        membership = self._member.proof()
        if self._member.has_lost:
            self._discard_uncommitted()
            return
        self._writer.commit(self._tasks.offsets_to_commit(), membership)
        # 3. Commit the local copies of the state, and hand on the processing log's entries.
        for task, changelog in changed:
            changelog.commit()
            task.is_changed = False
        if skips := self._tasks.skips:
            self._worker_context.on_skips(skips.copy())
            skips.clear()
        self._purge()
        self._committed_at = monotonic()

    def _purge(self) -> None:
        """Now and then, delete the blocks of repartition topics that no task needs any more."""
        if monotonic() - self._purged_at >= _PURGE_SECONDS:
            self._purged_at, own = monotonic(), self._topology.repartitions
            offsets = {task.place: task.input.first_needed for task in self._tasks}
            if read := {place: n for place, n in offsets.items() if place[0] in own}:
                self._broker.purge(read)

    def _send(self, topic: str, messages: Iterable[Outgoing]) -> None:
        assert self._writer is not None
        self._writer.send(topic, messages)

    def _discard_uncommitted(self) -> None:
        writer, self._writer = self._writer, None
        with suppress(KafkaFailure):  # The next writer with this transactional id aborts it too.
            if writer is not None and writer.is_open:
                writer.abort()
        self._tasks.close()
        self._heartbeats.reset()
        self._member.has_lost = False
