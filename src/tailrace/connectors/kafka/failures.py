"""Kafka's errors, sorted by what can be done about them.

The client itself tries again whatever Kafka calls retriable, so an error that reaches us has either
run out of time or is permanent for that request. Of the permanent ones, a few are the fault of one
message, and the others would meet every message.
"""

from confluent_kafka import KafkaError
from msgspec import Struct

from tailrace.model.errors import DataError

TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
# One message has spoiled its batch, or the batch as a whole is too large.
SPOILED = (
    *TOO_LARGE,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.INVALID_RECORD,
    KafkaError._INVALID_DIFFERENT_RECORD,
)
SILENCES = (KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN, KafkaError._TIMED_OUT)
MISSING = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError.UNKNOWN_TOPIC_ID)
_REBALANCES = (
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
)


class KafkaFailure(DataError):
    """The cluster did not do what it was asked. It may later."""


class Rebalanced(KafkaFailure):
    """A group's members changed during a commit, as happens whenever one comes or goes."""


class Refused(KafkaFailure):
    """A batch was not stored, because of a message in it or because of its size."""


class Denied(KafkaFailure):
    """An ACL is missing."""


class NoTopic(KafkaFailure):
    """A topic does not exist."""


class Access(Struct, frozen=True):
    """What a request acts on, in the words of Kafka's ACLs. An error does not say that itself."""

    operation: str = ""  # On the topic.
    topic: str = ""
    group: str = ""
    transactional_id: str = ""

    def missing(self, code: int) -> str | None:
        """Return the ACL that an error asks for, or None if it is not about one."""
        on_topic = f"{self.operation} on the topic {self.topic}" if self.topic else "on a topic"
        return {
            KafkaError.TOPIC_AUTHORIZATION_FAILED: on_topic,
            KafkaError.GROUP_AUTHORIZATION_FAILED: f"Read on the group {self.group}",
            KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: (
                f"Write on the transactional id {self.transactional_id}"
            ),
            KafkaError.CLUSTER_AUTHORIZATION_FAILED: "IdempotentWrite on the cluster",
        }.get(code)


def answered(servers: str, error: KafkaError, access: Access) -> KafkaFailure:
    """Return the failure for an error that is not the cluster's silence."""
    code, about = error.code(), f" for {access.topic}" if access.topic else ""
    cause = f"Kafka at {servers} says: {error.str().rstrip('.')}{about}."
    if acl := access.missing(code):
        return Denied(f"{cause} The missing ACL is {acl}.")
    if code in _REBALANCES:
        return Rebalanced(error.str())
    if code in MISSING and access.topic:
        return NoTopic(f"Kafka at {servers} has no topic {access.topic}.")
    return (Refused if code in SPOILED else KafkaFailure)(cause)
