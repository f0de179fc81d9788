"""Items in DynamoDB's typed JSON, as maps, lists and numbers that any reader can use.

Numbers travel as text, so none is ever a `Decimal`. DynamoDB returns them without an exponent,
and boto3's reader fails on over 38 digits: a wild reading is capped, or it would stop a dashboard.
"""

from typing import Any

from msgspec import json

from tailrace.factory.stores.interfaces import Item

Typed = dict[str, Any]

_SMALLEST, _LARGEST = 1e-130, 9.9999e37
_LONGEST_INTEGER = 18  # Digits. A longer one was a float.
_NO_NAME = "(empty)"  # DynamoDB refuses an empty name, which a device may have.


def to_attributes(item: Item) -> Typed:
    values = item.attributes()
    if item.revision:
        values["revision"] = item.revision
    return {name: _typed(value) for name, value in values.items()}


def from_attributes(attributes: Typed) -> Item:
    values = {name: _plain(value) for name, value in attributes.items()}
    pk, sk, ttl = values.pop("pk"), values.pop("sk"), values.pop("ttl", None)
    revision = values.pop("revision", 0)  # What Aegis-Pi wrote has none.
    return Item(pk, sk, json.encode(values), ttl, revision)


def _typed(value: Any) -> Typed:
    if isinstance(value, str):
        return {"S": value}
    if isinstance(value, bool):
        return {"BOOL": value}
    if isinstance(value, dict):
        return {"M": {name or _NO_NAME: _typed(it) for name, it in value.items()}}
    if isinstance(value, list):
        return {"L": list(map(_typed, value))}
    return {"NULL": True} if value is None else {"N": _number_text(value)}


def _number_text(number: float) -> str:
    return "0" if abs(number) < _SMALLEST else repr(max(-_LARGEST, min(number, _LARGEST)))


def _plain(typed: Typed) -> Any:
    [(kind, value)] = typed.items()
    if kind == "N":
        digits = value.removeprefix("-")
        return int(value) if digits.isdigit() and len(digits) <= _LONGEST_INTEGER else float(value)
    if kind == "M":
        return {name: _plain(it) for name, it in value.items()}
    if kind == "L":
        return list(map(_plain, value))
    return None if kind == "NULL" else value
