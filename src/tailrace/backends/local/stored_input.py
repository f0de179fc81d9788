"""Reads again what a persistent query has been given, for the query that replaces it."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from functools import partial

from tailrace.backends.local.logs import TopicLog
from tailrace.backends.local.starts import Start
from tailrace.dataflow.catch_up import RECORDS_PER_STEP, logs_read_by
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.replay import Logs, fetch, replay
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.backend import Gap
from tailrace.engine.tables import stored_records
from tailrace.model.errors import DataError
from tailrace.model.positions import LAST, ReadOffset
from tailrace.operators.base import FOREVER
from tailrace.plan.steps import Lag, Over, TopN, all_steps
from tailrace.state.backend import StateBackend

_SCRATCH = "rebuild"  # The owner of state stores that never outlive a transaction.


class LoggedInput:
    """The logs of one query, from where it started up to where it is."""

    def __init__(
        self,
        state: StateBackend,
        log_of: Logs,
        logs: Mapping[str, TopicLog],
        running: RunningQuery,
        owner: str,
        start: Start | None,
        position: int,
    ) -> None:
        self._state, self._log_of, self._owner = state, log_of, owner
        self._through = running.offset.position if running.offset else position
        streams = [name for name, log in logs.items() if not log.source.is_table]
        # Format 1 did not store where a query started. Tables are always read whole.
        self.is_start_known = start is not None or not streams
        start = start or Start(ReadOffset(dict.fromkeys(logs_read_by(running), 0)), {})
        self._start = start.offset
        self.scratch = partial(state.store, _SCRATCH)
        gaps = [_gap(name, log, start) for name, log in logs.items()]
        self.gap: Gap | None = gaps[0]
        first = min((start.offset.positions[name] for name in streams), default=LAST)
        lost_versions = any(first < log.compacted_through for log in logs.values())
        # With a LAG or a join, a lost record can change the rows of any group.
        reaches_all = len(logs) > 1 or any(
            isinstance(s, Lag | Over | TopN) for s in all_steps(running.query.root)
        )
        if lost_versions or (reaches_all and any(gaps)):
            self.gap = Gap(LAST, FOREVER)

    def replay(self, dataflow: Dataflow, running: RunningQuery) -> None:
        readers, logs = [(running, deepcopy(self._start))], self._log_of
        while fetched := fetch(logs, readers, self._through, RECORDS_PER_STEP):
            replay(dataflow, fetched)
            try:
                self._state.save()  # This lets the caches be emptied.
            except TypeError as error:  # As from a Python aggregate. The transaction is undone.
                raise DataError(f"Query {running.id} was not replaced. {error}") from None

    def discard_state(self, but_for: Collection[str]) -> None:
        for name in self._state.names(self._owner):
            if name not in but_for:
                self._state.discard(self._owner, name)

    def close(self) -> None:
        self._state.discard(_SCRATCH)
        self._state.save()


def _gap(name: str, log: TopicLog, start: Start) -> Gap | None:
    gap = None
    if (
        log.cut_through > start.cuts.get(name, 0)
        and log.cut_position > start.offset.positions[name]
    ):
        gap = Gap(log.cut_position, log.cut_newest_ms)
    window = log.source.window
    if log.compacted_through and log.node and window and window.retention_ms is not None:
        # Compaction has also dropped the windows that are past their retention.
        oldest = next(stored_records(log.node), None)
        time_ms = oldest.window[0] - 1 if oldest and oldest.window else FOREVER
        gap = Gap(LAST, max(time_ms, log.cut_newest_ms))
    return gap
