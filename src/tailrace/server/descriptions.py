"""Types, sources, queries and functions in the JSON shapes of ksqlDB's API.

ksqlDB's own CLI refuses a reply that lacks one of its lists or texts, so those that we have nothing
for are there, and empty.
"""

import re

from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.engine import Engine
from tailrace.functions.registry import Description
from tailrace.model.sources import Column, Source
from tailrace.model.types import ArrayType, DecimalType, MapType, SqlType, StructType
from tailrace.model.windows import Window
from tailrace.plan.explain import explain
from tailrace.plan.steps import Query, scans, window_of
from tailrace.server.figures import query_figures, source_figures, window_figures
from tailrace.server.gauges import Rates
from tailrace.server.replies import Body

# One parameter of a signature such as "F(map MAP<K, V>, keep (K, V) => BOOLEAN, [n INTEGER])".
_PARAMETER = re.compile(r"\[?([a-z_]\w*) (.+?)(\.\.\.)?(\])?(?:, (?=\[?[a-z_])|$)")


def schema_of(type_: SqlType) -> Body:
    schema: Body = {"type": str(type_), "fields": None, "memberSchema": None}
    match type_:
        case DecimalType(precision, scale):
            schema |= {"type": "DECIMAL", "parameters": {"precision": precision, "scale": scale}}
        case ArrayType(item):
            schema |= {"type": "ARRAY", "memberSchema": schema_of(item)}
        case MapType(_, value):
            schema |= {"type": "MAP", "memberSchema": schema_of(value)}
        case StructType(fields):
            schema |= {"type": "STRUCT", "fields": [_field(Column(*field)) for field in fields]}
    return schema


def _field(column: Column) -> Body:
    field: Body = {"name": column.name, "schema": schema_of(column.type)}
    if column.header_key is not None:
        field["headerKey"] = column.header_key
    return field if column.role == "value" else field | {"type": column.role.upper()}


def _window_type(window: Window | None) -> str | None:
    """ksqlDB has no name for SLIDING. Its windows, too, have one size and overlap."""
    return ("HOPPING" if window.kind == "SLIDING" else window.kind) if window else None


def describe_source(engine: Engine, rates: Rates, source: Source, *, extended: bool) -> Body:
    readers = [each for each in engine.all_queries() if source.name in each.source_names]
    described = {
        "name": source.name,
        "type": source.kind.upper(),
        "windowType": _window_type(source.window),
        "readQueries": [summarise_query(engine, each) for each in readers],
        "writeQueries": [summarise_query(engine, q) for q in engine.graph.writers(source.name)],
        "fields": list(map(_field, source.columns)),
        "key": ", ".join(column.name for column in source.key_columns),
        "timestamp": source.time.text if source.time else "",
        "format": source.value_format.name,
        "keyFormat": source.key_format.name,
        "valueFormat": source.value_format.name,
        "topic": source.topic,
        "partitions": source.partitions,
        "replication": 1,
        "statement": f"{source.sql.rstrip(';')};",
        "extended": extended,
        "statistics": "",
        "errorStats": "",
        # What has to be dropped before it can be.
        "sourceConstraints": [sink.name for each in readers for sink in _sinks(each)],
        "queryOffsetSummaries": [],
        "clusterStatistics": [],
        "clusterErrorStats": [],
    }
    return described | source_figures(engine, rates, source) if extended else described


def _sinks(running: RunningQuery) -> list[Source]:
    return [running.sink.source] if isinstance(running.sink, TopicNode) else []


def summarise_query(engine: Engine, running: RunningQuery) -> Body:
    sinks = _sinks(running)
    summary = {
        "id": running.id,
        "queryString": f"{running.text};",
        "queryType": "PERSISTENT" if sinks else "PUSH",
        "sinks": [sink.name for sink in sinks],
        "sinkKafkaTopics": [sink.topic for sink in sinks],
        "state": running.status,
        "statusCount": {running.status: 1},
        "error": running.error,
    }
    return summary | query_figures(engine, running)


def describe_query(engine: Engine, running: RunningQuery, host: str) -> Body:
    """`host` is the HOST:PORT of this server."""
    errors = [{"errorMessage": running.error, "type": "UNKNOWN"}] if running.error else []
    own = {"queryErrors": errors, "ksqlHostQueryStatus": {host: running.status}}
    described = describe_plan(running.query, running.text) | summarise_query(engine, running)
    return described | own | window_figures(engine, running)


def describe_plan(query: Query, text: str) -> Body:
    """Describe a query that does not run."""
    fields = (
        Column(output.name, output.term.type, "key" if output.term in query.root.key else "value")
        for output in query.outputs
    )
    return {
        "id": "",
        "statementText": f"{text};",
        "queryType": "PUSH",
        "windowType": _window_type(window_of(query.root)),
        "fields": list(map(_field, fields)),
        "sources": list(dict.fromkeys(scan.source.name for scan in scans(query.root))),
        "sinks": [],
        "executionPlan": explain(query),
        "topology": "",
        "overriddenProperties": {},
        "ksqlHostQueryStatus": {},
        "queryErrors": [],
        "tasksMetadata": [],
        "consumerGroupId": "",
    }


def describe_function(found: Description) -> Body:
    return {
        "name": found.name,
        "type": found.kind.upper(),
        "description": " ".join(found.doc.split()),
        "author": "",
        "version": "",
        "path": "",
        "functions": list(map(_overload, found.signatures)),
    }


def _overload(signature: str) -> Body:
    parameters, _, result = signature.partition("(")[2].rpartition(") -> ")
    arguments = [
        {
            "name": name,
            "type": type_,
            "description": "It may be left out." if is_optional else "",
            "isVariadic": bool(is_variadic),
        }
        for name, type_, is_variadic, is_optional in _PARAMETER.findall(parameters)
    ]
    return {"arguments": arguments, "returnType": result, "description": signature}
