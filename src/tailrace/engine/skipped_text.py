"""Which topics can hold the text of skipped records.

The processing log has that text in RECORD, and MESSAGE may quote it. It can include fields that no
stream declares, so a server shows it only to an admin. A query that reads those columns passes the
text on to its own topic, where it stays after the query has been terminated.
"""

from collections.abc import Collection

from tailrace.dataflow.processing_log import PROCESSING_LOG
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Backend
from tailrace.model.sources import Source
from tailrace.plan.steps import Query, all_steps, scans, terms_of
from tailrace.plan.terms import walk

_TEXT_COLUMNS = ("MESSAGE", "RECORD")
_REMEMBERED = "topics with", "skipped text"  # In the script history, which all servers share.


def topics_with_skipped_text(backend: Backend) -> set[str]:
    graph, topics = backend.dataflow.graph, set[str]()
    pending = list(_remembered(backend))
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


def note_drop(backend: Backend, source: Source, *, deletes_topic: bool) -> None:
    """Call it after a DROP. The text stays on a topic until that is deleted."""
    # An alert's episodes stay even then.
    if deletes_topic and not (source.alert or backend.dataflow.graph.on_topic(source.topic)):
        _store(backend, _remembered(backend) - {source.topic})
    elif source.name == PROCESSING_LOG:
        _store(backend, _remembered(backend) | {source.topic})


def _remembered(backend: Backend) -> set[str]:
    return set(backend.catalog_store.script_history.get(_REMEMBERED) or ())


def _store(backend: Backend, topics: set[str]) -> None:
    if topics != _remembered(backend):
        backend.catalog_store.script_history[_REMEMBERED] = sorted(topics)
