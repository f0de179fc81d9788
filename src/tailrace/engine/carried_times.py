"""Keeps it true that a derived stream's time columns hold the times of its rows.

After `CREATE STREAM copied AS SELECT * FROM opens`, `copied.ts` is each row's time. That need not
be so for a row that is inserted, or that another query writes. Such rows are refused while a query
goes by the column. Otherwise the stream stops having time columns, as do those that copy them.
"""

from collections.abc import Collection

from msgspec.structs import replace

from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Backend
from tailrace.engine.push import TransientQueries
from tailrace.model.sources import Source
from tailrace.plan.steps import LookupJoin, Over, Step, StreamJoin, TopN, all_steps, scans


class CarriedTimes:
    """Decides whether a stream may take rows whose times are not in its time columns."""

    def __init__(self, backend: Backend, transients: TransientQueries) -> None:
        self._backend, self._transients = backend, transients

    def why_needed(self, source: Source) -> str | None:
        """Say why a stream must keep its time columns, if it must."""
        names = self._carriers(source)
        pushed = [each.running for each in self._transients.by_id.values()]
        for running in (*self._backend.dataflow.graph.queries.values(), *pushed):
            if _goes_by_time_of(running, names):
                column = source.time_columns[0]
                return (
                    f"{running.id} counts on {column} being the time of each row of {source.name}, "
                    f"which may not be so for these rows. Create {source.name} "
                    f"WITH (timestamp='{column}'), or TERMINATE that query."
                )
        return None

    def forget(self, source: Source) -> None:
        """Have later queries take the time columns of a stream, and their copies, as plain ones."""
        backend = self._backend

        def change() -> None:
            for name in self._carriers(source):
                old = backend.catalog.sources[name]
                new = backend.catalog.sources[name] = replace(old, time_columns=(), ms_columns=())
                backend.dataflow.graph.nodes[name].redefine(new)
                backend.catalog_store.replace_source(old, new)

        backend.catalog_store.change(change)

    def _carriers(self, source: Source) -> list[str]:
        """Return a stream's name, and those of the streams that may have its time columns too."""
        names = [source.name]
        for name in names:
            for sink in (each.sink for each in self._backend.dataflow.graph.readers(name)):
                if not isinstance(sink, TopicNode) or not sink.source.time_columns:
                    continue
                if sink.source.name not in names:
                    names.append(sink.source.name)
        return names


def _goes_by_time_of(running: RunningQuery, names: Collection[str]) -> bool:
    steps = filter(_names_a_time, all_steps(running.query.root))
    return any(scan.source.name in names for step in steps for scan in scans(step))


def _names_a_time(step: Step) -> bool:
    """Say whether a step's SQL has a column or ROWTIME where it needs its rows' time."""
    match step:
        case StreamJoin():
            return step.has_bound_in_on
        case LookupJoin():
            return step.versions is not None and step.versions.as_of is not None
        case TopN():
            return step.newest_wins
    return isinstance(step, Over)
