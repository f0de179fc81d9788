"""Which topics can hold the text of skipped records.

The processing log has that text in RECORD, and MESSAGE may quote it. It can include fields that no
stream declares, so a server shows it only to an admin. A query that reads those columns passes the
text on to its own topic, where it stays after the query has been terminated.
"""

from collections.abc import Collection

from tailrace.dataflow.graph import TopicNode
from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.engine.backend import Backend
from tailrace.model.sources import Source
from tailrace.plan.steps import Query, all_steps, scans, terms_of
from tailrace.plan.terms import walk

_TEXT_COLUMNS = ("MESSAGE", "RECORD")
_REMEMBERED = "topics with skipped text"


def topics_with_skipped_text(backend: Backend) -> set[str]:
    graph, topics = backend.dataflow.graph, set[str]()
    pending = list(backend.metadata.get(_REMEMBERED) or ())
    if log := backend.catalog.sources.get(PROCESSING_LOG):
        pending.append(log.topic)
    while pending:
        if (topic := pending.pop()) not in topics:
            topics.add(topic)
            pending += (
                each.sink.source.topic
                for node in graph.on_topic(topic)
                for each in graph.readers(node.source.name)
                if isinstance(each.sink, TopicNode) and source_of_skipped_text(each.query, topics)
            )
    return topics


def source_of_skipped_text(query: Query, topics: Collection[str]) -> Source | None:
    """Return a source from which a query reads such text, given the topics that hold it."""
    for scan in scans(query.root):
        if scan.source.topic not in topics:
            continue
        if scan.source.name != PROCESSING_LOG:
            return scan.source
        terms = [term for step in all_steps(query.root) for term in terms_of(step)]
        terms += (output.term for output in query.outputs)
        read = {id(part) for term in terms for part in walk(term)}
        for column, slot in zip(scan.source.columns, scan.columns, strict=True):
            if column.name.upper() in _TEXT_COLUMNS and (id(slot) in read or column.role == "key"):
                return scan.source
    return None


def remember_skipped_text(backend: Backend) -> None:
    """Store the topics that hold such text. Call it before a query is stopped or replaced."""
    log = backend.catalog.sources.get(PROCESSING_LOG)
    _store(backend, topics_with_skipped_text(backend) - {log.topic if log else ""})


def forget_skipped_text(backend: Backend, topic: str) -> None:
    """Call it when a topic has been deleted."""
    _store(backend, set(backend.metadata.get(_REMEMBERED) or ()) - {topic})


def _store(backend: Backend, topics: set[str]) -> None:
    if topics != set(backend.metadata.get(_REMEMBERED) or ()):
        backend.metadata[_REMEMBERED] = sorted(topics)
