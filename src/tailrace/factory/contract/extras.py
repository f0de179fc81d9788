"""The fields of a `factory_state` payload that the contract does not name, such as CO2."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec import MsgspecError, Raw, defstruct, json

from tailrace.factory.contract.envelope import InvalidMessage, read_envelope
from tailrace.factory.contract.payloads import AiResult, FactoryPayload, Sensor

MOST_FIELDS = 64  # Of one message. The raw object has the rest.
_LONGEST_TEXT = 200

_GROUPS = {"sensor": Sensor.__struct_fields__, "ai_result": AiResult.__struct_fields__}

Extra = tuple[str, float | None, str | None]  # The field's path, with dots, its number or its text.


def _only(names: tuple[str, ...], **types: Any) -> Any:
    fields = [(name, types.get(name, Raw), None) for name in names]
    return defstruct("Known", fields, forbid_unknown_fields=True, gc=False)


_PAYLOAD = _only(FactoryPayload.__struct_fields__, **{k: _only(v) for k, v in _GROUPS.items()})
_USUAL = json.Decoder(defstruct("Usual", [("payload", _PAYLOAD)], gc=False))


def extra_fields(body: bytes) -> list[Extra]:
    """Return the numbers, booleans and texts of a valid message that the pipeline does not use."""
    try:
        _USUAL.decode(body)  # Most messages have none, and this finds that out quickly.
    except (MsgspecError, UnicodeError, RecursionError):
        with suppress(InvalidMessage):  # It is nested too deeply for this reader.
            return list(islice(_extras(read_envelope(body)["payload"]), MOST_FIELDS))
    return []


def _extras(payload: dict[str, Any]) -> Iterator[Extra]:
    for name, value in payload.items():
        if name not in FactoryPayload.__struct_fields__:
            yield from _leaves(name, value)
        elif name in _GROUPS and isinstance(value, dict):
            yield from _leaves(name, {k: v for k, v in value.items() if k not in _GROUPS[name]})


def _leaves(path: str, value: object) -> Iterator[Extra]:
    if len(path) > _LONGEST_TEXT:
        return
    path = _encodable(path)
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{path}.{name}", inner)
    elif isinstance(value, bool):
        yield path, None, str(value).lower()
    elif isinstance(value, str):
        yield path, None, _encodable(value[:_LONGEST_TEXT])
    elif isinstance(value, int | float) and abs(value) < 1e308:
        yield path, float(value), None


def _encodable(text: str) -> str:
    """JSON can spell half a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()
