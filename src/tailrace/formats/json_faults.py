"""The second opinion on a text that msgspec refused. Importing `json` waits until there is one."""

from decimal import Decimal
from json import JSONDecodeError, JSONDecoder

from tailrace.formats.json_values import Unusable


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


LENIENT = JSONDecoder(parse_int=_whole, parse_float=_fraction, parse_constant=Unusable)


def describe_fault(error: JSONDecodeError) -> str:
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
        return "Not valid JSON: it ends before the value is complete."
    if error.msg == "Extra data":
        return f"Not one JSON value: more text follows it, at character {error.pos + 1}."
    cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    return f"Not valid JSON: {cause} at character {error.pos + 1}."
