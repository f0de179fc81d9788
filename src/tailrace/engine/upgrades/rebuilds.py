"""Runs a replacement's aggregates over the input that the old query has already been given.

They run in a dataflow of their own, and their rows reach no reader. The rows only supply the new
columns of the table's stored rows, so that a pull query finds them in closed windows too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.replay import own_dataflow
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import StoreFactory, TopicNode, in_memory
from tailrace.engine.backend import Gap, StoredInput
from tailrace.engine.tables import stored_records
from tailrace.engine.upgrades.comparison import has_join, identity, with_old_where
from tailrace.engine.upgrades.groups import Regrouping, accumulators, is_same
from tailrace.model.keys import key_of
from tailrace.model.records import Record
from tailrace.operators.base import Accumulator, Place
from tailrace.operators.state_store import Map
from tailrace.plan.steps import Filter, Output, Query, Step


class Rebuild:
    """One run over a query's stored input, and the two ways to use the state that it leaves."""

    def __init__(
        self, outer: Dataflow, stored: StoredInput, old: RunningQuery, query: Query, sink: TopicNode
    ) -> None:
        self._outer, self._stored, self._old = outer, stored, old
        self._query, self._sink = query, sink
        self.is_complete = stored.gap is None and stored.is_start_known

    def replace_state(self, new: RunningQuery) -> None:
        """Give the new query the state that it would have if it had run from the start."""
        step, kept = new.query.root, set[str]()
        while isinstance(step, Filter):  # HAVING remembers which rows it has let into the table.
            kept.add(new.step_ids[id(step)])
            step = step.input
        having = {name: op for name, op in new.operators.items() if name in kept}
        self._stored.discard_state(kept)
        with self._run(step, self._old.stores) as (shadow, rows):
            self._fill_columns(rows, set())
        # On disk, operators are made again from the state stores that the run has filled.
        new.operators = having | ({} if self._old.is_durable else shadow.operators)

    def fill_in(self, regrouping: Regrouping) -> None:
        """Add the new aggregates to the old groups, computed from the rows that those have had."""
        step, unknown_keys = with_old_where(regrouping.was, regrouping.now), set()
        with self._run(step, self._stored.scratch) as (shadow, rows):
            groups = self._stored.scratch("groups").map("groups", in_place=False)
            groups.update(accumulators(shadow, step))

            def rebuilt(place: Place, last_fields: list[Any]) -> Accumulator | None:
                start_ms, key = place[:2]
                if start_ms is not None:
                    return groups.get(place) if self._reaches(start_ms) else None
                gap, began = self._stored.gap, last_fields[1:] or [0]
                if gap is None or began[0] > gap.position:
                    return groups.get(place)
                unknown_keys.add(key)
                return None

            regrouping.apply(rebuilt)
            self._fill_columns(rows, unknown_keys)

    def _reaches(self, start_ms: int) -> bool:
        """Say whether the log has all the records of a window that starts at some time."""
        gap, window = self._stored.gap, self._sink.source.window
        margin_ms = window.size_ms if window and window.kind == "SESSION" else 0
        return gap is None or start_ms - margin_ms > gap.time_ms

    @contextmanager
    def _run(self, step: Step, stores: StoreFactory) -> Iterator[tuple[RunningQuery, Map]]:
        """Yield the query that has run, and its last row for each key and window."""
        columns = self._sink.source.columns
        keys = [at for at, column in enumerate(columns) if column.role == "key"]
        bounds = [Output(slot.name, slot) for slot in step.bounds or ()]
        query = replace(self._query, root=step, outputs=(*self._query.outputs, *bounds))
        rows = self._stored.scratch("rows").map("rows", in_place=False)

        def deliver(made: list[list[Any]]) -> None:
            for row in filter(None, made):
                rows[key_of([row[at] for at in keys]), *row[len(columns) :]] = row

        collector = Collector(query, lambda _, *values: list(values), lambda *_: None, deliver)
        collector.is_timed = True  # The accumulators then keep their groups' times.
        shadow = RunningQuery(self._old.id, query, collector)
        shadow.stores, shadow.number = stores, self._old.number
        dataflow = own_dataflow(self._outer, shadow, ProcessingLog())
        dataflow.context.sequence = self._outer.context.sequence
        self._stored.replay(dataflow, shadow)
        yield shadow, rows
        self._stored.close()

    def _fill_columns(self, rows: Map, unknown_keys: set[Any]) -> None:
        """Set the new columns of each stored row that the run has made again."""
        old, new, table = self._old.query.outputs, self._query.outputs, self._sink.table
        pairs = enumerate(zip(old, new, strict=False))
        unchanged = [at for at, (was, now) in pairs if identity(was.term) == identity(now.term)]
        keys = [at for at, column in enumerate(self._sink.source.columns) if column.role == "key"]

        def filled(record: Record) -> Record:
            values, window = record.values, record.window or ()
            key = key_of([values[at] for at in keys])
            if key in unknown_keys or (window and not self._reaches(window[0])):
                return record
            row = rows.get((key, *window))
            if row is None or not all(is_same(row[at], values[at]) for at in unchanged):
                return record
            return replace(record, values=[*values[: len(old)], *row[len(old) : len(new)]])

        if table is not None and len(new) > len(old):
            table.change_all(filled)


def rows_as_input(dataflow: Dataflow, running: RunningQuery) -> StoredInput | None:
    """With no log, a table's current rows can stand in for it, if the query has seen just those."""
    node = dataflow.graph.nodes[running.source_names[0]]
    if node.table is None or node.source.window or running.offset or has_join(running.query):
        return None
    return _TableRows(node)


class _TableRows:
    gap: Gap | None = None
    is_start_known = True
    scratch = staticmethod(in_memory)

    def __init__(self, node: TopicNode) -> None:
        self._node = node

    def replay(self, dataflow: Dataflow, running: RunningQuery) -> None:
        name = self._node.source.name
        dataflow.give(running, [(name, record) for record in stored_records(self._node)])

    def discard_state(self, but_for: object) -> None:
        """State in memory goes with its operators."""

    def close(self) -> None:
        pass
