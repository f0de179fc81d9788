"""SHOW, DESCRIBE and EXPLAIN, answered as rows."""

from collections.abc import Iterable, Sequence

from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Backend, DiskUsage
from tailrace.engine.engine import Engine, Inquiry
from tailrace.engine.topics import replicas_by_topic
from tailrace.formats.frames import Rows
from tailrace.model.errors import AnalysisError
from tailrace.model.sources import Column, Source
from tailrace.model.types import BOOLEAN, INTEGER, STRING
from tailrace.operators.known_series import KnownSeries
from tailrace.plan import actions
from tailrace.plan.explain import explain
from tailrace.plan.steps import Query
from tailrace.sql.expressions import Name
from tailrace.sql.statements import Describe, DescribeFunction, Explain, Show

_COUNTS = ("PARTITIONS", "REPLICAS", "CONSUMERS", "CONSUMER_GROUPS")
_TYPES = dict.fromkeys(_COUNTS, INTEGER) | {"WINDOWED": BOOLEAN}


def answer(engine: Engine, inquiry: Inquiry) -> Rows:
    match inquiry:
        case Show():
            return _show(engine, inquiry)
        case Describe():
            return _describe(engine, inquiry)
        case DescribeFunction():
            return _describe_function(engine, inquiry.name)
    return _rows(
        ["PLAN"], ([line] for line in explain(explained_query(engine, inquiry)).splitlines())
    )


def explained_query(engine: Engine, statement: Explain) -> Query:
    if isinstance(statement.subject, Name):
        return engine.query(statement.subject).query
    action = engine.plan(statement.subject)
    with_query = actions.PutSource | actions.StartInsert | actions.PushQuery | actions.PullQuery
    if isinstance(action, with_query) and action.query is not None:
        return action.query
    fix = "EXPLAIN takes a statement that has a SELECT, or the id of a running query."
    raise AnalysisError("This statement runs no query.", span=statement.subject.span, fix=fix)


def _rows(names: Sequence[str], rows: Iterable[Sequence[object]]) -> Rows:
    columns = [Column(name, _TYPES.get(name, STRING)) for name in names]
    return Rows((dict(zip(names, row, strict=False)) for row in rows), columns)


def _show(engine: Engine, show: Show) -> Rows:
    sources = sorted(engine.catalog.sources.values(), key=lambda source: source.name)
    match show.what:
        case "STREAMS" | "TABLES":
            names = ["NAME", "TOPIC", "KEY_FORMAT", "VALUE_FORMAT", "WINDOWED", "STATEMENT"]
            wanted = (source for source in sources if source.is_table == (show.what == "TABLES"))
            return _rows(names if show.extended else names[:-1], map(_source_row, wanted))
        case "ALERTS":
            from tailrace.engine.alerts.listing import show_alerts  # Few runs need it.

            return show_alerts(engine.alerts, with_history=show.extended)
        case "TOPICS":
            return _show_topics(engine.backend, show)
        case "QUERIES":
            queries = (_query_row(running) for running in engine.all_queries())
            return _rows(["ID", "TYPE", "STATUS", "SINK", "STATEMENT"], queries)
        case "FUNCTIONS":
            functions = engine.functions
            kinds = (
                (name, str(functions.kind(name)).upper())
                for name in functions.names(with_aliases=True)
            )
            return _rows(["NAME", "TYPE"], kinds)
        case "TYPES":
            return _rows(
                ["NAME", "SCHEMA"], sorted((n, str(t)) for n, t in engine.catalog.types.items())
            )
    values = engine.properties if show.what == "PROPERTIES" else engine.variables
    return _rows(["NAME", "VALUE"], sorted(values.items()))


def _show_topics(backend: Backend, show: Show) -> Rows:
    topics = replicas_by_topic(backend, with_hidden=show.with_hidden).items()
    if backend.cluster is None:
        return _rows(["TOPIC", "PARTITIONS"], ((name, len(each)) for name, each in topics))
    readers = backend.cluster.consumers() if show.extended else {}
    names = ["TOPIC", "PARTITIONS", "REPLICAS", "CONSUMERS", "CONSUMER_GROUPS"]
    rows = (
        (name, len(each), max(each, default=0), *readers.get(name, (0, 0))) for name, each in topics
    )
    return _rows(names if show.extended else names[:3], rows)


def _source_row(source: Source) -> list[object]:
    formats = source.key_format.name, source.value_format.name
    return [source.name, source.topic, *formats, source.window is not None, source.sql]


def _query_row(running: RunningQuery) -> list[object]:
    sink = running.sink.source.name if isinstance(running.sink, TopicNode) else None
    return [
        running.id,
        "PERSISTENT" if sink else "PUSH",
        running.status,
        sink,
        running.text,
    ]


def _describe(engine: Engine, statement: Describe) -> Rows:
    source = engine.catalog.source(statement.name)
    roles = {"key": "PRIMARY KEY" if source.is_table else "KEY", "header": "HEADER", "value": None}
    rows: list[Sequence[object]] = [(c.name, str(c.type), roles[c.role]) for c in source.columns]
    if statement.extended:
        facts = {
            "topic": source.topic,
            "key format": source.key_format.name,
            "value format": source.value_format.name,
            "time": source.time.text if source.time else "ROWTIME",
            "window": source.window and source.window.kind,
            "written by": ", ".join(each.id for each in engine.graph.writers(source.name)),
            "read by": ", ".join(each.id for each in engine.graph.readers(source.name)),
            **_disk_facts(engine.backend.disk_usage(source)),
            **_series_facts(engine.graph.nodes[source.name].known_series),
            "statement": source.sql,
        }
        rows += [(f"({name})", None, value) for name, value in facts.items() if value]
    return _rows(["FIELD", "TYPE", "DETAIL"], rows)


def _series_facts(series: KnownSeries | None) -> dict[str, str]:
    if series is None:
        return {}
    return {
        "series": f"{len(series.keys):,} of at most {series.limit.most:,}",
        "records refused": f"{series.refused:,}",
    }


def _disk_facts(usage: DiskUsage | None) -> dict[str, str]:
    if usage is None:
        return {}
    parts = {"log": usage.log_bytes, "rows": usage.own_bytes, "query state": usage.query_bytes}
    each = ", ".join(f"{name} {size:,}" for name, size in parts.items())
    return {
        "records in log": f"{usage.records:,}",
        "on disk": f"{sum(parts.values()):,} bytes ({each})",
    }


def _describe_function(engine: Engine, name: Name) -> Rows:
    try:
        found = engine.functions.describe(name.text)
    except AnalysisError as error:
        raise AnalysisError(error.cause, span=name.span, fix=error.fix) from None
    doc = " ".join(found.doc.split())
    rows = ((found.name, found.kind.upper(), signature, doc) for signature in found.signatures)
    return _rows(["NAME", "TYPE", "SIGNATURE", "DESCRIPTION"], rows)
