"""PRINT: a topic's records as they arrive, shown through the first source that reads it."""

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError, suggest
from tailrace.plan.builders import select_all
from tailrace.plan.steps import Output, Query, scans
from tailrace.runtime.engine import Engine
from tailrace.sql.statements import Print


def print_query(engine: Engine, statement: Print) -> Query:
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
