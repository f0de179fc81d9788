"""Constants as SQL text, for the labels of routines and for messages."""

from typing import Any

from tailrace.model.text import to_text
from tailrace.model.types import (
    BOOLEAN,
    INTERVAL,
    TIME_UNIT,
    ArrayType,
    MapType,
    SqlType,
    StructType,
    is_numeric,
)

_WIDTH = 80


def literal_text(value: Any, type_: SqlType) -> str:
    """Return a constant as it would be written. Different values of a type read differently."""
    if value is None:
        return "NULL"
    match type_:
        case ArrayType(item=item):
            return f"ARRAY[{', '.join(literal_text(part, item) for part in value)}]"
        case MapType(key=key, value=item):
            pairs = (f"{literal_text(k, key)} := {literal_text(v, item)}" for k, v in value.items())
            return f"MAP({', '.join(pairs)})"
        case StructType(fields=fields):
            pairs = (f"{name} := {literal_text(value[name], part)}" for name, part in fields)
            return f"STRUCT({', '.join(pairs)})"
    text = to_text(value, type_)
    if type_ in (TIME_UNIT, INTERVAL):
        return f"{text} ms"
    if type_ == BOOLEAN:
        return text.upper()
    return text if is_numeric(type_) else quoted(text)


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def shortened(text: str, width: int = _WIDTH) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def bounded(text: str) -> str:
    """Cut a long text, and end it with a digest so that it still differs from any other."""
    if len(text) <= _WIDTH:
        return text
    from hashlib import blake2b

    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()
    return f"{shortened(text)} #{digest}"
