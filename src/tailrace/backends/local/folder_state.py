"""The state stores of a data folder, its counters and its steps of time, and how they are saved."""

from functools import partial
from itertools import count

from tailrace.backends.local import format_1
from tailrace.backends.local.block_logs import LogContext
from tailrace.backends.local.catalog_entries import BlockOffset, QueryEntry, typed_serde
from tailrace.backends.local.clocks import FolderClocks
from tailrace.backends.local.logs import LogEntry, StepLog
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.topic_nodes import StoreFactory
from tailrace.engine.backend import Metadata
from tailrace.model.positions import FINISHES, LAST, TICKS
from tailrace.model.types import SqlType
from tailrace.operators.state_store import Map
from tailrace.plan.catalog import Catalog
from tailrace.state.backend import StateBackend
from tailrace.state.database import Database
from tailrace.state.journaled_entries import JournaledEntries
from tailrace.state.logs import Logs

_ROWS_PER_OPENING = 2**40
_STEP_LOGS = {TICKS: -1, FINISHES: -2}
_STEP_OWNERS = {f"log {log_id}" for log_id in _STEP_LOGS.values()}


class FolderState:
    """The part of `StoredCatalog` that knows no source and no query."""

    metadata: Metadata
    script_history: Metadata
    output_blocks: Map  # Of the outputs that are bound. Logs keep the blocks that these lack.

    def __init__(self, database: Database, dataflow: Dataflow, catalog: Catalog) -> None:
        self.logs = Logs(database)
        self.state = StateBackend(database, dataflow.budget)
        self.steps: dict[str, StepLog] = {}
        self._clocks = FolderClocks(dataflow.clock)
        self._database, self._dataflow, self._catalog = database, dataflow, catalog
        self._opening = self._saved_turns = 0
        # If no turn of the whole graph has run since the last save, only these owners have changed.
        self._touched: set[str] = set()

    @property
    def last_block(self) -> int:
        return self.logs.last_id()

    def save(self) -> None:
        """Write what has changed. Opening is no change, so a full disk can still be read."""
        state, sql = self.state, self._database.sql
        owners = self._touched if self._dataflow.turns == self._saved_turns else None
        if not (owners is None or owners or state.changed or sql.in_transaction):
            return
        self._saved_turns, self._touched = self._dataflow.turns, set()
        state.collect(None if owners is None else owners | _STEP_OWNERS)
        state.write()
        if sql.in_transaction:
            if sum(steps.write() for steps in self.steps.values()):
                state.collect(_STEP_OWNERS)
            if self._counters.get("openings") != self._opening:
                self._counters["openings"] = self._opening
            self._counters["progress"] = [self._dataflow.context.position, *self._clocks.saved()]
            state.write()

    def touch_all(self) -> None:
        """Have the next save look at every state store. Call it after a change outside a turn."""
        self._saved_turns = -LAST

    def output_block(self, log_id: int) -> int:
        """Return the block of a log after which some output has yet to read it."""
        return min(
            (at.blocks.get(log_id, LAST) for at in self.output_blocks.values()), default=LAST
        )

    def _load_state(self) -> None:
        dataflow = self._dataflow
        self.state.close()
        self.entries = JournaledEntries(self._database.sql, dataflow.budget)
        self.state = StateBackend(self._database, dataflow.budget, entries=self.entries)
        self.logs.release()
        self._log_context = LogContext(self.logs, self._clocks.age_ms, dataflow.is_hurried)
        store = self.state.store("engine", "catalog")
        whole = partial(store.map, in_place=False, resident=True)
        self._types = whole("types", serde=typed_serde(SqlType))
        self._log_entries = whole("logs", serde=typed_serde(LogEntry))
        self._queries = whole("queries", serde=typed_serde(QueryEntry))
        self._counters = whole("counters")
        self.output_blocks = whole("positions", serde=typed_serde(BlockOffset))
        self.metadata = self.script_history = store.map("notes", in_place=False)
        self.alert_store = self.state.store("engine", "alerts")
        self._resume_counting()
        self._touched = set()

    def _resume_counting(self) -> None:
        """Positions never go back, not even after a rollback, as push queries outlive one."""
        context, progress = self._dataflow.context, self._counters.get("progress")
        if progress is None and (last_block := self.last_block):  # It is of format 1.
            progress = format_1.old_progress(self._database.sql, last_block)
        context.position = max(context.position, progress[0] if progress else 0)
        self._clocks.resume(progress and progress[1:])
        # Rows are numbered in order of arrival, across restarts too.
        self._opening = self._counters.get("openings", 0) + 1
        context.sequence = count(self._opening * _ROWS_PER_OPENING)
        for name, log_id in _STEP_LOGS.items():
            store, old = self.state.store(f"log {log_id}", "log"), self.steps.get(name)
            self.steps[name] = StepLog(log_id, self._log_context, store)
            if old is not None:
                self.steps[name].take_over(old)

    def _stores(self, owner: str) -> StoreFactory:
        return partial(self.state.store, owner)
