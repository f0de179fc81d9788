"""The JSON messages of OPC UA PubSub (part 14 of the standard).

A network message lists data set messages, each of which may also be sent alone. The fields of a
data set's `Payload` are plain values, variants, or data values with a status and a time.
"""

from typing import Any

from tailrace.formats.signals.listed_values import NamedValue
from tailrace.formats.signals.readings import MOST_NAME_LENGTH
from tailrace.formats.unpacking import NoReading

_BAD = 0x8000_0000  # The bit of a status code that says so.
_WRAPPER_NAMES = frozenset(
    (
        *("Value", "Body", "Type", "UaType", "Dimensions", "Status", "StatusCode"),
        *("SourceTimestamp", "SourcePicoseconds", "ServerTimestamp", "ServerPicoseconds"),
    )
)
_HEADER_NAMES = ("DataSetWriterId", "DataSetWriterName", "SequenceNumber", "MetaDataVersion")


def values_in(document: dict[str, Any]) -> list[NamedValue]:
    """Return a document's values, or none if it is no such message."""
    kind = str(document.get("MessageType"))
    if kind == "ua-metadata":
        raise NoReading("It describes an OPC UA data set, and holds no reading.")
    if "NodeId" in document and _is_wrapper(document.get("Value")):  # Azure's OPC Publisher.
        name = str(document.get("DisplayName") or document["NodeId"])
        return [_value(name, document["Value"], document, "")]
    if kind == "ua-data" and "Messages" in document:
        messages = document["Messages"]
    elif "Payload" in document and (kind.startswith("ua-") or _has_header(document)):
        messages = document
    else:
        return []
    listed = messages if type(messages) is list else [messages]
    found = [value for message in listed for value in _data_set(message)]
    return found or [NamedValue("Messages", fault="it holds no field")]


def _data_set(message: Any) -> list[NamedValue]:
    """Each writer is a device below the topic, as two writers may use the same field names."""
    if type(message) is not dict:
        return [NamedValue("Messages", fault="an item is not an object")]
    writer = str(message.get("DataSetWriterName") or message.get("DataSetWriterId") or "")
    device = writer and f"/{writer[:MOST_NAME_LENGTH]}"
    fields = message.get("Payload") if "Payload" in message or _has_header(message) else message
    pairs = fields.items() if type(fields) is dict else ()
    return [_value(name, field, message, device) for name, field in pairs]


def _value(name: str, field: Any, message: dict[str, Any], device: str) -> NamedValue:
    outer = field if _is_wrapper(field) else {}
    if _is_bad(outer) or _is_bad(message):
        return NamedValue(name, fault="its OPC UA status is bad")
    while _is_wrapper(field):
        field = field.get("Value", field.get("Body"))
    time = outer.get("SourceTimestamp") or outer.get("ServerTimestamp") or message.get("Timestamp")
    return NamedValue(name, field, time, device=device)


def _has_header(message: dict[str, Any]) -> bool:
    return any(name in message for name in _HEADER_NAMES)


def _is_wrapper(value: Any) -> bool:
    return type(value) is dict and value.keys() <= _WRAPPER_NAMES


def _is_bad(value: dict[str, Any]) -> bool:
    status = value.get("Status", value.get("StatusCode"))
    code = status.get("Code") if type(status) is dict else status
    return type(code) is int and bool(code & _BAD)
