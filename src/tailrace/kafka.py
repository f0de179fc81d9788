"""Reading a Kafka topic in a group, with a commit after processing. It needs the kafka extra."""

from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.connectors.kafka.settings import KafkaAddress
from tailrace.connectors.kafka.subscriber import Message, Subscriber

__all__ = ["KafkaAddress", "KafkaFailure", "Message", "Subscriber"]
