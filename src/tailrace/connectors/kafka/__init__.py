"""Kafka's clients, topics and bytes. Only this folder imports confluent-kafka."""

from importlib.util import find_spec

from tailrace.model.errors import UsageError

if find_spec("confluent_kafka") is None:
    raise UsageError(
        "Kafka needs one more package.", fix="Run: pip install 'confluent-kafka>=2.6,<3'"
    )
