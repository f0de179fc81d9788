"""JSON text to Python values and back, with exact numbers."""

from decimal import Decimal
from math import isfinite
from typing import Any

from msgspec import MsgspecError, Raw, json

# What msgspec raises for a text or a value that it cannot take.
REFUSALS = (MsgspecError, ValueError, ArithmeticError, RecursionError)

_SHOWN_LENGTH = 60

_decode = json.Decoder(float_hook=Decimal).decode
ENCODER = json.Encoder(decimal_format="number")


def parse_json(text: bytes) -> Any:
    """Return the value of a JSON text, with fractions as Decimals. Raises ValueError."""
    try:
        return _decode(text)
    except REFUSALS:
        from tailrace.formats.json_faults import parse_leniently  # It loads `json`.

        return parse_leniently(text.decode("utf-8-sig", "surrogateescape"))


def to_json(value: Any) -> bytes:
    """Return the JSON text of a SQL value."""
    return ENCODER.encode(writable(value))


def writable(value: Any) -> Any:
    """Return a stand-in for a value that msgspec would write wrongly, or not at all."""
    if isinstance(value, float):
        return value if isfinite(value) else non_finite_text(value)
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, Decimal):
        return Raw(format(value, "f"))  # Never 0E-8.
    if isinstance(value, list):
        return list(map(writable, value))
    if isinstance(value, dict):
        return {_key_text(key): writable(item) for key, item in value.items()}
    return value


def non_finite_text(value: float) -> str:
    return "NaN" if value != value else "Infinity" if value > 0 else "-Infinity"


def _key_text(key: Any) -> Any:
    return writable(key) if isinstance(key, str) else to_json(key).decode().strip('"')


def shown(value: Any) -> str:
    """Return a short form of any value, for a message."""
    try:
        text = ENCODER.encode(value).decode() if not isinstance(value, float) else repr(value)
    except (*REFUSALS, TypeError):
        text = type(value).__name__ if isinstance(value, list | dict | int) else repr(value)
    return text if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]}..."
