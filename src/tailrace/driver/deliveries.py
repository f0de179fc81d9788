"""MQTT messages into the engine, with or without a data folder."""

from collections.abc import Callable
from functools import cache, partial

from tailrace.connectors.mqtt.intake import Delivery
from tailrace.connectors.mqtt.rows import MessageReader
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import Place
from tailrace.model.errors import DataError
from tailrace.model.records import Field
from tailrace.model.sources import Source


def take_delivery(dataflow: Dataflow, topic: str, name: str, delivery: Delivery) -> None:
    for message in delivery.repeats:
        text = partial(message.payload.decode, errors="replace")
        dataflow.log.cursor = Place(topic, name, message.sequence + 1, text)
        dataflow.log.skip("duplicate", "The broker sent this message again.")
    dataflow.log.cursor = None
    if not delivery.messages:
        return
    sources = tuple(node.source for node in dataflow.graph.on_topic(topic))
    if not sources:
        raise DataError(f"{name} is read into topic {topic}, which no longer has a source.")
    layout, reader = dataflow.reader(topic, _reader_for(sources))
    dataflow.feed(topic, name, layout, reader.read(delivery.messages))


@cache
def _reader_for(sources: tuple[Source, ...]) -> Callable[[tuple[Field, ...]], MessageReader]:
    """The engine keeps a reader for each such function, so equal sources must give the same."""
    return partial(MessageReader, sources=sources)
