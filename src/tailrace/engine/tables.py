"""Streams and tables in the graph, and the current rows of tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.topic_nodes import StoreFactory, TopicNode
from tailrace.engine.row_buffer import RowBuffer
from tailrace.model.keys import key_of
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.model.windows import DAY_MS, WindowRange
from tailrace.operators.base import FOREVER
from tailrace.operators.map_series import BUDGET_ROWS, MapSeries
from tailrace.operators.retention import Retained, budgeted_series
from tailrace.operators.state_store import Serde
from tailrace.operators.tables import table_state_for
from tailrace.plan.catalog import Catalog

_BATCH_RECORDS = 1024


def _pack(record: Record) -> list[Any]:
    start_ms, end_ms = record.window or (None, None)
    return [*record.values, record.time_ms, start_ms, end_ms, record.partition, record.offset]


def _unpack(key: Any, data: list[Any]) -> Record:
    *values, time_ms, start_ms, end_ms, partition, offset = data
    window = None if start_ms is None else (start_ms, end_ms)
    return Record(values, time_ms, window, False, partition, offset)


RECORD_SERDE = Serde(_pack, _unpack)


def keep_table(node: TopicNode, *, bounded: bool) -> None:
    """Have a table's rows kept. A closed window stays until its retention has run out."""
    window, keep_ms = node.source.window, FOREVER if bounded else DAY_MS
    store, serde = node.stores("rows"), RECORD_SERDE
    in_memory: Callable[[], MapSeries] = MapSeries
    node.open_table = partial(keep_table, bounded=bounded)
    if window is not None and window.retention_ms is not None:
        if window.kind in ("TUMBLING", "HOPPING"):
            node.table = Retained(store, window, node.guard.context, serde)
            return
        keep_ms = max(window.retention_ms - window.size_ms - (window.grace_ms or 0), 0)
    elif store.is_durable:
        keep_ms = FOREVER
    elif window is not None:
        in_memory = partial(budgeted_series, window)
    node.table = table_state_for(
        store, window, bounded=bounded, keep_ms=keep_ms, serde=serde, in_memory=in_memory
    )


def stored_records(
    node: TopicNode,
    keys: Sequence[Sequence[Any]] | None = None,
    windows: WindowRange | None = None,
) -> Iterator[Record]:
    """Yield a table's rows, window by window: all of them, or those of some keys and windows."""
    wanted = None if keys is None else list(dict.fromkeys(map(key_of, keys)))
    return node.table.values(wanted, windows) if node.table else iter(())


def pulled_rows(node: TopicNode, request: ScanRequest, log: ProcessingLog) -> Iterator[Record]:
    """Yield the rows for a pull query, and say so if it reaches past those that memory keeps."""
    if node.table and node.table.has_lost(request.windows):
        log.report(
            f"This query reaches windows of {node.source.name} that are no longer kept, so rows "
            f"may be missing. In memory, a table keeps the last day and {BUDGET_ROWS:,} older "
            "rows. Use a data folder to keep them all, or ask for a later WINDOWSTART."
        )
    return stored_records(node, request.keys, request.windows)


def in_batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    remaining = iter(records)
    while batch := list(islice(remaining, _BATCH_RECORDS)):
        yield batch


def copied_rows(node: TopicNode, records: Iterable[Record]) -> Iterable[list[Record]]:
    """Read some of a table's records now, for later use. If it is on disk, so is the copy."""
    if node.table is None or not node.table.writable.store.is_on_disk:
        return [list(records)]
    buffer = RowBuffer()
    for batch in in_batches(records):
        buffer.add(batch)
    return buffer.drain()


def open_node(
    dataflow: Dataflow,
    catalog: Catalog,
    source: Source,
    stores: StoreFactory | None = None,
    *,
    keeps_table: bool,
) -> TopicNode:
    """Add a stream or table to a catalog and to its graph."""
    node = dataflow.graph.nodes[source.name] = TopicNode(source, dataflow.context, stores)
    catalog.sources[source.name] = source
    if source.is_table and (keeps_table or source.value_format.has_partial_changes):
        keep_table(node, bounded=dataflow.graph.bounded)
    dataflow.changed()
    return node


def close_node(dataflow: Dataflow, catalog: Catalog, name: str) -> None:
    del dataflow.graph.nodes[name], catalog.sources[name]
    dataflow.changed()
