"""SHOW, DESCRIBE and EXPLAIN in the shapes that ksqlDB gives them."""

from tailrace.engine.engine import Engine, Inquiry
from tailrace.engine.listings import answer, explained_query
from tailrace.engine.push import OFFSET_RESETS
from tailrace.engine.topics import replicas_by_topic
from tailrace.formats.frames import Rows
from tailrace.model.sources import Source
from tailrace.server.descriptions import (
    describe_function,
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
from tailrace.server.scripts import RequestScript
from tailrace.sql.expressions import Name
from tailrace.sql.statements import Describe, DescribeFunction, Explain, Show, Statement, filled_by


def entity_of(
    engine: Engine, rates: Rates, statement: Statement, script: RequestScript, host: str
) -> Body:
    """Return ksqlDB's entity for a statement, with one more field, `listing`.

    That holds the same answer as a plain table, for clients such as the shell that only show it.
    """
    assert isinstance(statement, Inquiry)
    rows, overrides, role = answer(engine, statement), script.overrides, script.role
    match statement:
        case Show(what="ALERTS"):
            if role is not Role.ADMIN:
                AlertCensor(engine).censor_rows(rows)
            entity = _entity("alerts", alerts=list(rows))
        case Show(what="TOPICS"):
            entity = _topics(engine, statement, rows)
        case Show():
            entity = _show(engine, rates, statement, overrides, host)
        case Describe():
            entity = _description(engine, rates, statement)
        case DescribeFunction():
            found = engine.functions.describe(statement.name.text)
            entity = _entity("describe_function", **describe_function(found))
        case Explain():
            entity = _explanation(engine, statement, overrides, host)
    if role is not Role.ADMIN:
        censor_queries(entity)
    names = [column.name for column in rows.columns]
    return entity | {"listing": {"columns": names, "rows": [list(row.values()) for row in rows]}}


def _entity(kind: str, **fields: object) -> Body:
    return {"@type": kind, **fields}


def _show(engine: Engine, rates: Rates, show: Show, overrides: dict[str, str], host: str) -> Body:
    sources = sorted(engine.catalog.sources.values(), key=lambda source: source.name)
    queries, functions = engine.all_queries(), engine.functions
    match show.what:
        case "STREAMS" | "TABLES":
            sources = [each for each in sources if each.is_table == (show.what == "TABLES")]
            if show.extended:
                described = [describe_source(engine, rates, s, extended=True) for s in sources]
                return _entity("source_descriptions", sourceDescriptions=described)
            return _entity(show.what.lower(), **{show.what.lower(): list(map(_source, sources))})
        case "QUERIES" if show.extended:
            described = [describe_query(engine, running, host) for running in queries]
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
    return _properties(engine, overrides)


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


def _topics(engine: Engine, show: Show, rows: Rows) -> Body:
    replicas = replicas_by_topic(engine.backend, with_hidden=show.with_hidden)
    topics: list[Body] = [{"name": name, "replicaInfo": each} for name, each in replicas.items()]
    if not show.extended:
        return _entity("kafka_topics", topics=topics)
    by_name = {row["TOPIC"]: row for row in rows}
    for topic in topics:
        row = by_name.get(topic["name"], {})
        topic["consumerCount"] = row.get("CONSUMERS", 0)
        topic["consumerGroupCount"] = row.get("CONSUMER_GROUPS", 0)
    return _entity("kafka_topics_extended", topics=topics)


def _properties(engine: Engine, overrides: dict[str, str]) -> Body:
    is_set = any(name in engine.properties for name in OFFSET_RESETS)
    defaults = {} if is_set else {"ksql.streams.auto.offset.reset": "latest"}
    values = sorted((defaults | engine.properties).items())
    return _entity(
        "properties",
        properties=[{"name": name, "scope": "KSQL", "value": value} for name, value in values],
        overwrittenProperties=list(overrides),
        defaultProperties=list(defaults),
    )


def _description(engine: Engine, rates: Rates, statement: Describe) -> Body:
    source = engine.catalog.source(statement.name)
    described = describe_source(engine, rates, source, extended=statement.extended)
    if statement.extended and (replicas := replicas_by_topic(engine.backend).get(source.topic)):
        described["replication"] = replicas[0]
    return _entity("sourceDescription", sourceDescription=described)


def _explanation(engine: Engine, statement: Explain, overrides: dict[str, str], host: str) -> Body:
    if isinstance(subject := statement.subject, Name):
        described = describe_query(engine, engine.query(subject), host)
    else:
        described = describe_plan(explained_query(engine, statement), subject.span.text)
        if sink := filled_by(subject):
            described |= {"queryType": "PERSISTENT", "sinks": [sink]}
    described["overriddenProperties"] = overrides
    return _entity("queryDescription", queryDescription=described, overriddenProperties=overrides)
