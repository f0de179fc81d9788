"""The null policy. A missing field is None, and never costs the rest of the message.

A null is the same as an absent key, at any depth, and so is a value of the wrong kind.
"""

import re
from typing import Annotated, Any

from msgspec import Meta, inspect

DECIMALS = 4

# Beyond these, sums overflow or DynamoDB refuses the item.
_LARGEST_NUMBER, _LARGEST_COUNT = 1e100, 2**53

Number = Annotated[float, Meta(ge=-_LARGEST_NUMBER, le=_LARGEST_NUMBER)]
Count = Annotated[int, Meta(ge=0, le=_LARGEST_COUNT)]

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
    return round(result, DECIMALS) if abs(result) <= _LARGEST_NUMBER else None


def count(value: object) -> int | None:
    result = number(value)
    return int(result) if result is not None and 0 <= result <= _LARGEST_COUNT else None


def flag(value: object) -> bool | None:
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower())
    return value if isinstance(value, bool) else None


def text(value: object) -> str | None:
    """JSON can spell half of a surrogate pair, which no store can keep."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def repaired(value: object, kind: inspect.Type) -> Any:
    """Return decoded JSON as it fits a type whose fields are all optional, or else None."""
    match kind, value:
        case inspect.Metadata(type=inner), _:
            return repaired(value, inner)
        case inspect.UnionType(types=kinds), _:
            return next((it for each in kinds if (it := repaired(value, each)) is not None), None)
        case inspect.StructType(fields=fields), dict(sent):
            found = {it.name: repaired(sent.get(it.name), it.type) for it in fields}
            return {name: it for name, it in found.items() if it is not None}
        case inspect.ListType(item_type=inner), list(sent):
            return [it for each in sent if (it := repaired(each, inner)) is not None]
        case inspect.DictType(value_type=inner), dict(sent):
            found = {text(name) or "": repaired(each, inner) for name, each in sent.items()}
            return {name: it for name, it in found.items() if it is not None}
    read = _SCALARS.get(type(kind))
    return read(value) if read else None


_SCALARS: dict[type, Any] = {
    inspect.FloatType: number,
    inspect.IntType: count,
    inspect.BoolType: flag,
    inspect.StrType: text,
}
