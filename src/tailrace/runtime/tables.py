"""The current rows of tables, and the pull queries that read them."""

from collections.abc import Iterator, Sequence
from decimal import localcontext
from itertools import islice
from typing import Any

from tailrace.compile.graph import Channel, Graph, Outlet, Running
from tailrace.compile.program import Program
from tailrace.model.keys import key_of
from tailrace.model.records import Record
from tailrace.model.types import EXACT
from tailrace.model.windows import DAY_MS
from tailrace.operators.base import FOREVER
from tailrace.operators.tables import ByWindow, Keyed
from tailrace.plan.actions import PullQuery
from tailrace.plan.steps import scans
from tailrace.runtime.dataflow import Dataflow

_PULL_CHUNK = 1024


def keep_table(channel: Channel, *, bounded: bool) -> None:
    """Have a table's rows kept. A closed window stays until its retention has run out."""
    window = channel.source.window
    if window is None:
        channel.store = Keyed()
    elif window.retention_ms is not None:
        channel.store = ByWindow(window.retention_ms)
    else:
        channel.store = ByWindow(FOREVER if bounded else DAY_MS + window.size_ms)


def stored_records(
    channel: Channel, keys: Sequence[Sequence[Any]] | None = None
) -> Iterator[Record]:
    """Yield a table's rows, window by window: all of them, or those of some keys."""
    store = channel.store
    if store is None:
        return
    wanted = None if keys is None else list(dict.fromkeys(map(key_of, keys)))
    for entries in store.in_order() if isinstance(store, ByWindow) else [store.entries]:
        yield from entries.values() if wanted is None else filter(None, map(entries.get, wanted))


def pull(flow: Dataflow, action: PullQuery, outlet: Outlet, records: Iterator[Record]) -> None:
    """Run a pull query over some records of its source."""
    source = scans(action.query.root)[0].source
    graph = Graph(flow.context, bounded=True)
    graph.channels[source.name] = Channel(source, flow.context)
    running = graph.queries["PULL"] = Running("PULL", action.query, outlet)
    take = Program(graph, flow.log.fail).record_taker(source.name, running)
    while outlet.remaining != 0 and (chunk := list(islice(records, _PULL_CHUNK))):
        with localcontext(EXACT):
            for record in chunk:
                take(record)
        outlet.flush()
