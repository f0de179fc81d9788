"""A server's share of one query: a thread that runs the tasks that the consumer group assigns.

Outputs, state and offsets are committed in one Kafka transaction. After any failure of Kafka, and
after losing a task in a rebalance, the worker discards all that it has not committed, and restores
its tasks from their changelogs. So each record affects the results exactly once.
"""

import os
from collections.abc import Callable
from threading import Event, Thread
from time import monotonic

from tailrace.backends.kafka.active_tasks import ActiveTasks
from tailrace.backends.kafka.heartbeats import Heartbeats
from tailrace.backends.kafka.stalls import Stall, missing_acls
from tailrace.backends.kafka.topologies import Topology
from tailrace.backends.kafka.transactions import Transactions
from tailrace.backends.kafka.worker_context import WorkerContext
from tailrace.connectors.kafka.failures import Denied, KafkaFailure, Rebalanced, Refused
from tailrace.connectors.kafka.groups import Member
from tailrace.connectors.kafka.schema_registry import RegistryFailure
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.model.records import Skip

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
        self._worker_context, self._broker = context, context.broker
        self._topology, self._after = topology, after
        self._stopping, self._stall = Event(), Stall()
        self._final_error: str | None = None  # Why it has stopped, if nobody told it to.
        self._log, self._skips = ProcessingLog(), list[Skip]()  # Since the last commit.
        self._log.on_skip, self._log.on_warning = self._skips.append, context.on_warning
        name = f"{topology.name}-{context.server_id}"
        self._writes = Transactions(context.broker, topology, name, self._log)
        self._tasks = ActiveTasks(context, topology, self._writes)
        self._heartbeats = Heartbeats(context, topology)
        settings = context.broker.settings
        self._commit_seconds = settings.number("tailrace.commit.interval.ms", 100) / 1e3
        self._sleep_seconds = _MIN_SLEEP_SECONDS
        self._committed_at = self._purged_at = monotonic()

    @property
    def error(self) -> str | None:
        """Why it gets no further: it has ended, or it has been failing for a while."""
        return self._final_error or (None if self._stopping.is_set() else self._stall.error)

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        if self._after is not None:  # It uses the same files and the same transactional id.
            self._after.join()
            self._after = None
        try:
            self._run()
        except Exception as error:
            self._end(error)
            if os.environ.get("TAILRACE_DEBUG"):
                raise

    def _run(self) -> None:
        self._join()
        try:
            while not self._stopping.is_set():
                self._attempt(self._step)
            self._attempt(self._commit)
        except Exception as error:  # Publish it now, because leaving the group can take a while.
            self._end(error)
            raise
        finally:
            self._discard_uncommitted()
            self._member.leave()

    def _join(self) -> None:
        self._member = Member(self._broker, self._topology.name, self._topology.changelog)

    def _end(self, error: Exception) -> None:
        self._final_error = self._final_error or str(error) or type(error).__name__

    def _attempt(self, work: Callable[[], None]) -> None:
        tried_at = monotonic()
        try:
            work()
        except Rebalanced:
            self._discard_uncommitted()
        except Refused as failure:
            self._stall.note_failure(failure.cause, tried_at)
            self._discard_uncommitted(was_refused=True)
        except (KafkaFailure, RegistryFailure) as failure:
            cause = failure.cause
            if isinstance(failure, Denied):
                cause = missing_acls(self._broker, self._topology) or cause
            self._stall.note_failure(cause, tried_at)
            if not self._stopping.is_set():
                self._worker_context.on_warning(f"{cause} Work goes on from the last commit.")
            self._discard_uncommitted()
            if not self._stopping.wait(_RETRY_SECONDS) and self._member.has_failed:
                self._member.leave()
                self._join()

    def _step(self) -> None:
        self._follow_assignment()
        has_read = self._tasks.poll()
        if self._heartbeats.is_due:
            self._tasks.topics.check()
            self._tasks.apply_backpressure()
            self._heartbeats.send(self._tasks)
        if self._is_commit_due():
            self._commit()
            self._stall.note_success(is_current=self._tasks.is_current)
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
            if self._writes.writer is None:
                self._writes.open()
            self._tasks.open(sorted(self._member.owned - self._tasks.by_number.keys()))
            self._heartbeats.make_due()
        elif not self._member.owned:
            self._heartbeats.lag = 0

    def _is_commit_due(self) -> bool:
        is_busy = self._tasks.is_behind and self._heartbeats.lag > _BACKLOG
        seconds = max(self._commit_seconds, _BUSY_COMMIT_SECONDS if is_busy else 0)
        has_many_skips = len(self._skips) > _MAX_SKIPS_PER_COMMIT
        return has_many_skips or monotonic() - self._committed_at >= seconds

    def _commit(self) -> None:
        self._committed_at, writer = monotonic(), self._writes.writer
        changed = [each for each in self._tasks.by_number.values() if each[0].is_changed]
        if writer is None or not (changed or writer.is_open):
            return
        # 1. Write outputs and state to their topics. From here on, a server that takes over a task
        #    finds an open transaction in its changelog, and waits for the outcome.
        for task, changelog in changed:
            task.output.flush()
            changelog.send(writer, self._writes.most_bytes(self._topology.changelog))
        writer.flush()
        self._tasks.topics.check()
        # 2. Commit them with the offsets. Kafka refuses if the group has moved our tasks meanwhile.
        membership = self._member.proof()
        if self._member.has_lost:
            self._discard_uncommitted()
            return
        self._writes.commit(self._tasks.offsets_to_commit(), membership)
        # 3. Commit the local copies of the state, and hand on what the processing log has.
        for task, changelog in changed:
            changelog.commit()
            task.is_changed = False
        if self._log.tally:
            tally, skips = self._log.tally.copy(), self._skips.copy()
            self._worker_context.on_log(self._topology.name, tally, skips)
            self._forget_log()
        self._writes.renew()
        self._purge()
        self._committed_at = monotonic()

    def _purge(self) -> None:
        """Now and then, delete the blocks of repartition topics that no task needs any more."""
        if monotonic() - self._purged_at >= _PURGE_SECONDS:
            self._purged_at, own = monotonic(), self._topology.repartitions
            offsets = {task.place: task.input.first_needed for task in self._tasks}
            try:
                if read := {place: n for place, n in offsets.items() if place[0] in own}:
                    self._broker.purge(read)
            except KafkaFailure as failure:
                self._worker_context.on_warning(f"A repartition topic grows. {failure.cause}")

    def _discard_uncommitted(self, *, was_refused: bool = False) -> None:
        self._writes.discard(was_refused=was_refused)
        self._tasks.close()
        self._heartbeats.reset()
        self._forget_log()
        self._member.has_lost = False

    def _forget_log(self) -> None:
        self._log.tally.clear()
        self._skips.clear()
