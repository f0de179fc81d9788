"""Runs conformance cases through the engine: one JSON request a line in, one answer a line out."""

import struct
import sys
from base64 import b64decode
from collections import Counter
from decimal import Decimal
from functools import partial

from msgspec import Raw, json

from tailrace.backends.memory import MemoryBackend
from tailrace.dataflow.processing_log import Place
from tailrace.engine.engine import Engine
from tailrace.model.errors import ParseError, Script, TailraceError
from tailrace.model.records import Message

ENCODER = json.Encoder(decimal_format="number")
KAFKA_LAYOUTS = {"INTEGER": ">i", "BIGINT": ">q", "DOUBLE": ">d", "TIMESTAMP": ">q"}


def to_bytes(text, format_, columns):
    """Turn the JSON text that stands for a key or value into what its topic holds."""
    payload = json.Decoder(float_hook=Decimal).decode(text)
    if payload is None or format_.name == "NONE":
        return None
    if not columns:  # Nothing is read from it, but it is there.
        return bytes(text)
    if format_.name == "JSON":
        return bytes(text)
    layout = KAFKA_LAYOUTS.get(str(columns[0].type)) if format_.name == "KAFKA" else None
    return struct.pack(layout, payload) if layout else str(payload).encode()


def from_bytes(data, format_, columns):
    if data is None:
        return None
    if format_.name == "JSON":
        return Raw(data)
    layout = KAFKA_LAYOUTS.get(str(columns[0].type)) if format_.name == "KAFKA" else None
    return struct.unpack(layout, data)[0] if layout else data.decode()


def collect(engine, node, outputs, record):
    source, message = node.source, engine.dataflow.codec(node).encode(record)
    output = {
        "topic": source.topic,
        "key": from_bytes(message.key, source.key_format, source.key_columns),
        "value": from_bytes(message.value, source.value_format, source.value_columns),
        "timestamp": message.time_ms,
    }
    if message.window:
        kind = "session" if source.window.kind == "SESSION" else "time"
        output["window"] = {"start": message.window[0], "end": message.window[1], "type": kind}
    outputs.append(output)


def message_of(fields, source):
    window = json.decode(fields.get("window", b"null"))
    headers = json.decode(fields.get("headers", b"[]"))
    return Message(
        to_bytes(fields["key"], source.key_format, source.key_columns),
        to_bytes(fields["value"], source.value_format, source.value_columns),
        json.decode(fields["timestamp"]),
        window and (window["start"], window["end"]),
        [
            (each["key"], None if each["value"] is None else b64decode(each["value"]))
            for each in headers
        ],
    )


def run(request):
    engine, outputs, offsets, heard = Engine(MemoryBackend()), [], Counter(), set()
    engine.properties.update(json.decode(request["properties"]))
    for text in json.decode(request["statements"]):
        for statement in engine.parse(Script("<case>", text)):
            engine.execute(statement)
            for node in set(engine.graph.nodes.values()) - heard:
                heard.add(node)
                node.listeners.append(partial(collect, engine, node, outputs))
                engine.dataflow.changed()
    for fields in json.decode(request["inputs"], type=list[dict[str, Raw]]):
        topic = json.decode(fields["topic"])
        for node in engine.graph.on_topic(topic)[:1]:
            place = Place(topic, "0", offsets[topic], lambda: None)
            engine.dataflow.send(topic, message_of(fields, node.source), place)
        offsets[topic] += 1
    return outputs


def answer(line):
    try:
        return {"outputs": run(json.decode(line, type=dict[str, Raw]))}
    except TailraceError as error:
        stage = "parse" if isinstance(error, ParseError) else "plan" if error.span else "run"
        return {"error": error.cause, "stage": stage}


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(ENCODER.encode(answer(line)) + b"\n")
        sys.stdout.buffer.flush()
