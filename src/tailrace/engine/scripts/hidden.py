"""A bare query that has state runs as a derived stream, so that its state is committed.

The stream's columns are the query's outputs, and its key is what a deletion shows. An output then
only follows that stream's log.
"""

from msgspec.structs import replace

from tailrace.dataflow.outputs import deletion_outputs
from tailrace.engine.engine import Engine
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.sources import Column, Format, Source
from tailrace.plan.actions import PutSource
from tailrace.plan.builders import scan_of
from tailrace.plan.steps import Explode, Filter, Output, Query, Rekey, Scan, all_steps, scans
from tailrace.sql.expressions import Name
from tailrace.sql.statements import Drop, Statement

PREFIX = "$OUTPUT_"


def has_state(query: Query) -> bool:
    """A filter of a table has some: it knows which rows it has let through."""
    return not all(
        isinstance(step, Scan) or (isinstance(step, Filter | Rekey | Explode) and not step.is_table)
        for step in all_steps(query.root)
    )


def hide(engine: Engine, statement: Statement, query: Query, digest: str) -> Query:
    """Run a script's last query as a stream. Return the query that shows that stream."""
    source = _stream_for(query, f"{PREFIX}{digest[:12].upper()}")
    if (old := engine.catalog.sources.get(source.name)) and old.columns != source.columns:
        drop_hidden(engine, source.name, statement.span)  # Its * stands for more columns now.
    return run_as_stream(engine, statement, query, source.name)


def run_as_stream(engine: Engine, statement: Statement, query: Query, name: str) -> Query:
    """Start a query's stream, unless it is there. Return the query that shows it."""
    source = _stream_for(query, name)
    if (old := engine.catalog.sources.get(name)) is None:
        engine.apply(PutSource(source, query), statement)
    elif old.columns != source.columns:
        cause = "The query's * stands for other columns than when its state was stored."
        raise AnalysisError(cause, span=statement.span, fix="Start it afresh, under a new name.")
    scan = scan_of(source)
    outputs = tuple(Output(slot.name, slot) for slot in scan.columns)
    return replace(query, root=scan, outputs=outputs)


def behind(engine: Engine, query: Query) -> Query:
    """Return the query that was written, if this one only shows its hidden stream."""
    name = scans(query.root)[0].source.name
    writers = engine.graph.writers(name) if name.startswith(PREFIX) else []
    return writers[0].query if writers else query


def hidden_streams(engine: Engine, reading: str | None = None) -> list[str]:
    names = [name for name in engine.catalog.sources if name.startswith(PREFIX)]
    if reading is None:
        return names
    readers = engine.graph.readers(reading)
    return [name for name in names if any(each in readers for each in engine.graph.writers(name))]


def drop_hidden(engine: Engine, name: str, span: Span) -> None:
    engine.execute(Drop(Name(name, span=span), is_table=False, delete_topic=True, span=span))
    engine.log.warn("The last query has changed, so the state of the earlier one was dropped.")


def _stream_for(query: Query, name: str) -> Source:
    keys = {output.name for output in deletion_outputs(query)}
    columns = tuple(
        Column(each.name, each.term.type, "key" if each.name in keys else "value")
        for each in query.outputs
    )
    return Source(
        name=name,
        is_table=False,
        columns=columns,
        topic=name,
        key_format=Format("JSON"),
        value_format=Format("JSON"),
        derived=True,
        sql=query.span.text,
    )
