"""Parses a text that msgspec refused, to use what it can of it or else to say what is wrong."""

from decimal import Decimal
from json import JSONDecodeError, JSONDecoder
from typing import Any


class Unusable:
    """A number that no column can hold. It is an error only in a column that is read."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


def _whole(text: str) -> int | Unusable:
    try:
        return int(text)
    except ValueError:
        return Unusable(text)


def _fraction(text: str) -> Decimal | Unusable:
    try:
        return Decimal(text)
    except ArithmeticError:
        return Unusable(text)


_LENIENT = JSONDecoder(parse_int=_whole, parse_float=_fraction)


def parse_leniently(text: str) -> Any:
    """Parse a text, and leave faults inside a value (such as a bad byte) until it is used."""
    try:
        return _LENIENT.decode(text)
    except JSONDecodeError as error:
        raise ValueError(_describe_fault(error)) from None
    except RecursionError:
        raise ValueError("The JSON is nested too deeply.") from None


def _describe_fault(error: JSONDecodeError) -> str:
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
        return "Not valid JSON: it ends before the value is complete."
    if error.msg == "Extra data":
        return f"Not one JSON value: more text follows it, at character {error.pos + 1}."
    cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    return f"Not valid JSON: {cause} at character {error.pos + 1}."
