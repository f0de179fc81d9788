"""Types, sources and queries in the JSON shapes of ksqlDB's API."""

from typing import get_args

from tailrace.dataflow.graph import RunningQuery, TopicNode
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.engine.engine import Engine
from tailrace.model.records import SkipReason
from tailrace.model.sources import Column, Source
from tailrace.model.types import ArrayType, DecimalType, MapType, SqlType, StructType
from tailrace.plan.explain import explain
from tailrace.plan.steps import Query, scans
from tailrace.server.gauges import Rates
from tailrace.server.replies import Body

REASONS: tuple[SkipReason, ...] = get_args(SkipReason)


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
    return field if column.role == "value" else field | {"type": column.role.upper()}


def describe_source(engine: Engine, rates: Rates, source: Source, *, extended: bool) -> Body:
    readers = [each for each in engine.all_queries() if source.name in each.source_names]
    described = {
        "name": source.name,
        "type": source.kind.upper(),
        "windowType": source.window and source.window.kind,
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
    }
    return described | _figures(engine, rates, source) if extended else described


def _figures(engine: Engine, rates: Rates, source: Source) -> Body:
    total, rate = sum(engine.graph.nodes[source.name].offsets), rates.of(source.name)
    skipped = {reason: engine.log.by_topic[reason, source.topic] for reason in REASONS}
    return {
        "statistics": f"messages-per-sec: {rate}  total-messages: {total}",
        "errorStats": "  ".join(f"{reason}-messages: {n}" for reason, n in skipped.items()),
        "records": total,
        "recordsPerSecond": rate,
        "skipped": skipped,
    }


def summarise_query(engine: Engine, running: RunningQuery) -> Body:
    sinks = [running.sink.source] if isinstance(running.sink, TopicNode) else []
    summary = {
        "id": running.id,
        "queryString": f"{running.text};",
        "queryType": "PERSISTENT" if sinks else "PUSH",
        "sinks": [sink.name for sink in sinks],
        "sinkKafkaTopics": [sink.topic for sink in sinks],
        "state": running.status,
        "statusCount": {running.status: 1},
        "error": running.error,
        "lag": engine.lag(running),
    }
    if log := own_log(engine, running.id):
        examples = [f"{skip.position}: {skip.message}" for skip in list(log.examples)]
        summary |= {"skipped": skips_of(log), "examples": examples}
    return summary


def own_log(engine: Engine, query_id: str) -> ProcessingLog | None:
    """Return the processing log of a push query that has one to itself."""
    transient = engine.transients.by_id.get(query_id)
    log = transient.reader.dataflow.log if transient else None
    return None if log is engine.log else log


def skips_of(log: ProcessingLog) -> dict[str, int]:
    """Count a log's entries by reason.

    A push query adds to its tally from another thread, so iterating over the tally here could fail.
    Keys are looked up one by one.
    """
    return {
        reason: log.tally["skipped", reason] + log.tally["failed", reason] for reason in REASONS
    }


def describe_query(engine: Engine, running: RunningQuery) -> Body:
    errors = [{"errorMessage": running.error, "type": "UNKNOWN"}] if running.error else []
    own = {"statementText": f"{running.text};", "queryErrors": errors}
    return summarise_query(engine, running) | describe_plan(running.query) | own


def describe_plan(query: Query) -> Body:
    return {
        "fields": [_field(Column(output.name, output.term.type)) for output in query.outputs],
        "sources": list(dict.fromkeys(scan.source.name for scan in scans(query.root))),
        "executionPlan": explain(query),
        "topology": "",
    }
