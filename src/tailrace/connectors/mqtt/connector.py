"""The connector for `mqtt://` and `mqtts://`."""

from collections.abc import Sequence

from tailrace.connectors.mqtt.sink import MqttSink
from tailrace.connectors.mqtt.source import MqttSource
from tailrace.connectors.protocols import Input, Output, Sink, Source
from tailrace.dataflow.dataflow import Dataflow


def sources(inputs: Sequence[Input], dataflow: Dataflow, *, is_durable: bool) -> list[Source]:
    return [MqttSource(each, dataflow, is_durable=is_durable) for each in inputs]


def sink(output: Output) -> Sink:
    return MqttSink(output)
