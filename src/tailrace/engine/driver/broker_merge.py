"""Merges broker inputs by event time while any of them is catching up.

Otherwise the backlog that is read first would move stream time past the others, which would then
be late. Only inputs that feed the same stream or query are merged. They go on in *rounds*:

1. Each input, in its own thread, fetches records and leaves them waiting, unacknowledged.
2. The last thread to get there finds the lowest watermark of the inputs that are catching up. It
   takes every input's records up to that time, and puts them in time order, in one commit.
3. Each input acknowledges what was taken. The rest waits, so a crash has it sent again.
"""

from collections.abc import Callable, Sequence
from threading import Condition
from time import monotonic, sleep

from tailrace.connectors.backlogs import PATIENCE_SECONDS, put_merged
from tailrace.connectors.protocols import POLL_SECONDS
from tailrace.dataflow.time_order import meeting_groups
from tailrace.engine.driver.patience import Patience
from tailrace.engine.driver.readers import SourceReader
from tailrace.engine.engine import Engine
from tailrace.operators.base import FOREVER

# With this many old records waiting, an input's broker is taken to have more, for some time.
_MANY_RECORDS, _MORE_SECONDS = 10, 0.5
_BUSY_REST_SECONDS, _IDLE_REST_SECONDS = 0.005, 0.025


class _Member:
    def __init__(self, reader: SourceReader) -> None:
        assert reader.source.backlog is not None
        self.reader, self.source, self.backlog = reader, reader.source, reader.source.backlog
        self.is_ready = False  # Its thread waits for a round.
        self.is_left_out = False  # The others waited in vain. It is read alone until it catches up.
        self.has_more_until = 0.0
        self.patience: Patience | None = None  # Set while others wait for it.
        self.failure: Exception | None = None

    def is_catching_up(self) -> bool:
        return self.source.is_behind() or monotonic() < self.has_more_until

    def note_awaited(self, watermark_ms: int, count: int) -> None:
        if self.patience is None:
            self.patience = Patience(monotonic(), watermark_ms)
            self.source.hurry()
        if self.patience.has_run_out(monotonic(), watermark_ms, count):
            self.is_left_out, self.patience = True, None


class BrokerMerge:
    """The rounds of one group of inputs."""

    def __init__(self, engine: Engine, readers: Sequence[SourceReader]) -> None:
        self._engine, self._changed = engine, Condition()
        self.members = {reader: _Member(reader) for reader in readers}
        self._started_ms: int | None = None  # When the inputs last fell behind.

    def is_due(self, reader: SourceReader) -> bool:
        """Say whether a reader has to take part in a round, instead of polling by itself."""
        own = self.members[reader]
        own.is_left_out = own.is_left_out and own.is_catching_up()
        members = self._awaited()
        if not any(it.is_ready or it.backlog.waiting or it.is_catching_up() for it in members):
            self._started_ms = own.patience = None
            return False
        return not own.is_left_out and (len(members) > 1 or own.backlog.waiting > 0)

    def join(self, reader: SourceReader, is_stopping: Callable[[], bool]) -> None:
        """Return after the next round, or raise its error. The reader has fetched its records."""
        own = self.members[reader]
        with self._changed:
            own.is_ready, deadline = True, monotonic() + PATIENCE_SECONDS
            while own.is_ready and not is_stopping():
                absent = [each for each in self._awaited() if not each.is_ready]
                if absent and monotonic() < deadline:
                    self._changed.wait(POLL_SECONDS)
                    continue
                for each in absent:
                    each.is_left_out, each.patience = True, None
                self._run_round([each for each in self.members.values() if each.is_ready])
            own.is_ready, failure, own.failure = False, own.failure, None
        if failure:
            raise failure

    def _awaited(self) -> list[_Member]:
        return [each for each in self.members.values() if not each.is_left_out]

    def _run_round(self, members: list[_Member]) -> None:
        try:
            if any(each.backlog.waiting for each in members):
                with self._engine.transaction():
                    has_put = self._put(members)
                sleep(0 if has_put else _BUSY_REST_SECONDS)
            else:
                for each in members:  # An input may have offsets to commit, which it does itself.
                    each.reader.take(FOREVER)
                    each.patience = None
                sleep(_IDLE_REST_SECONDS)
        except Exception as error:
            for each in members:
                each.failure = error
        finally:
            for each in members:
                each.is_ready = False
            self._changed.notify_all()

    def _put(self, members: list[_Member]) -> bool:
        bounds = {each: self._bound_ms(each) for each in members}
        limit_ms, backend = min(bounds.values()), self._engine.backend
        fetched = {each: each.backlog.waiting for each in members}
        taken = [each for each in members if each.reader.take(limit_ms)]
        for each, bound_ms in bounds.items():
            is_ahead = bound_ms == FOREVER or (bound_ms > limit_ms and each.backlog.waiting)
            if is_ahead or not any(it.backlog.waiting for it in members if it is not each):
                each.patience = None
            else:
                each.note_awaited(bound_ms, fetched[each] - each.backlog.waiting)
        if taken:
            puts = {each.backlog: each.reader.put for each in taken}
            backend.atomically(lambda: put_merged(puts, backend.metadata))
        return bool(taken)

    def _bound_ms(self, member: _Member) -> int:
        """Return the time up to which the other inputs may go on."""
        started_ms = self._started_ms = self._started_ms or self._engine.clock()
        watermark_ms = member.source.fetched_watermark()
        if member.backlog.waiting >= _MANY_RECORDS and watermark_ms < started_ms:
            member.has_more_until = monotonic() + _MORE_SECONDS
        return watermark_ms if member.is_catching_up() else FOREVER


class BrokerMerges:
    """Knows which of a run's inputs are merged. That changes as queries come and go."""

    def __init__(self, engine: Engine, readers: Sequence[SourceReader]) -> None:
        self._engine, self._readers, self._changes = engine, readers, -1
        self._merges: dict[frozenset[SourceReader], BrokerMerge] = {}

    def of(self, reader: SourceReader) -> BrokerMerge | None:
        if self._changes != self._engine.dataflow.changes:
            with self._engine.lock:
                self._regroup()
        return next((merge for group, merge in self._merges.items() if reader in group), None)

    def _regroup(self) -> None:
        engine, merges = self._engine, {}
        topics = {each: each.source.mergeable_topics() for each in self._readers}
        for group in map(frozenset, meeting_groups(engine.dataflow.graph, topics)):
            readers = [each for each in self._readers if each in group]
            merges[group] = self._merges.get(group) or BrokerMerge(engine, readers)
        self._merges, self._changes = merges, engine.dataflow.changes
