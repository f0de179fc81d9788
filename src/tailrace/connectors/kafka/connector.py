"""The connector for `kafka://`."""

from collections.abc import Sequence

from tailrace.connectors.kafka.sink import KafkaSink
from tailrace.connectors.kafka.source import KafkaSource
from tailrace.connectors.protocols import Input, Output, Sink, Source
from tailrace.dataflow.dataflow import Dataflow


def sources(inputs: Sequence[Input], dataflow: Dataflow, *, is_durable: bool) -> list[Source]:
    return [KafkaSource(inputs, dataflow, is_durable=is_durable)]


def sink(output: Output) -> Sink:
    return KafkaSink(output)
