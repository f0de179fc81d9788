"""What descriptions say beyond ksqlDB's fields: counts of records, skips and open windows."""

from typing import get_args

from msgspec import to_builtins

from tailrace.dataflow.open_windows import open_window
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.skip_counts import SkipCounts, of_query
from tailrace.engine.definitions import PASSED_OVER
from tailrace.engine.engine import Engine
from tailrace.model.records import SkipReason
from tailrace.model.sources import Source
from tailrace.server.gauges import Rates
from tailrace.server.replies import Body

REASONS: tuple[SkipReason, ...] = get_args(SkipReason)


def source_figures(engine: Engine, rates: Rates, source: Source) -> Body:
    """On Kafka a topic's records do not pass through one server, so it has no count of them."""
    figures = _stored_skips(engine, source.topic)
    errors = "  ".join(f"{reason}-messages: {n}" for reason, n in figures["skipped"].items())
    figures |= {"errorStats": errors, "isDerived": source.derived}
    if engine.backend.is_shared:
        return figures | {"records": None, "recordsPerSecond": None}
    total, rate = sum(engine.graph.nodes[source.name].offsets), rates.of(source.name)
    statistics = f"messages-per-sec: {rate}  total-messages: {total}"
    return figures | {"statistics": statistics, "records": total, "recordsPerSecond": rate}


def query_figures(engine: Engine, running: RunningQuery) -> Body:
    figures: Body = {"lag": engine.lag(running)}
    if log := own_log(engine, running.id):
        newest = filter(None, map(log.newest.get, REASONS))
        examples = [f"{skip.position}: {skip.message}" for skip in newest]
        return figures | {"skipped": skips_of(log), "examples": examples}
    if engine.backend.is_shared:
        figures |= _stored_skips(engine, of_query(running.id))
    return figures | {"passedOver": engine.backend.metadata.get((PASSED_OVER, running.id), 0)}


def window_figures(engine: Engine, running: RunningQuery) -> Body:
    """On Kafka, a persistent query's windows are in its tasks, so the field is left out."""
    if transient := engine.transients.by_id.get(running.id):
        return {"openWindow": to_builtins(transient.open_window)}
    if engine.backend.is_shared:
        return {}
    engine.dataflow.compile()  # After a restart, this loads the query's operators.
    return {"openWindow": to_builtins(open_window(running, engine.dataflow.context))}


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


def _stored_skips(engine: Engine, topic: str) -> Body:
    none = dict.fromkeys(REASONS, 0)
    if (skips := SkipCounts(engine.backend.metadata).of(topic)) is None:
        return {"skipped": none, "skippedRecords": 0}
    return {
        "skipped": none | {reason: count.records for reason, count in skips.by_reason.items()},
        "skippedRecords": skips.total.records,
        "skippedSince": skips.since_ms,
        "examples": [skips.newest[reason] for reason in REASONS if reason in skips.newest],
    }
