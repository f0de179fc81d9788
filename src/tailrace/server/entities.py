"""SHOW, DESCRIBE and EXPLAIN in the shapes that ksqlDB gives them."""

from tailrace.engine.engine import Engine, Inquiry
from tailrace.engine.listings import answer, explained_query
from tailrace.model.sources import Source
from tailrace.server.descriptions import (
    describe_plan,
    describe_query,
    describe_source,
    schema_of,
    summarise_query,
)
from tailrace.server.gauges import Rates
from tailrace.server.privacy import AlertCensor, censor_queries
from tailrace.server.replies import Body
from tailrace.server.roles import Role
from tailrace.sql.expressions import Name
from tailrace.sql.statements import Describe, DescribeFunction, Explain, Show, Statement


def entity_of(
    engine: Engine, rates: Rates, statement: Statement, overrides: dict[str, str], role: Role
) -> Body:
    """Return ksqlDB's entity for a statement, with one more field, `listing`.

    That holds the same answer as a plain table, for clients such as the shell that only show it.
    """
    assert isinstance(statement, Inquiry)
    rows = answer(engine, statement)
    match statement:
        case Show(what="ALERTS"):
            if role is not Role.ADMIN:
                AlertCensor(engine).censor_rows(rows)
            entity = _entity("alerts", alerts=list(rows))
        case Show():
            entity = _show(engine, rates, statement, overrides)
        case Describe():
            source = engine.catalog.source(statement.name)
            described = describe_source(engine, rates, source, extended=statement.extended)
            entity = _entity("sourceDescription", sourceDescription=described)
        case DescribeFunction():
            entity = _function(engine, statement.name.text)
        case Explain():
            entity = _explanation(engine, statement, overrides)
    if role is not Role.ADMIN:
        censor_queries(entity)
    names = [column.name for column in rows.columns]
    return entity | {"listing": {"columns": names, "rows": [list(row.values()) for row in rows]}}


def _entity(kind: str, **fields: object) -> Body:
    return {"@type": kind, **fields}


def _show(engine: Engine, rates: Rates, show: Show, overrides: dict[str, str]) -> Body:
    sources = sorted(engine.catalog.sources.values(), key=lambda source: source.name)
    queries, functions = engine.all_queries(), engine.functions
    match show.what:
        case "STREAMS" | "TABLES":
            sources = [each for each in sources if each.is_table == (show.what == "TABLES")]
            if show.extended:
                described = [describe_source(engine, rates, s, extended=True) for s in sources]
                return _entity("source_descriptions", sourceDescriptions=described)
            return _entity(show.what.lower(), **{show.what.lower(): list(map(_source, sources))})
        case "TOPICS":
            partitions = {source.topic: source.partitions for source in sources}
            topics = [{"name": t, "replicaInfo": [1] * n} for t, n in sorted(partitions.items())]
            return _entity("kafka_topics", topics=topics)
        case "QUERIES" if show.extended:
            described = [describe_query(engine, running) for running in queries]
            return _entity("query_descriptions", queryDescriptions=described)
        case "QUERIES":
            return _entity("queries", queries=[summarise_query(engine, each) for each in queries])
        case "FUNCTIONS":
            found = map(functions.describe, functions.names(with_aliases=True))
            listed = [{"name": f.name, "type": f.kind.upper(), "category": f.family} for f in found]
            return _entity("function_names", functions=listed)
        case "TYPES":
            types = {name: schema_of(type_) for name, type_ in engine.catalog.types.items()}
            return _entity("type_list", types=types)
        case "VARIABLES":
            variables = [{"name": k, "value": v} for k, v in sorted(engine.variables.items())]
            return _entity("variables", variables=variables)
    properties = {"ksql.streams.auto.offset.reset": "latest"} | engine.properties
    return _entity("properties", properties=properties, overwrittenProperties=list(overrides))


def _source(source: Source) -> Body:
    return {
        "type": source.kind.upper(),
        "name": source.name,
        "topic": source.topic,
        "format": source.value_format.name,
        "keyFormat": source.key_format.name,
        "valueFormat": source.value_format.name,
        "isWindowed": source.window is not None,
    }


def _function(engine: Engine, name: str) -> Body:
    found = engine.functions.describe(name)
    return _entity(
        "describe_function",
        name=found.name,
        type=found.kind.upper(),
        description=" ".join(found.doc.split()),
        functions=[{"description": signature} for signature in found.signatures],
    )


def _explanation(engine: Engine, statement: Explain, overrides: dict[str, str]) -> Body:
    if isinstance(statement.subject, Name):
        described = describe_query(engine, engine.query(statement.subject))
    else:
        described = describe_plan(explained_query(engine, statement))
        described |= {"id": "", "statementText": f"{statement.subject.span.text};", "sinks": []}
    described["overriddenProperties"] = overrides
    return _entity("queryDescription", queryDescription=described, overriddenProperties=overrides)
