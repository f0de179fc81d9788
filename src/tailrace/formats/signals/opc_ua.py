"""The JSON messages of OPC UA PubSub (part 14 of the standard).

A network message lists data set messages, each of which may also be sent alone. The fields of a
data set's `Payload` are plain values, variants, or data values with a status and a time.
"""

from typing import Any

from tailrace.formats.signals.clocks import Clocks
from tailrace.formats.signals.readings import MOST_NAME_LENGTH, Readings

_BAD = 0x8000_0000  # The bit of a status code that says so.
_WRAPPER_NAMES = frozenset(
    (
        *("Value", "Body", "Type", "UaType", "Dimensions", "Status", "StatusCode"),
        *("SourceTimestamp", "SourcePicoseconds", "ServerTimestamp", "ServerPicoseconds"),
    )
)
_HEADER_NAMES = ("DataSetWriterId", "DataSetWriterName", "SequenceNumber", "MetaDataVersion")


def is_message(document: dict[str, Any]) -> bool:
    if "Messages" in document:
        return document.get("MessageType") == "ua-data"
    is_typed = str(document.get("MessageType")).startswith("ua-")
    has_header = is_typed or any(name in document for name in _HEADER_NAMES)
    return has_header and type(document.get("Payload")) is dict


def add(
    readings: Readings,
    clocks: Clocks,
    topic: str,
    prefix: str,
    document: dict[str, Any],
    now_ms: int | None,
) -> None:
    """Each writer is a device below the topic, as two writers may use the same field names."""
    messages = document.get("Messages", document)
    for message in messages if type(messages) is list else [messages]:
        if type(message) is not dict:
            readings.refuse("Messages", "an item is not an object")
            continue
        writer = str(message.get("DataSetWriterName", message.get("DataSetWriterId", "")))
        writer = writer[:MOST_NAME_LENGTH]
        device = topic if not writer or topic.endswith(f"/{writer}") else f"{topic}/{writer}"
        has_header = "Payload" in message or any(name in message for name in _HEADER_NAMES)
        fields = message.get("Payload") if has_header else message
        for name, field in fields.items() if type(fields) is dict else ():
            outer = field if _is_wrapper(field) else {}
            if _is_bad(outer) or _is_bad(message):
                readings.refuse(name, "its OPC UA status is bad")
                continue
            while _is_wrapper(field):
                field = field.get("Value", field.get("Body"))
            time = outer.get("SourceTimestamp") or outer.get("ServerTimestamp")
            stamp = clocks.stamp(device, time or message.get("Timestamp"), now_ms)
            readings.add(device, prefix + name, field, stamp)


def _is_wrapper(value: Any) -> bool:
    return type(value) is dict and value.keys() <= _WRAPPER_NAMES


def _is_bad(value: dict[str, Any]) -> bool:
    status = value.get("Status", value.get("StatusCode"))
    code = status.get("Code") if type(status) is dict else status
    return type(code) is int and bool(code & _BAD)
