"""What CREATE OR REPLACE makes of a query's entry: it keeps the state, or has it rebuilt."""

from msgspec.structs import replace

from tailrace.backends.kafka.commands import QueryEntry
from tailrace.backends.kafka.query_entries import new_name
from tailrace.backends.kafka.stages import cut
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.topics import as_it_is, places_of
from tailrace.engine.stored_queries import StoredQuery
from tailrace.engine.upgrades.comparison import aggregates_alike, has_join, identity
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.sources import Source
from tailrace.plan.steps import Filter, Query, all_steps, scans


def with_partitions_of(old: StoredQuery, new: StoredQuery) -> StoredQuery:
    """A replacement is cut into stages as the old query was, before any partitions were added."""
    counts = {source.name: source.partitions for source in old.sources}
    sources = [replace(s, partitions=counts.get(s.name, s.partitions)) for s in new.sources]
    tables = {
        name: with_partitions_of(old.tables.get(name, table), table)
        for name, table in new.tables.items()
    }
    return replace(new, sources=sources, tables=tables)


def replaced(broker: Broker, entry: QueryEntry, old: Query, new: Query, span: Span) -> QueryEntry:
    """`entry` has the new SQL and sink already. Raise if neither way is open."""
    entry = replace(entry, is_refiltered=entry.is_refiltered or _filters(old) != _filters(new))
    layouts = ([stage.layout for stage in cut(query)] for query in (old, new))
    if aggregates_alike(old, new) and next(layouts) == next(layouts):
        return entry
    if obstacle := _obstacle(broker, entry, new):
        cause = f"This change has the query computed again from its stored input, but {obstacle}."
        fix = "DROP it and create it again, which starts from no state."
        raise AnalysisError(cause, span=span, fix=fix)
    return replace(entry, name=new_name(entry.name.rpartition("-")[0]), rebuilds=True)


def _obstacle(broker: Broker, entry: QueryEntry, query: Query) -> str | None:
    """Say why a second run over the topics would not give the rows that the first has given."""
    sources = [scan.source for scan in scans(query.root)]
    if not entry.sink.is_table:
        return "a stream's rows cannot be written twice"
    if entry.is_refiltered:
        return "its WHERE or HAVING is not the one that it started with"
    if has_join(query) and len({source.is_table for source in sources}) > 1:
        return "a table's topic does not keep the rows that a stream has been joined to"
    lost = (each for each in sources if not _has_all_records(broker, entry, each))
    return next((f"topic {each.topic} no longer has all of it" for each in lost), None)


def _has_all_records(broker: Broker, entry: QueryEntry, source: Source) -> bool:
    """Compaction can move a table's first offset, but leaves its rows."""
    source, topic_id = as_it_is(broker, source)
    if entry.topic_ids.get(source.topic, topic_id) != topic_id:
        return False
    if source.is_table and source.window is None:
        return True
    firsts = broker.starts(places_of(source), 0).values()
    is_whole = all(a <= b for a, b in zip(firsts, entry.starts[source.name], strict=False))
    is_compacted = "compact" in broker.config(source.topic).get("cleanup.policy", "")
    return is_whole and (source.is_table or not is_compacted)


def _filters(query: Query) -> list[object]:
    return [identity(step.condition) for step in all_steps(query.root) if isinstance(step, Filter)]
