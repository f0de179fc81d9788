"""The order of values that may be NULL or NaN. As in Java, NaN comes after every number."""

from collections.abc import Iterable
from typing import Any


def greatest_of(values: Iterable[Any]) -> Any:
    best = None
    for value in values:
        if value is not None and (best is None or value > best or value != value):
            best = value
    return best


def least_of(values: Iterable[Any]) -> Any:
    best = None
    for value in values:
        if value is not None and (best is None or value < best or best != best):
            best = value
    return best


def ascending(values: list[Any]) -> list[Any]:
    """Return the values in order, without the NULLs."""
    comparable = sorted(value for value in values if value is not None and value == value)
    return comparable + [value for value in values if value != value]
