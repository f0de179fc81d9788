"""Heartbeats: how time moves on through a query while some of its partitions have no records.

A few times a second, each task is told whether its partition is behind, current or idle. It passes
that on to the next stage with its watermark. The next stage leaves an idle sender out, so that one
quiet partition does not keep every window open.

A partition is idle if it has been read to its end and nothing has come for `tailrace.idle.ms`. If
another query writes to it, that query must also have caught up: see `upstream.py`.
"""

from collections.abc import Sequence
from math import inf
from time import monotonic

from tailrace.backends.kafka.active_tasks import ActiveTasks
from tailrace.backends.kafka.blocks import Idleness
from tailrace.backends.kafka.rebuilds import forget_written
from tailrace.backends.kafka.silences import Silences
from tailrace.backends.kafka.sources import SourceReader
from tailrace.backends.kafka.topologies import Topology
from tailrace.backends.kafka.upstream import Upstream, with_feeders
from tailrace.backends.kafka.worker_context import WorkerContext
from tailrace.engine.upgrades.comparison import aggregate_of


class Heartbeats:
    """Works out the idleness of one worker's tasks, and measures their lag along the way."""

    def __init__(self, context: WorkerContext, topology: Topology) -> None:
        self.lag = 0  # Records of the source topics that were not committed, at the last heartbeat.
        self._context, self._topology = context, topology
        self._idle_seconds = context.idle_seconds
        self._upstreams: dict[tuple[str, str], Upstream] = {}  # By topic, and which of its writers.
        self._checked: set[tuple[str, str]] = set()  # Those that this heartbeat has used.
        self._silences = Silences(context, self._check_upstream)
        self._sent_at = monotonic()

    @property
    def is_due(self) -> bool:
        return monotonic() - self._sent_at >= self._idle_seconds / 2

    def make_due(self) -> None:
        self._sent_at = -inf

    def send(self, tasks: ActiveTasks) -> None:
        """Give each task its heartbeat.

        The ends of source partitions come from the broker, because a reader cannot see records
        that wait behind an open transaction.
        """
        sources = [task for task in tasks if not task.stage.inputs]
        # The writers are checked first, so that the ends include all that they have committed.
        topics = {task.place[0] for task in sources if task.needs_idleness}
        every, self._checked, started_at = self._context.topologies, set(), monotonic()
        caught_up_at = {
            topic: self._check_upstream((topic, "all"), [t for t in every if t.sink.topic == topic])
            for topic in topics
        }
        tasks.expect_writers()
        merging = [(t.place, t.input) for t in sources if isinstance(t.input, SourceReader)]
        merging = [(place, source) for place, source in merging if source.merge]
        by_writer = {t: self._silences.caught_up_at(t) for t in {place[0] for place, _ in merging}}
        self._release_held(tasks)
        for key in self._upstreams.keys() - self._checked:
            self._upstreams.pop(key).close()
        ends, lag = self._context.broker.ends({task.place for task in sources}), 0
        for place, source in merging:
            self._silences.tell(source, place, ends[place], by_writer[place[0]])
        for task, reader in tasks.with_readers():
            place = task.place
            offset = reader.offsets.get(place, task.input.offset)
            unread = 0 if task.stage.inputs else max(ends[place] - offset, 0)
            is_quiet = not unread and monotonic() - task.arrived_at >= self._idle_seconds
            idleness = Idleness.IDLE if is_quiet else Idleness.CURRENT
            # A quiet partition whose writers may have stalled gets no heartbeat, so time waits.
            if not is_quiet or caught_up_at.get(place[0], inf) > task.arrived_at:
                task.heartbeat(idleness if place in reader.at_end else Idleness.BEHIND)
            if task.arrivals and place[0] in caught_up_at:
                age_seconds = monotonic() - min(caught_up_at[place[0]], started_at)
                since_ms = int(max(self._context.clock() - age_seconds * 1000, 0))
                task.arrivals.note(since_ms, ends[place], task.progress(offset))
            task.is_changed |= task.progress(offset) > task.committed
            lag += 0 if task.stage.inputs else max(ends[place] - task.done_to, 0)
        self.lag, self._sent_at = lag, monotonic()

    def reset(self) -> None:
        while self._upstreams:
            self._upstreams.popitem()[1].close()
        self._silences = Silences(self._context, self._check_upstream)

    def _release_held(self, tasks: ActiveTasks) -> None:
        """A query that is being rebuilt writes its results once all its stages have caught up."""
        topology, broker = self._topology, self._context.broker
        holding = {task: task.held for task in tasks if task.held and task.held.is_holding}
        if not holding or self._check(("", "own"), [topology]) == -inf:
            return
        aggregate, window = aggregate_of(topology.stages[-1].query), topology.sink.window
        if aggregate and aggregate.emit_final and window and not window.revisable_ms:
            forget_written(broker, topology.sink, list(holding.values()))
        for task, held in holding.items():
            held.release()
            task.is_changed = True

    def _check_upstream(self, key: tuple[str, str], direct: Sequence[Topology]) -> float:
        """Return the monotonic time up to which some queries that write a topic have caught up.

        It is infinite if there are none, and minus infinity while the check is still under way.
        """
        writers = with_feeders(direct, self._context.topologies, self._topology.name)
        return self._check(key, writers)

    def _check(self, key: tuple[str, str], writers: list[Topology]) -> float:
        self._checked.add(key)
        known = self._upstreams.get(key)
        if known and not known.is_about(writers):
            self._upstreams.pop(key).close()
        if not writers:
            return inf
        if key not in self._upstreams:
            self._upstreams[key] = Upstream(self._context.broker, writers)
        return self._upstreams[key].advance() or -inf
