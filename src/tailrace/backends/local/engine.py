"""The engine over a data folder. Its push queries, and pull queries on streams, read the logs.

It is built up in layers: `catalog` stores what statements change, `transactions` commits, and
`isolation` lets queries catch up and fail alone.
"""

from collections.abc import Iterator
from itertools import count

from tailrace.backends.local.catch_up import Isolation
from tailrace.backends.local.readers import Follower, Position, position_at
from tailrace.dataflow.dataflow import Clock
from tailrace.dataflow.graph import Collector, RunningQuery
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.engine.engine import system_clock
from tailrace.engine.tables import remembers_tables
from tailrace.model.errors import StorageError, UsageError
from tailrace.model.records import Record
from tailrace.plan import actions
from tailrace.plan.steps import Query, scans
from tailrace.state.logs import Block

__all__ = ["DurableEngine"]


class DurableEngine(Isolation):
    def __init__(self, folder: str, clock: Clock = system_clock) -> None:
        super().__init__(folder, clock)
        self.followers: dict[str, Follower] = {}
        self._transients = count()

    def follow(
        self,
        query: Query,
        collector: Collector,
        start: int | Position | None,
        log: ProcessingLog | None = None,
    ) -> Follower:
        """Start a push query: from a time, from a position, or from now."""
        self.commit()  # It outlives a rollback, so its position must not be one that is undone.
        sources = {self._log_of(scan.source.name).id: scan.source for scan in scans(query.root)}
        position = start
        if not isinstance(position, Position):
            topics = [self.topics[log_id] for log_id in sources]
            position = position_at(self.logs, topics, position, tables=remembers_tables(query))
            position.hidden_through = self.logs.last_id() if start is None else 0
        running = RunningQuery(f"TRANSIENT_{next(self._transients)}", query, collector)
        running.text = query.span.text
        follower = Follower(running, sources, position, self.graph, self.clock, log)
        self.followers[running.id] = follower
        return follower

    def fetch(self, follower: Follower) -> Block | None:
        """Return a follower's next block. All that came before must have been committed."""
        return follower.fetch(self.logs, self.topics)

    def pulled_records(self, action: actions.PullQuery) -> Iterator[Record]:
        source = scans(action.query.root)[0].source
        if source.is_table:
            return super().pulled_records(action)
        return self.logs.records(self._log_of(source.name).id, source, self.logs.last_id())

    def subscribe(
        self, query: Query, collector: Collector, start_ms: int | None = None
    ) -> RunningQuery:
        return self.follow(query, collector, start_ms, self.log).running

    @property
    def has_subscribers(self) -> bool:
        return bool(self._subscribers())

    def pump(self, *, ticks: bool = False, ends: bool = False) -> None:
        self.commit()
        for follower in self._subscribers():
            try:
                with self.database.explained():
                    self._pump(follower, ticks, ends)
            except StorageError:
                raise
            except Exception as error:  # What it read is committed, so the caller has not failed.
                self.stop(follower.running)
                self.log.report(f"Query {follower.running.id} has stopped: {error}")

    def reset(self) -> None:
        raise UsageError("A data folder cannot be reset.", fix="DROP what is no longer wanted.")

    def all_queries(self) -> list[RunningQuery]:
        return [*super().all_queries(), *(each.running for each in self.followers.values())]

    def stop(self, running: RunningQuery) -> None:
        if follower := self.followers.pop(running.id, None):
            follower.is_stopped = True
            follower.collector.end()
        else:
            super().stop(running)

    def _subscribers(self) -> list[Follower]:
        """Return the followers that `pump` runs. Whoever started another one runs that."""
        return [each for each in list(self.followers.values()) if each.dataflow.log is self.log]

    def _pump(self, follower: Follower, ticks: bool, ends: bool) -> None:
        while block := self.fetch(follower):
            follower.take(block)
        if ticks:
            follower.dataflow.tick()
        if ends:
            follower.dataflow.finish()

    def _readers_in_flight(self) -> list[tuple[Position, bool]]:
        followers = [each for each in list(self.followers.values()) if not each.is_done]
        return [(each.position, each.dataflow.log is self.log) for each in followers]

    def _close_node(self, name: str) -> None:
        for follower in list(self.followers.values()):
            if name in follower.running.source_names:
                self.stop(follower.running)
        super()._close_node(name)
