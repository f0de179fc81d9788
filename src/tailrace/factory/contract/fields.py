"""Reading a payload's fields. A missing field is None, and never costs the rest of the message.

A null is the same as an absent key, at any depth, and so is a value of the wrong kind.
"""

import re
from collections.abc import Mapping
from math import isfinite

DECIMALS = 4

Fields = Mapping[str, object]

# Narrower than what `float` reads, which includes "1_000" and the digits of any script.
_NUMERIC = re.compile(r"\s*[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?\s*", re.ASCII)


def number(value: object) -> float | None:
    """A numeric string is a number. NaN, an infinity, a boolean or other text is missing."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    if isinstance(value, str) and not _NUMERIC.fullmatch(value):
        return None
    try:
        result = float(value)
    except OverflowError:
        return None
    return round(result, DECIMALS) if isfinite(result) else None


def text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def group(value: object) -> Fields:
    return value if isinstance(value, Mapping) else {}


def groups(value: object) -> list[Fields]:
    return [item for item in value if isinstance(item, Mapping)] if isinstance(value, list) else []
