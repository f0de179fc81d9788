"""SHOW TOPICS, ASSERT TOPIC and ASSERT SCHEMA.

On Kafka the topics are the cluster's. Elsewhere a topic exists while a source is on it.
"""

import re
from time import monotonic, sleep

from tailrace.engine.backend import Backend
from tailrace.model.errors import AnalysisError
from tailrace.sql.statements import AssertExists, AssertSchema

Assertion = AssertExists | AssertSchema

RETRY_SECONDS = 0.1
_DEFAULT_TIMEOUT_MS = 1000  # As in ksqlDB.
# Our internal topics, and those that ksqlDB hides: Kafka's, the Schema Registry's and Connect's.
_HIDDEN = re.compile(
    r"_tailrace-.*|__?confluent.*|_schemas|__consumer_offsets|__transaction_state"
    r"|connect-(configs|offsets|status|statuses)"
)


def replicas_by_topic(backend: Backend, *, with_hidden: bool = True) -> dict[str, list[int]]:
    """Return the number of replicas of each partition of each topic, in order of name."""
    if backend.cluster is None:
        sources = backend.catalog.sources.values()
        return dict(sorted((each.topic, [1] * each.partitions) for each in sources))
    found = sorted(backend.cluster.replicas().items())
    return {name: each for name, each in found if with_hidden or not _HIDDEN.fullmatch(name)}


def patience_seconds(backend: Backend, assertion: Assertion) -> float:
    """Return how long to wait for an assertion to come true. Others may be changing the cluster."""
    if assertion.timeout_ms is None:
        return _DEFAULT_TIMEOUT_MS / 1000 if backend.cluster else 0
    return assertion.timeout_ms / 1000


def await_assertion(backend: Backend, assertion: Assertion) -> str:
    """The caller holds the engine's lock, so only a cluster can change meanwhile."""
    deadline = monotonic() + patience_seconds(backend, assertion)
    while fault := fault_of(backend, assertion):
        if backend.cluster is None or monotonic() >= deadline:
            raise AnalysisError(fault, span=assertion.span)
        sleep(RETRY_SECONDS)
    return "The assertion holds."


def fault_of(backend: Backend, assertion: Assertion) -> str | None:
    """Return why an assertion does not hold now, or None if it does."""
    if isinstance(assertion, AssertSchema):
        return _schema_fault(backend, assertion)
    for entry in assertion.properties:
        if entry.name not in ("PARTITIONS", "REPLICAS"):
            cause, fix = f"{entry.name} cannot be asserted.", "Give PARTITIONS or REPLICAS."
            raise AnalysisError(cause, span=entry.span, fix=fix)
    topic = assertion.topic.text
    replicas = replicas_by_topic(backend).get(topic)
    if (replicas is not None) != assertion.exists:
        return f"There is {'no' if replicas is None else 'a'} topic {topic}."
    if replicas:
        facts = {"PARTITIONS": len(replicas), "REPLICAS": replicas[0]}
        for entry in assertion.properties:
            if str(entry.value) != str(actual := facts[entry.name]):
                return f"Topic {topic} has {entry.name}={actual}, not {entry.value}."
    return None


def _schema_fault(backend: Backend, assertion: AssertSchema) -> str | None:
    subject, schema_id = assertion.subject, assertion.schema_id
    is_found = backend.cluster.has_schema(subject, schema_id) if backend.cluster else None
    if is_found is None:
        fix = "Use `tailrace serve --kafka HOST:PORT --schema-registry URL`."
        raise AnalysisError("There is no Schema Registry to ask.", span=assertion.span, fix=fix)
    if is_found == assertion.exists:
        return None
    named = {"subject": subject, "id": schema_id}
    which = " and ".join(f"{name} {value}" for name, value in named.items() if value is not None)
    return f"There is {'a' if is_found else 'no'} schema with {which}."
