"""Reads each alert's stream with a push query, which is the same on every backend.

A query reads its stream from the start each time that the engine opens, and passes over the rows
whose offsets it has had. So every row is taken once, whenever the process stops.
"""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from tailrace.dataflow.dict_rows import dict_collector
from tailrace.engine.alerts.host import Host
from tailrace.engine.push import TransientQuery
from tailrace.formats.frames import Row
from tailrace.model.alerts import SEVERITIES, AlertRow
from tailrace.model.sources import Source
from tailrace.operators.state_store import StateStore
from tailrace.plan.builders import select_all
from tailrace.plan.steps import Output, scans

# Takes a row, and whether it was stored before this folder first read its stream.
Take = Callable[[AlertRow, bool], None]


class Feeds:
    def __init__(self, engine: Host, store: StateStore, take: Take) -> None:
        self.offsets = store.map("offsets", in_place=False)  # The next one, by query and partition.
        self._streams = store.map("streams", in_place=False)  # The query of each alert, by name.
        self._engine, self._store, self._take = engine, store, take
        self._queries: dict[str, TransientQuery] = {}
        self._in_history: set[str] = set()

    def follow(self) -> list[str]:
        """Read just the alerts that the catalog has now. Return the names of those now gone."""
        engine, gone = self._engine, []
        alerts = {name: each for name, each in engine.catalog.sources.items() if each.alert}
        writers = {name: each.id for name in alerts for each in engine.graph.writers(name)[:1]}
        for name, query_id in list(self._streams.items()):
            if name not in alerts or writers.get(name, query_id) != query_id:
                gone.append(name)
                self._forget(name, query_id)
        for name, source in alerts.items():
            if name not in self._streams:
                self._streams[name] = writers.get(name, name)
                if engine.backend.stored_count(source):
                    self._in_history.add(name)
            if name not in self._queries or self._queries[name].is_stopped:
                self._open(source)
        return gone

    def close(self) -> None:
        while self._queries:
            self._engine.transients.stop(self._queries.popitem()[1].id)

    def _open(self, source: Source) -> None:
        query = select_all(source)
        scan = scans(query.root)[0]
        place = Output("ROWPARTITION", scan.partition), Output("ROWOFFSET", scan.offset)
        query = replace(query, outputs=(*query.outputs, *place))
        collector = dict_collector(query, partial(self._deliver, source.name))
        self._queries[source.name] = self._engine.transients.subscribe(query, collector, 0)
        self._queries[source.name].running.is_hidden = True

    def _forget(self, name: str, query_id: str) -> None:
        del self._streams[name]
        for part in [each for each in self.offsets if each.rpartition("/")[0] == query_id]:
            del self.offsets[part]
        if (query := self._queries.pop(name, None)) is not None:
            self._engine.transients.stop(query.id)

    def _deliver(self, name: str, rows: list[Row]) -> None:
        source = self._engine.catalog.sources.get(name)
        if self._store is not self._engine.backend.alert_store or not (source and source.alert):
            return  # A rollback has undone what it took. New queries will read those rows again.
        for row in rows:
            part, offset = f"{self._streams[name]}/{row['ROWPARTITION']}", row["ROWOFFSET"]
            if offset >= self.offsets.get(part, 0) and row.get("SINCE") is not None:
                self.offsets[part] = offset + 1
                self._take(_alert_row(source, row, (part, offset)), name in self._in_history)
        if name in self._in_history and self._queries[name].reader.is_current():
            self._in_history.remove(name)


def _alert_row(source: Source, row: Row, origin: tuple[str, int]) -> AlertRow:
    assert source.alert is not None
    return AlertRow(
        source.name,
        {column.name: row[column.name] for column in source.key_columns},
        row["STATE"] == "firing",
        row["SINCE"],
        row["CHANGED_AT"] or row["SINCE"],
        row["SEVERITY"] if row["SEVERITY"] in SEVERITIES else source.alert.severity,
        row["MESSAGE"] or "",
        bool(row["PAST"]),
        source.alert.notify,
        origin,
    )
