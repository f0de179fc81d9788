"""Statements that give rows without end: SELECT with EMIT, and PRINT."""

from msgspec.structs import replace

from tailrace.engine.engine import Engine
from tailrace.model.errors import AnalysisError, suggest
from tailrace.plan.actions import PushQuery
from tailrace.plan.builders import select_all
from tailrace.plan.steps import Output, Query, scans
from tailrace.sql.statements import Print, Select, Statement


def push_query(engine: Engine, statement: Statement) -> Query:
    if isinstance(statement, Print):
        return print_query(engine, statement)
    action = engine.plan(statement) if isinstance(statement, Select) else None
    if not isinstance(action, PushQuery):
        fix = "Write SELECT ... EMIT CHANGES or EMIT FINAL, or use `query` or `execute`."
        raise AnalysisError("This is not a push query.", span=statement.span, fix=fix)
    return action.query


def start_of(engine: Engine, statement: Statement) -> int | None:
    """Return the time from which a push query reads, or None if it reads only what is new."""
    if isinstance(statement, Print):
        return 0 if statement.from_beginning else None
    return engine.start_ms(statement.span)


def print_query(engine: Engine, statement: Print) -> Query:
    """Show a topic's records through the first source that reads it."""
    sources, topic = engine.catalog.sources.values(), statement.topic.text
    exact = [source for source in sources if source.topic == topic]
    found = exact or [source for source in sources if source.topic.upper() == topic.upper()]
    if not found:
        fix = suggest(topic, sorted({source.topic for source in sources}), "topics")
        raise AnalysisError(f"There is no topic {topic}.", span=statement.topic.span, fix=fix)
    query = select_all(found[0])
    outputs = (Output("ROWTIME", scans(query.root)[0].time), *query.outputs)
    return replace(
        query,
        outputs=outputs,
        span=statement.span,
        limit=statement.limit,
        interval=statement.interval,
    )
